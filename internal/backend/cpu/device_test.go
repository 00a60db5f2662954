package cpu_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

func TestConformance(t *testing.T) {
	for _, level := range kernel.Levels() {
		t.Run(level, func(t *testing.T) {
			effort := backendtest.Effort{Graphs: 100, Large: true}
			if testing.Short() {
				effort = backendtest.Effort{Graphs: 15}
			}
			backendtest.Run(t, backendtest.Must(cpu.New(level, 3))(t), effort)
		})
	}
}

func TestResultsDoNotDependOnThreads(t *testing.T) {
	b := ir.NewBuilder(ir.Float32)
	x, w := b.Input("x", ir.Shape{ir.Rows, 301}), b.Input("w", ir.Shape{1203, 301})
	h := b.Apply(ir.Tanh, b.MatMul(x, w, false, true))
	f := backendtest.Must(b.Func([]*ir.Node{x, w}, []*ir.Node{
		b.MatMul(h, x, true, false), b.MatMul(h, w, false, false), b.Total(h),
		b.ReduceAxes(ir.Sum, h, 0), b.ReduceAxes(ir.Sum, h, 1), b.Threshold(h, 3),
	}))(t)
	const rows = 150
	args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, rows)
	var first [][]float64
	for _, threads := range []int{1, 2, 3, 7} {
		session := backendtest.Must(backend.Open(backendtest.Must(cpu.New("", threads))(t), f))(t)
		got := backendtest.Must(session.Floats(rows, args...))(t)
		if first == nil {
			first = got
		}
		if !slices.EqualFunc(first, got, floats.Same) {
			t.Errorf("%d threads give other results than 1", threads)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	if _, err := cpu.New("sse", 0); err == nil || !strings.Contains(err.Error(), "portable") {
		t.Errorf("an unknown level gave %v, which should list the known ones", err)
	}
	if _, err := cpu.New("", -1); err == nil {
		t.Error("negative threads were accepted")
	}
	if _, err := cpu.Alloc(1 << 50); err == nil || !strings.Contains(err.Error(), "1.13 PB") {
		t.Errorf("a huge block gave %v, which should name its size", err)
	}
}

func TestManyThreadsCutFusedStepsWithoutChangingTheirSums(t *testing.T) {
	for _, level := range []string{"", "portable"} {
		for _, shape := range []ir.Shape{{1, 30, 2500}, {1, 700, 100}, {1, 1, 90000}, {40, 20, 110}} {
			for _, axes := range [][]int{{}, {0}, {1}, {2}, {0, 2}, {0, 1, 2}} {
				b := ir.NewBuilder(ir.Float32)
				x := b.Input("x", shape)
				y := x
				for range 8 {
					y = b.Add(b.Mul(y, b.Scalar(0.5)), x)
				}
				f := backendtest.Must(b.Func([]*ir.Node{x}, []*ir.Node{b.ReduceAxes(ir.Sum, y, axes...)}))(t)
				args := backendtest.Arguments(rand.New(rand.NewPCG(3, 4)), f, 1)
				run := func(threads int) []float64 {
					session := backendtest.Must(backend.Open(backendtest.Must(cpu.New(level, threads))(t), f))(t)
					return backendtest.Must(session.Floats(1, args...))(t)[0]
				}
				if !floats.Equal(run(1), run(128)) {
					t.Errorf("at level %q, 128 threads change the sum of %v over %v", level, shape, axes)
				}
			}
		}
	}
}
