package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// residualBlock adds a bias and another convolution to one, and then applies ReLU. It may sum each plane's squares.
func (l layer) residualBlock(t *testing.T, dtype ir.DType, op ir.Op, sums bool) *ir.Func {
	plain := l.function(t, dtype, op)
	shapes, target := []ir.Shape{}, plain.Outputs()[0].Shape
	for _, in := range plain.Outputs()[0].In {
		shapes = append(shapes, in.Shape, in.Shape)
	}
	return function(t, dtype, func(b *ir.Builder, in nodes) nodes {
		shortcut := b.Convolve(op, in[0], in[2], l.window)
		y := b.Apply(ir.Max, b.Add(b.Add(b.Convolve(op, in[1], in[3], l.window), in[4]), shortcut), b.Scalar(0))
		if sums {
			return nodes{b.Transpose(y, 0, 1, 2, 4, 3), b.ReduceAxes(ir.Sum, b.Apply(ir.Mul, y, y), 1, 3, 4)}
		}
		return nodes{b.Transpose(y, 0, 1, 2, 4, 3)} // so that y is the plan's to place
	}, append(shapes, ir.Shape{1, 1, target[2], 1, 1})...)
}

func TestEpiloguesOfConvolutions(t *testing.T) {
	layers := map[string]layer{"fast, in groups of samples": {1, 2, 17, 32, square(8, 3, 1, 1)}}
	if !testing.Short() {
		layers["fast, in bands"] = layer{1, 2, 32, 35, square(38, 3, 1, 1)}
		layers["fast, with a stride"] = layer{1, 2, 32, 48, square(36, 3, 2, 1)}
		layers["fast, in slabs"] = layer{1, 3, 72, 80, square(9, 3, 1, 1)}
		layers["direct, in bands"] = layer{1, 2, 3, 29, square(48, 3, 1, 1)}
		layers["direct, in ragged bands"] = layer{1, 2, 3, 5, square(37, 3, 1, 1)}
		layers["direct, in pieces of a row"] = layer{1, 2, 3, 5, signal(1301, 3, 1, 1, 1)}
	}
	for name, l := range layers {
		t.Run(name, func(t *testing.T) {
			for i, op := range []ir.Op{ir.Conv, ir.ConvImage, ir.Conv, ir.ConvImage} {
				checkEpilogue(t, l, op, i < 2)
			}
		})
	}
}

func checkEpilogue(t *testing.T, l layer, op ir.Op, sums bool) {
	f := l.residualBlock(t, ir.Float32, op, sums)
	steps := backendtest.Must(backendtest.Must(New("", 1))(t).Compile(f, 0))(t).(compiled).Steps
	if !slices.ContainsFunc(steps, func(s plan.Step) bool { c, ok := s.(*plan.Conv); return ok && c.Then != nil }) {
		t.Fatalf("%v took no epilogue", op)
	}
	args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
	// ReLU takes minus infinity to zero, but would keep the NaN that a transform makes of it.
	for _, infinite := range []bool{false, true} {
		if source, filter := 1, 3; infinite {
			if op == ir.ConvImage {
				source, filter = filter, source
			}
			args[source][len(args[source])/2] = math.Inf(-1)
			for i, weight := range args[filter] {
				args[filter][i] = math.Abs(weight)
			}
		}
		want := unfused(t, l.residualBlock(t, ir.Float64, op, sums), args)
		for _, level := range slices.DeleteFunc(kernel.Levels(), func(level string) bool { return level == kernel.Portable && level != kernel.Fastest() }) {
			got, _ := convolved(t, level, 1, f, args)
			for i := range got {
				if d := backendtest.Distance(got[i], want[i], 1); !(d <= 1e-5) {
					t.Errorf("%s: output %d of %v is off by %.3g (sums %v, infinite %v)", level, i, op, d, sums, infinite)
				}
			}
			if testing.Short() {
				return
			}
			if again, _ := convolved(t, level, 16, f, args); !slices.EqualFunc(got, again, floats.Equal) {
				t.Errorf("%s: 16 threads give %v other results than 1", level, op)
			}
		}
	}
}

// unfused returns f's outputs by a plan without epilogues.
func unfused(t *testing.T, f *ir.Func, args [][]float64) [][]float64 {
	p := backendtest.Must(plan.Build(f, 0))(t)
	outputs, _ := fencedOutputs(t, compiled{p, backendtest.Must(New("", 1))(t)}, f, args)
	return outputs
}
