package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

// net is a family of models that have an output "loss".
type net struct {
	sizes []string
	build func(n []int) (*engine.Model, error)
}

// gpt has no dropout, whose draws would differ from the peers'.
var gpt = net{[]string{"layers", "width", "heads", "context"}, func(n []int) (*engine.Model, error) { return models.GPT(n[0], n[1], n[2], n[3], 0) }}

var nets = map[string]net{
	"resnet":    {[]string{"blocks"}, func(n []int) (*engine.Model, error) { return models.ResNet(n[0], classes) }},
	"mobilenet": {[]string{"side", "percent"}, func(n []int) (*engine.Model, error) { return mobileNet(n[0], n[1]) }},
	"unet":      {[]string{"side", "filters", "poolings"}, func(n []int) (*engine.Model, error) { return uNet(n[0], n[1], n[2]) }},
	"lstm":      {[]string{"layers", "width", "steps"}, func(n []int) (*engine.Model, error) { return lstm(n[0], n[1], n[2]) }},
	"gpt":       gpt,
	"gpt-long":  gpt,
}

func (n net) model(sizes []int) *engine.Model {
	if len(sizes) != len(n.sizes) {
		check(fmt.Errorf("the sizes are %v, not %v", n.sizes, sizes))
	}
	return must(n.build(sizes))
}

// trainable returns the places of the parameters that are not statistics.
func trainable(m *engine.Model) (places []int) {
	for i, p := range m.Params() {
		if p.Trainable() {
			places = append(places, i)
		}
	}
	return places
}

// step takes the parameters and the batch. Its results are the parameters, statistics included.
func (n net) step(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	return serve.Training(func(sizes []int, on *engine.Backend) *trainer.Trainer {
		return must(trainer.For(n.model(sizes), "loss", trainer.Settings{Backend: on}))
	})(sizes, arrays, on)
}

// hvp takes the parameters, the batch, and a vector for each trainable parameter. Norms use the batch's statistics.
func (n net) hvp(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	m := n.model(sizes)
	places := trainable(m)
	program := must(engine.Compile(must(must(m.Training().Function("loss")).HVP(places...)), on))
	var results []*engine.Array
	for _, i := range places {
		results = append(results, must(engine.NewArray(on, m.Dtype(), arrays[i].Shape()...)))
	}
	return serve.Job{Run: func() error { return program.RunInto(results, arrays...) }, Results: results, Program: program}, nil
}

// start returns a job's arrays, and their names. The parameters are as the layers initialise them, and the rest is random.
func (c benchCase) start() (names []string, arrays []*engine.Array) {
	m, random := c.net.model(c.sizes), rand.New(rand.NewPCG(1, 1))
	add := func(name string, shape []int, draw func(int) float64) {
		array := must(engine.NewArray(nil, m.Dtype(), shape...))
		check(array.Fill(draw))
		names, arrays = append(names, name), append(arrays, array)
	}
	params, loss := m.Params(), must(m.Training().Function("loss"))
	for _, p := range params {
		names, arrays = append(names, p.Name), append(arrays, p.Value)
	}
	for i, shape := range loss.Inputs()[len(params):] {
		name, limit := loss.InputNames()[len(params)+i], 256
		if name == "labels" {
			limit = classes
		}
		shape[0] = c.batch
		if at := slices.Index(shape, engine.Rows); at >= 0 { // a text fills the context
			shape[at] = c.sizes[len(c.sizes)-1]
		}
		add(name, shape, func(int) float64 { return float64(random.IntN(limit)) })
	}
	if c.hvp {
		for _, i := range trainable(m) {
			add("vector of "+params[i].Name, params[i].Value.Shape(), func(int) float64 { return 0.01 * random.NormFloat64() })
		}
	}
	return names, arrays
}
