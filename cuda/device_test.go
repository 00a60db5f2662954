//go:build cudadrv

package cuda

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

func TestConformance(t *testing.T) {
	eachWay(t, func(t *testing.T, d *gpu.Device, w way) {
		// Random graphs are for formulas, each of which a real driver takes some milliseconds to compile.
		effort := backendtest.Effort{Graphs: 20, Large: true}
		switch {
		case testing.Short():
			effort = backendtest.Effort{Graphs: 1}
		case simulated && (w.Eager || w.Paths&gpu.DNN != 0):
			effort = backendtest.Effort{Graphs: 3}
		case w.Eager || w.Paths&gpu.DNN != 0:
			effort.Graphs = 5
		}
		backendtest.Run(t, d, effort)
	})
}

func TestProductsOfManyPieces(t *testing.T) {
	eachWay(t, func(t *testing.T, d *gpu.Device, _ way) {
		for flags := range 4 {
			transA, transB := flags&1 != 0, flags&2 != 0
			mul := func(b *ir.Builder, x, y *ir.Node) *ir.Node { return b.MatMul(x, y, transA, transB) }
			// Whole tiles, ragged tiles, and an inner length that is split.
			for _, size := range [][3]ir.Dim{{256, 128, 32}, {131, 135, 21}, {12, 140, 700}} {
				agree(t, d, func(b *ir.Builder, in nodes) nodes { return nodes{mul(b, in[0], in[1])} },
					matrix(size[0], size[2], transA), matrix(size[2], size[1], transB))
			}
			// More blocks, and more terms, than a launch takes, of unequal sizes.
			blocks := []ir.Shape{matrix(290, 67, transB)}
			var terms, batches []ir.Shape
			for i := range ir.Dim(11) {
				blocks = append(blocks, matrix(2+3*i, 290, transA))
				terms = append(terms, matrix(70, 2+5*i, transA), matrix(2+5*i, 68, transB))
				batches = append(batches, matrix(13, 2+i%3, transA).Prepend(3), matrix(2+i%3, 11, transB).Prepend(3))
			}
			agree(t, d, func(b *ir.Builder, in nodes) (out nodes) {
				for _, x := range in[1:] {
					out = append(out, mul(b, x, in[0]))
				}
				return out
			}, blocks...)
			for _, shapes := range [][]ir.Shape{terms, batches} {
				agree(t, d, func(b *ir.Builder, in nodes) nodes {
					total := mul(b, in[0], in[1])
					for pair := range slices.Chunk(in[2:], 2) {
						total = b.Add(total, mul(b, pair[0], pair[1]))
					}
					return nodes{total}
				}, shapes...)
			}
		}
	})
}

func TestStepsBeyondOneLaunchsArguments(t *testing.T) { plainAndFast(t, stepsBeyondOneLaunch) }

func stepsBeyondOneLaunch(t *testing.T, d *gpu.Device) {
	// More buffers than the arguments hold, more slots than shared memory holds, and more reductions than one launch combines.
	agree(t, d, func(b *ir.Builder, in nodes) (out nodes) {
		total := in[0]
		for i, x := range in[1:] {
			if total = b.Add(total, x); i < 10 {
				out = append(out, b.ReduceAxes(ir.Sum, total, i%2))
			}
		}
		return append(out, total)
	}, slices.Repeat([]ir.Shape{{300, 130}}, 110)...)
	agree(t, d, func(b *ir.Builder, in nodes) nodes {
		return nodes{b.Transpose(in[0], 6, 5, 4, 3, 2, 1, 0), b.Concat(3, slices.Repeat(in, 19)...)}
	}, ir.Shape{2, 3, 2, 3, 4, 2, 5})
}

func TestWarpsThatTakeSeveralRows(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a million elements")
	}
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		agree(t, d, func(b *ir.Builder, in nodes) nodes {
			y := b.Mul(in[0], in[1])
			return nodes{y, b.ReduceAxes(ir.Sum, y, 0), b.ReduceAxes(ir.ReduceMax, y, 1), b.Total(b.Square(y))}
		}, ir.Shape{4201, 132}, ir.Shape{4201, 1})
	})
}

func sample(random *rand.Rand, dim int) learn.Sample {
	vector := func() []float64 { return domain.Gaussian(random, dim) }
	label := func() float64 { return 0.3 * random.NormFloat64() }
	return learn.Sample{
		Action: vector(), Base: vector(), U: vector(), V: vector(),
		Reward: label(), BaseReward: label(), SlopeU: label(), SlopeV: label(), Curvature: label(),
	}
}

// lesson is a learner's run: its window fills over the first rounds, and then turns.
type lesson struct {
	net      nets.Net
	settings learn.Settings
	rounds   int
}

func (l lesson) learn(backend *engine.Backend) ([][]float64, error) {
	class, err := l.net.Class()
	if err != nil {
		return nil, err
	}
	l.settings.Backend = backend
	o, err := learn.NewOnline(class, l.settings)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	random := rand.New(rand.NewPCG(5, 6))
	for range l.rounds {
		if err := cmp.Or(o.Observe(sample(random, l.net.Dim)), o.Update()); err != nil {
			return nil, err
		}
	}
	model, err := o.Mean()
	return model.Values, err
}

func TestLearnersFollowTheCPU(t *testing.T) {
	adam := learn.Settings{Rule: learn.Adam, Rate: 1e-3, Steps: 4, Window: 19}
	lessons := map[string]lesson{
		"adam":      {nets.Net{Dim: 37, Hidden: []int{133}}, adam, 25},
		"aligned":   {nets.Net{Dim: 136, Hidden: []int{32}}, adam, 25},
		"projected": {nets.Net{Dim: 37, Hidden: []int{13}, Radius: 1, OutputRadius: 1, Bias: true}, adam, 25},
		"deep":      {nets.Net{Dim: 9, Hidden: []int{17, 11}, Activation: nets.Softplus, Bias: true}, adam, 25},
		"eg":        {nets.Net{Dim: 101, Hidden: []int{7}, Radius: 1, OutputRadius: 1}, learn.Settings{Steps: 4, Window: 19}, 25},
	}
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		for name, l := range lessons {
			for _, dtype := range dtypes {
				if l.net.Float64 = dtype == ir.Float64; testing.Short() {
					l.rounds = 2
				}
				want, got := backendtest.Must(l.learn(nil))(t), backendtest.Must(l.learn(backendOf(d)))(t)
				off := backendtest.Distance(slices.Concat(got...), slices.Concat(want...), 0)
				if t.Logf("%s, %v: off by %.2g", name, dtype, off); !(off <= backendtest.Tolerance(dtype)) {
					t.Fail()
				}
			}
		}
	})
}

// The stand-in would take minutes over the sizes that a real card is for.
func TestTheStepAtFullSize(t *testing.T) {
	sizes := [][3]int{{1024, 4096, 64}, {1001, 3003, 37}, {10000, 16, 128}, {512, 32768, 16}}
	if simulated || testing.Short() {
		sizes = [][3]int{{260, 132, 40}}
	}
	for _, size := range sizes {
		// The move is compared, and not the weights, which three steps hardly change.
		move := func(backend *engine.Backend) []float64 {
			c := measure.Case{Net: nets.Net{Dim: size[0], Hidden: []int{size[1]}}, Batch: size[2], Backend: backend}
			step := backendtest.Must(measure.NewRandomStep(c, learn.Settings{}))(t)
			defer step.Close()
			start := slices.Concat(backendtest.Must(step.Mean())(t).Values...)
			check(t, step.Repeat(3))
			return floats.SubTo(start, slices.Concat(backendtest.Must(step.Mean())(t).Values...), start)
		}
		// Adam divides by each gradient's size, which magnifies the rounding of the smallest.
		off := backendtest.Distance(move(backendtest.Must(Open(Settings{}))(t)), move(nil), 0)
		if t.Logf("%v: off by %.2g", size, off); !(off < 5e-3) {
			t.Fail()
		}
	}
}

func TestConcurrentCallersGetWhatOneGets(t *testing.T) {
	l := lesson{nets.Net{Dim: 21, Hidden: []int{5}, Radius: 1}, learn.Settings{Steps: 3, Window: 7}, 10}
	cards := min(2, len(backendtest.Must(Cards())(t)))
	want := slices.Concat(backendtest.Must(l.learn(backendtest.Must(Open(Settings{}))(t)))(t)...)
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			backend, err := Open(Settings{Index: i % cards})
			var got [][]float64
			if err == nil {
				got, err = l.learn(backend)
			}
			// Another model of card may round otherwise.
			if off := backendtest.Distance(slices.Concat(got...), want, 0); err != nil || !(off <= 1e-4*float64(i%cards)) {
				t.Errorf("caller %d is off by %.2g: %v", i, off, err)
			}
		})
	}
	callers.Wait()
}

func TestWhatCannotFitIsRefusedAndTheDeviceGoesOn(t *testing.T) {
	d := deviceWith(t, gpu.Options{})
	_, tooLarge := d.Alloc(1 << 42)
	_, tooWide := lesson{net: nets.Net{Dim: 1 << 20, Hidden: []int{1 << 20}}, settings: learn.Settings{Rule: learn.Adam}}.learn(backendOf(d))
	outer := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		return nodes{b.Total(b.Apply(ir.Tanh, b.MatMul(in[0], in[1], false, false)))}
	}, ir.Shape{ir.Rows, 2}, ir.Shape{2, 1 << 20})
	session := backendtest.Must(backend.Open(d, outer))(t)
	defer session.Free()
	_, tooLong := session.Floats(1<<20, make([]float64, 2<<20), make([]float64, 2<<20))
	for _, err := range []error{tooLarge, tooWide, tooLong} {
		if !errors.As(err, new(*hostmem.ShortageError)) || !strings.Contains(err.Error(), "TB of memory on cuda:0") {
			t.Errorf("got %v, want a shortage with its size", err)
		}
	}
	agree(t, d, func(b *ir.Builder, in nodes) nodes { return nodes{b.Neg(in[0])} }, ir.Shape{5})
}

func TestBadArgumentsAreRefused(t *testing.T) {
	d := deviceWith(t, gpu.Options{})
	f := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes { return nodes{b.Neg(in[0])} }, ir.Shape{5})
	runner := backendtest.Must(backendtest.Must(d.Compile(f, 1))(t).NewRunner())(t)
	defer runner.Free()
	own, freed := backendtest.Must(d.Alloc(20))(t), backendtest.Must(d.Alloc(20))(t)
	defer own.Free()
	freed.Free()
	freed.Free()
	_, missing := Open(Settings{Index: 99})
	_, unknown := Open(Settings{Precision: 3})
	for want, err := range map[string]error{
		"on another device":     runner.Run(1, []backend.View{{Memory: backendtest.Must(cpu.Alloc(20))(t)}}),
		"4 to 24 lie outside":   runner.Run(1, []backend.View{{Memory: own, Offset: 4}}),
		"outside a block of 0":  runner.Run(1, []backend.View{{Memory: freed}}),
		"was run with 0":        runner.Run(1, nil),
		"17 to 21 lie outside":  own.Write(17, make([]byte, 4)),
		"-1 to 3 lie outside":   own.Read(-1, make([]byte, 4)),
		"there is no cuda:99; ": missing,
		"no precision 3":        unknown,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	check(t, runner.Run(1, []backend.View{{Memory: own}}))
}

func TestUploadsLongerThanTheStagingMemory(t *testing.T) {
	data := make([]byte, 37<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		memory, back := backendtest.Must(d.Alloc(len(data)))(t), make([]byte, len(data))
		defer memory.Free()
		check(t, cmp.Or(memory.Write(0, data[:3]), memory.Write(3, data[3:]), memory.Read(0, back)))
		if !slices.Equal(data, back) {
			t.Error("what was read is not what was written")
		}
	})
}
