// Package userclass compiles the derivatives that a search needs of its user's class of models.
package userclass

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

const (
	// mostExact is the most unknowns to fit with whole Jacobians.
	mostExact = 1000
	// refiningRate is Adam's rate for a trained net, whose knowledge a few samples must not wipe out.
	refiningRate = 0.002
)

// Class is a guide.Class. It computes in float64, with all the unknowns in one vector.
type Class struct {
	class                       *nets.Class
	start                       [][]float64
	scales                      []float64
	outputs                     int
	online                      bool
	predict, jacobian, gradient *engine.Program
}

// New compiles a class for the CPU.
func New(class *nets.Class) (*Class, error) {
	model, err := class.Start()
	if err != nil {
		return nil, err
	}
	c := &Class{class: class, start: model.Values, outputs: max(class.Function().Outputs()[0].TotalSize(), 1)}
	for i, p := range class.Params() {
		size := floats.Norm(c.start[i], 2) / math.Sqrt(float64(len(c.start[i])))
		if math.IsNaN(size) || math.IsInf(size, 0) {
			return nil, fmt.Errorf("the model's parameter %s is not finite", p.Node.Name())
		}
		c.scales = append(c.scales, slices.Repeat([]float64{cmp.Or(p.Spread, size, 1)}, len(c.start[i]))...)
		c.online = c.online || p.Radius > 0 || p.NonPositive
	}
	if c.online = c.online || len(c.scales) > mostExact; c.online && c.outputs > 1 {
		return nil, fmt.Errorf("a model of residuals can have at most %d unknowns, and no bounds on them; freeze some of its %d", mostExact, len(c.scales))
	}
	return c, c.compile()
}

func (c *Class) compile() error {
	g := expr.New(tensor.Float64)
	action, theta, weights := g.Input("action", c.class.Dim()), g.Input("theta", len(c.scales)), g.Input("weights", 2)
	args, used := []expr.Value{action}, 0
	for i, shape := range c.class.Function().Inputs()[1:] {
		args, used = append(args, theta.Slice(0, used, used+len(c.start[i])).Reshape(shape...)), used+len(c.start[i])
	}
	y := g.Call(c.class.Function(), args...)[0].Reshape(c.outputs)
	sum := y.Mul(weights.At(0, 0)).Add(y.Square().Mul(weights.At(0, 1))).Sum()
	both, err := g.Function([]expr.Value{action, theta, weights}, sum, sum.Gradient(action)[0])
	if err != nil {
		return err
	}
	if c.gradient, err = engine.Compile(both, nil); err != nil {
		return err
	}
	f, err := g.Function([]expr.Value{action, theta}, y)
	if c.predict, err = batched(f, err); err != nil || c.online {
		return err
	}
	c.jacobian, err = batched(f.Jacobian(1))
	return err
}

func batched(f *engine.Function, err error) (*engine.Program, error) {
	if err == nil {
		f, err = f.Batch(0)
	}
	if err != nil {
		return nil, err
	}
	return engine.Compile(f, nil)
}

// run repeats any random values of the model, so that a search sees one function.
func run(program *engine.Program, args ...[]float64) ([][]float64, error) {
	program.Seed(0)
	out, err := engine.RunSlices(program, args...)
	if err != nil {
		return make([][]float64, 2), fmt.Errorf("the model: %w", err)
	}
	return out, nil
}

// Digest identifies a class by its shapes and its first unknowns.
func Digest(class *nets.Class) string {
	model, err := class.Start()
	if err != nil {
		return "none"
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, class.Function().Inputs(), class.Function().Outputs(), model.Values)))
}

// Outputs implements guide.Class, as do the methods below.
func (c *Class) Outputs() int { return c.outputs }

func (c *Class) Scales() []float64 { return c.scales }

func (c *Class) Online() bool { return c.online }

func (c *Class) Start(random *rand.Rand) (theta []float64) {
	for i, p := range c.class.Params() {
		for _, x := range c.start[i] {
			if p.Spread > 0 {
				x = p.Spread * random.NormFloat64()
			}
			theta = append(theta, x)
		}
	}
	return theta
}

func (c *Class) Predict(theta []float64, actions [][]float64) ([]float64, error) {
	out, err := run(c.predict, slices.Concat(actions...), theta)
	return out[0], err
}

func (c *Class) Jacobian(theta []float64, actions [][]float64) ([]float64, error) {
	out, err := run(c.jacobian, slices.Concat(actions...), theta)
	return out[0], err
}

func (c *Class) Gradient(theta, action []float64, linear, square float64) (float64, []float64, error) {
	out, err := run(c.gradient, action, theta, []float64{linear, square})
	if err != nil {
		return 0, nil, err
	}
	return out[0][0], out[1], nil
}

func (c *Class) Learn(theta []float64, actions [][]float64, targets []float64) ([]float64, error) {
	settings := learn.Settings{Loss: learn.Loss{Reward: 1}, Rate: refiningRate, Window: len(actions)}
	for _, values := range c.start {
		settings.Start, theta = append(settings.Start, theta[:len(values)]), theta[len(values):]
	}
	learner, err := learn.NewOnline(c.class, settings)
	if err != nil {
		return nil, err
	}
	defer learner.Close()
	for i, action := range actions {
		if err := learner.Observe(learn.Sample{Action: action, Reward: targets[i]}); err != nil {
			return nil, err
		}
	}
	if err := learner.Update(); err != nil {
		return nil, err
	}
	model, err := learner.Mean()
	return slices.Concat(model.Values...), err
}
