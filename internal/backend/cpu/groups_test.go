package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// grouped is function with the samples before the groups, in the marked tensors.
func (l layer) grouped(tb testing.TB, dtype ir.DType, order ir.Interleaving) *ir.Func {
	plain := l.function(tb, dtype, convOps...)
	var shapes []ir.Shape
	for i, in := range plain.Inputs() {
		if shapes = append(shapes, slices.Clone(in.Shape)); order.Of()[i] {
			slices.Reverse(shapes[i][:2])
		}
	}
	return function(tb, dtype, func(b *ir.Builder, in nodes) nodes {
		swap := func(tensors nodes) nodes {
			tensors = slices.Clone(tensors)
			for i, swaps := range order.Of() {
				if swaps {
					tensors[i] = b.SwapLeading(tensors[i])
				}
			}
			return tensors
		}
		return swap(b.Call(plain, swap(in)...))
	}, shapes...)
}

func TestGroupsOfRandomShapes(t *testing.T) {
	eachCase(t, 40, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		l := layer{2 + random.IntN(19), 1 + random.IntN(3), 1 + random.IntN(4)/2, 1 + random.IntN(3), randomWindow(random, false)}
		onEachLevel(t, l.grouped(t, dtype, ir.Interleaving{Image: random.IntN(4) > 0, Result: random.IntN(4) > 0}), random)
	})
}

func TestGroupsNeedNoCopies(t *testing.T) {
	f := layer{6, 4, 2, 3, square(7, 3, 1, 1)}.grouped(t, ir.Float32, ir.Interleaving{Image: true, Result: true})
	slopes := slopesOf(t, f)
	p := backendtest.Must(plan.Target{Strided: true}.Build(slopes, 0))(t)
	if slices.ContainsFunc(p.Steps, func(s plan.Step) bool { _, copies := s.(*plan.Copy); return copies }) {
		t.Errorf("the plan has copies:\n%v", p)
	}
	onEachLevel(t, slopes, rand.New(rand.NewPCG(1, 2)))
}

func TestWindowsOfOnePixel(t *testing.T) {
	eachCase(t, 40, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		w := square(1+random.IntN(4<<random.IntN(3)), 1, 1+random.IntN(3)/2*random.IntN(3), 0)
		l := layer{1 + random.IntN(4)/3, 1 + random.IntN(3), 1 + random.IntN(36), 1 + random.IntN(36), w}
		onEachLevel(t, l.grouped(t, dtype, ir.Interleaving{Image: true, Result: true}), random)
	})
}

func TestEachWayToCutAMobileLayer(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow to emulate")
	}
	for name, l := range map[string]layer{
		"bands of rows":      {9, 2, 1, 1, square(45, 3, 1, 1)},
		"strided bands":      {9, 1, 1, 2, square(61, 5, 2, 2)},
		"chunks of samples":  {9, 77, 1, 1, square(7, 7, 1, 3)},
		"a pool":             {1, 35, 1, 1, square(9, 2, 2, 0)},
		"slabs":              {1, 3, 331, 103, square(3, 1, 1, 0)},
		"slabs of filters":   {1, 2, 32, 331, square(8, 1, 1, 0)},
		"pieces of a plane":  {1, 2, 40, 32, square(25, 1, 1, 0)},
		"strided pieces":     {1, 2, 32, 33, square(46, 1, 2, 0)},
		"blocks of channels": {1, 5, 140, 141, square(7, 1, 1, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			onEachLevel(t, l.grouped(t, ir.Float32, ir.Interleaving{Image: true, Result: true}), rand.New(rand.NewPCG(1, 2)))
		})
	}
}

func TestBlocksOfRandomShapes(t *testing.T) {
	eachCase(t, 20, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		blocks := ir.ShapeOf(16+random.IntN(99), 2+random.IntN(2), 2+random.IntN(20), 2+random.IntN(3))
		f := function(t, dtype, func(b *ir.Builder, in nodes) nodes {
			return nodes{b.Broadcast(in[0], blocks), b.Reduce(ir.Sum, in[1], in[0].Shape)}
		}, blocks.With(1, 1).With(3, 1), blocks)
		onEachLevel(t, f, random)
		p := backendtest.Must(backendtest.Must(New("", 1))(t).Compile(f, 0))(t).(compiled)
		if _, pools := p.Steps[len(p.Steps)-1].(*plan.Conv); !pools {
			t.Errorf("the plan ends in no pool:\n%v", p)
		}
	})
}
