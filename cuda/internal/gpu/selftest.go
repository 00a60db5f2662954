package gpu

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
)

// SelfTest compares the plain path with the CPU, and then each fast path with the plain
// one, on a few steps of a small net. A fast path that differs, or that the driver refuses,
// is turned off with a notice. It is called before the device is shared. cuDNN takes
// long to load, and so waits for the first convolution.
func (d *Device) SelfTest() error {
	var trials []*trial
	for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
		t, err := d.testPlain(newTrial(dtype))
		if err != nil {
			return err
		}
		trials = append(trials, t)
	}
	d.untested = d.options.Paths & DNN
	for _, p := range (d.options.Paths &^ DNN).Each() {
		err := d.testPath(p, trials)
		if errors.Is(err, ErrFault) {
			return err
		}
		if err == nil {
			continue
		}
		if err := d.use(func() error { d.fallBack(p, err); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// admitDNN loads and tests cuDNN, if that has not been done. Its trial holds the card, so no other work runs beside it.
func (d *Device) admitDNN() error {
	return d.use(func() error {
		if d.untested&DNN == 0 {
			return nil
		}
		d.untested &^= DNN
		whyNot, err := d.card.LoadDNN()
		if whyNot != "" {
			d.Forgo(DNN, whyNot)
			return nil
		}
		for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
			var t *trial
			if err == nil {
				t, err = d.testPlain(newConvTrial(dtype))
			}
			if err == nil {
				err = d.testPath(DNN, []*trial{t})
			}
		}
		if err == nil && !slices.ContainsFunc(slices.Collect(maps.Values(d.library.algorithms)), func(a Algorithm) bool { return a.Number > 0 }) {
			err = errors.New("it has no algorithm for a 3 x 3 convolution that repeats to the bit")
		}
		if errors.Is(err, ErrFault) {
			d.check(err)
		} else if err != nil {
			d.fallBack(DNN, err)
		}
		return nil
	})
}

// sibling returns a device with other options, on the same card.
func (d *Device) sibling(options Options) *Device {
	s := newDevice(d.name, d.card, options)
	s.library, s.onTrial = d.library, true
	return s
}

// testPlain returns a trial that holds the plain path's results.
func (d *Device) testPlain(t *trial, err error) (*trial, error) {
	if err != nil {
		return nil, err
	}
	if t.want, err = t.run(cpu.OrDefault(nil), len(trialOffsets)); err != nil {
		return nil, err
	}
	for _, eager := range []bool{true, false} {
		steps := len(trialOffsets)
		if eager {
			steps = shortTrial
		}
		got, err := t.run(d.sibling(Options{Eager: eager}), steps)
		if err != nil {
			return nil, err
		}
		if err := t.compare(got, Float32, "the CPU's"); err != nil {
			return nil, fmt.Errorf("%s failed its self-test: %w", d.name, err)
		}
		if !eager {
			t.want = got
		}
	}
	return t, nil
}

func (d *Device) testPath(p Path, trials []*trial) error {
	// Epilogues lie inside each kind of product, and a graph holds the work of all other paths.
	variants, steps := []Options{{Paths: p, Eager: true}}, shortTrial
	switch p {
	case Formulas:
		variants[0].Eager = false
	case Tensor:
		trials = trials[:1]
	case DNN:
		variants[0].Paths, steps = p|d.options.Paths&Graphs, len(trialOffsets)
	case Epilogues:
		variants = []Options{{Paths: p}, {Paths: p | d.options.Paths&Tensor, Eager: true}}
	case Graphs, Uploads:
		variants[0].Paths, trials, steps = d.options.Paths&^DNN&(2*p-1), trials[:1], len(trialOffsets)
	}
	for _, options := range variants {
		if options.has(Tensor | BLAS | DNN) {
			options.Precision = d.options.Precision
		}
		for _, t := range trials {
			s := d.sibling(options)
			got, err := t.run(s, steps)
			if reason := s.off[p]; err == nil && reason != "" {
				err = errors.New(reason)
			}
			if err == nil {
				err = t.compare(got, options.Precision, "the plain path's")
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// trialOffsets is where each step's batch starts, in elements. The second is not aligned.
// A graph is recorded for it, replayed as it is, and then given new addresses.
var trialOffsets = []int{0, 1, 1, 4}

// shortTrial steps are enough for a kernel.
const shortTrial = 2

// trial is a training step that has every layout of a product, an update that can end one,
// and each kind of reduction. Its sizes leave whole tiles and ragged ones.
type trial struct {
	step *ir.Func // of the weights, their momentum, and a batch
	want [][]float64
}

const trialState = 2

func newTrial(dtype ir.DType) (*trial, error) {
	b := ir.NewBuilder(dtype)
	w, momentum, x := b.Input("w", ir.Shape{132, 36}), b.Input("momentum", ir.Shape{132, 36}), b.Input("x", ir.Shape{19, 36})
	h := b.Apply(ir.Tanh, b.MatMul(x, w, false, true))
	next := b.Add(b.Scale(0.5, momentum), b.MatMul(h, x, true, false))
	planes := b.Reshape(w, ir.Shape{11, 12, 36})
	step, err := b.Func([]*ir.Node{w, momentum, x}, []*ir.Node{
		b.Sub(w, b.Scale(0.01, next)), next, b.MatMul(h, w, false, false), b.MatMul(w, h, true, true),
		b.ReduceAxes(ir.Sum, h, 0), b.ReduceAxes(ir.ReduceMax, h, 1), b.Total(b.Square(h)), b.Threshold(h, 3), b.Transpose(h, 1, 0),
		b.ReduceAxes(ir.Sum, b.Mul(planes, b.Slice(planes, 1, 1, 1, 1)), 0, 2),
	})
	return &trial{step: step}, err
}

// newConvTrial is such a step through a convolution, with both its transposes.
func newConvTrial(dtype ir.DType) (*trial, error) {
	window, err := ir.Window{Image: [2]int{9, 8}, Size: [2]int{3, 3}, Stride: [2]int{1, 1}, Pad: [2]int{1, 0}, Dilation: [2]int{1, 1}}.Fit([2]int{1, 0})
	if err != nil {
		return nil, err
	}
	b, filter := ir.NewBuilder(dtype), ir.Shape{1, 16, 8, 3, 3}
	w, momentum, x := b.Input("w", filter), b.Input("momentum", filter), b.Input("x", ir.Shape{1, 3, 8, 9, 8})
	h := b.Convolve(ir.Conv, x, w, window)
	next := b.Add(b.Scale(0.5, momentum), b.Convolve(ir.ConvFilter, x, h, window))
	step, err := b.Func([]*ir.Node{w, momentum, x}, []*ir.Node{b.Sub(w, b.Scale(0.01, next)), next, h, b.Convolve(ir.ConvImage, w, h, window)})
	return &trial{step: step}, err
}

// run returns the state and the outputs after each step.
func (t *trial) run(d backend.Device, steps int) (results [][]float64, err error) {
	compiled, err := d.Compile(t.step, trialState)
	if err != nil {
		return nil, err
	}
	runner, err := compiled.NewRunner()
	if err != nil {
		return nil, err
	}
	defer runner.Free()
	const batch, deviation = trialState, 0.3
	random := rand.New(rand.NewPCG(1, 2))
	var arrays []*backend.Array
	var views []backend.View
	for i, n := range slices.Concat(t.step.Inputs(), t.step.Outputs()[trialState:]) {
		length := int(n.Shape.Size())
		if i == batch {
			length = earlyBytes / 4
		}
		array, err := backend.NewArray(d, t.step.DType(), length)
		if err != nil {
			return nil, err
		}
		defer array.Free()
		if err := array.Randomize(random, deviation); err != nil {
			return nil, err
		}
		arrays, views = append(arrays, array), append(views, array.From(0))
	}
	for _, offset := range trialOffsets[:steps] {
		views[batch] = arrays[batch].From(offset)
		if err := runner.Run(1, views); err != nil {
			return nil, err
		}
		// The next batch is on its way while this step may still read the last.
		if err := arrays[batch].Randomize(random, deviation); err != nil {
			return nil, err
		}
		for _, array := range slices.Concat(arrays[:batch], arrays[batch+1:]) {
			values, err := array.Values()
			if err != nil {
				return nil, err
			}
			results = append(results, values)
		}
	}
	return results, nil
}

func (t *trial) compare(got [][]float64, precision Precision, reference string) error {
	// Each is some tens of times the rounding that it allows for.
	tolerance := [...]float64{Float32: 2e-5, TF32: 1e-2, BFloat16: 5e-2}[precision]
	if t.step.DType() == ir.Float64 {
		tolerance = 1e-12
	}
	for i := range got {
		if off := floats.Distance(got[i], t.want[i], 2) / floats.Norm(t.want[i], 2); !(off <= tolerance) {
			return fmt.Errorf("a %v result differs from %s by %.2g", t.step.DType(), reference, off)
		}
	}
	return nil
}
