package main

import (
	"slices"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
)

var clippedNets = []net{
	{"mlp", 128, 10, mlp(expr.Value.Tanh, 784, 512, 512)},
	{"deep mlp", 1024, 10, mlp(expr.Value.ReLU, 64, 128, 128, 128, 128, 128, 128)},
	{"cnn", 32, 10, cnn(32, 32, 64, 128)},
	{"transformer", 16, 10, transformer(64, 128, 2)},
}

// clippedReport has the time and the memory of the clipped sum and the norms, as multiples of a gradient's.
type clippedReport struct {
	Name            string  `json:"name"`
	Model           string  `json:"model"`
	Batch           int     `json:"batch"`
	Time            float32 `json:"time_over_gradient"`
	Memory          float32 `json:"memory_over_gradient"`
	GradientSeconds float32 `json:"gradient_seconds"`
	GradientBytes   int64   `json:"gradient_bytes"`
}

func (n net) clippedCost(seed uint64) clippedReport {
	const rounds = 11
	m := n.model(seed)
	data := n.data(m, seed)
	var args []*engine.Array
	var params []int
	for i, p := range m.Params() {
		args, params = append(args, p.Value), append(params, i)
	}
	for _, in := range m.Inputs() {
		args = append(args, must(engine.Upload(nil, data[in.Name])))
	}
	var runs [2]func() error
	var bytes [2]int64
	for i, f := range []*engine.Function{must(must(m.Function()).ValueAndGrad(params...)), must(must(curvature.PerExample(m, "loss", 1)).Function())} {
		program, results := must(engine.Compile(f, nil)), []*engine.Array(nil)
		for _, shape := range f.Outputs() {
			if len(shape) > 0 && shape[0] == engine.Rows {
				shape[0] = n.rows
			}
			results = append(results, must(engine.NewArray(nil, tensor.Float32, shape...)))
		}
		runs[i], bytes[i] = func() error { return program.RunInto(results, args...) }, program.Bytes(n.rows)
	}
	var seconds [2][]float64
	for range rounds {
		for i, run := range runs {
			check(run()) // which fills the caches
			began := time.Now()
			check(run())
			seconds[i] = append(seconds[i], time.Since(began).Seconds())
		}
	}
	slices.Sort(seconds[0])
	slices.Sort(seconds[1])
	plain, clipped := seconds[0][rounds/2], seconds[1][rounds/2]
	return clippedReport{"clipped-over-plain", n.name, n.rows, float32(clipped / plain), float32(bytes[1]) / float32(bytes[0]), float32(plain), bytes[0]}
}
