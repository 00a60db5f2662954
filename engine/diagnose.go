package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
)

// NaNError says where a NaN first appeared.
type NaNError struct {
	// Node is the name of the Gorgonia node that the operation, or the one that
	// it is a derivative of, came from.
	Node string
	// Op is the operation, or "input".
	Op string
	// Index is the element's place in row-major order.
	Index int
	// Operands holds that element's operands, if Op is pointwise.
	Operands []float64
}

func (e *NaNError) Error() string {
	text := fmt.Sprintf("the first NaN is element %d of %s, in node %s", e.Index, e.Op, e.Node)
	if e.Operands != nil {
		text += fmt.Sprintf(", from %v", e.Operands)
	}
	return text
}

// FindNaN runs f one operation at a time, and returns a *NaNError for the first
// that makes a NaN, or nil if none does.
func (f *Function) FindNaN(inputs ...tensor.Tensor) error {
	fixed, args, err := f.at(inputs, f.inner().DType())
	if err != nil {
		return err
	}
	watch := func(n *ir.Node, in [][]float64, out []float64) error {
		index := slices.IndexFunc(out, math.IsNaN)
		if index < 0 {
			return nil
		}
		found := &NaNError{Node: n.Label, Op: n.Op.String(), Index: index}
		for i := 0; n.Op.Pointwise() && i < len(in); i++ {
			found.Operands = append(found.Operands, in[i][index])
		}
		return found
	}
	for i, in := range fixed.Inputs() {
		if err := watch(in, nil, args[i]); err != nil {
			return err
		}
	}
	_, err = interp.Run(fixed, args, watch)
	return err
}

// at returns f for the inputs' rows and in the given type, with the inputs' values.
func (f *Function) at(inputs []tensor.Tensor, dtype ir.DType) (*ir.Func, [][]float64, error) {
	if err := f.check(); err != nil {
		return nil, nil, err
	}
	fixed, err := fitted(f.inner(), inputs)
	if err != nil {
		return nil, nil, err
	}
	_, data, err := arguments(fixed, inputs)
	if err != nil {
		return nil, nil, err
	}
	var elements float64
	for _, n := range slices.Concat(fixed.Inputs(), fixed.Outputs()) {
		elements += float64(n.Shape.Size())
	}
	const copies = 3 // in float64: the values, a random direction, and a moved point
	if err := hostmem.Reserve(hostmem.Bytes(copies * 8 * elements)); err != nil {
		return nil, nil, err
	}
	args := make([][]float64, len(data))
	for i := range data {
		args[i] = backend.Decode(f.inner().DType(), data[i])
	}
	fixed, err = fixed.Specialize(1, dtype)
	return fixed, args, err
}

// CheckGradient compares the forward and reverse derivatives of f at a point with
// central differences, along a random direction in each input and in float64. It
// returns an error that names the first input where they differ, as they do at a
// kink. Check a derivative of f to check a higher order.
func (f *Function) CheckGradient(backend *Backend, inputs ...tensor.Tensor) error {
	fixed, args, err := f.at(inputs, ir.Float64)
	if err != nil {
		return err
	}
	c := gradientCheck{f: (*Function)(fixed), device: backend.device(), args: args, random: rand.New(rand.NewPCG(1, 1))}
	for _, out := range fixed.Outputs() {
		c.weights = append(c.weights, c.normal(int(out.Shape.Size())))
	}
	for i, in := range fixed.Inputs() {
		if in.Integer() {
			continue
		}
		if err := c.check(i); err != nil {
			return fmt.Errorf("input %s: %w", in.Label, err)
		}
	}
	return nil
}

// gradientCheck compares slopes of a random weighted sum of the outputs.
type gradientCheck struct {
	f             *Function
	device        backend.Device
	args, weights [][]float64
	random        *rand.Rand
}

func (c gradientCheck) normal(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = c.random.NormFloat64()
	}
	return values
}

// weigh runs f and returns the weighted sum of its outputs, and of their magnitudes.
func (c gradientCheck) weigh(f *Function, args, weights [][]float64) (sum, magnitude float64, err error) {
	session, err := backend.Open(c.device, f.inner())
	if err != nil {
		return 0, 0, err
	}
	defer session.Free()
	outputs, err := session.Floats(1, args...)
	for i, out := range outputs {
		sum, magnitude = sum+floats.Dot(out, weights[i]), magnitude+floats.Norm(out, 2)
	}
	return sum, magnitude, err
}

func (c gradientCheck) check(input int) error {
	direction := c.normal(len(c.args[input]))
	step := 1e-6 * max(floats.Norm(c.args[input], math.Inf(1)), 1e-2)
	var difference, noise float64
	for _, sign := range []float64{1, -1} {
		moved := slices.Clone(c.args)
		moved[input] = floats.AddScaledTo(make([]float64, len(direction)), c.args[input], sign*step, direction)
		value, magnitude, err := c.weigh(c.f, moved, c.weights)
		if err != nil {
			return err
		}
		difference, noise = difference+sign*value/(2*step), noise+1e-14*magnitude/step
	}
	forward, err := c.f.slopes([]int{input})
	if err != nil {
		return err
	}
	reverse, err := c.f.VJP(input)
	if err != nil {
		return err
	}
	along := [][]float64{direction}
	for _, mode := range []struct {
		name           string
		f              *Function
		extra, weights [][]float64
	}{{"forward", forward, along, c.weights}, {"reverse", reverse, c.weights, along}} {
		slope, magnitude, err := c.weigh(mode.f, slices.Concat(c.args, mode.extra), mode.weights)
		if err != nil {
			return err
		}
		if !(math.Abs(slope-difference) <= 1e-5*magnitude+noise+1e-9) {
			return fmt.Errorf("%s mode gives a slope of %.9g, but finite differences give %.9g", mode.name, slope, difference)
		}
	}
	return nil
}
