package ir_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

// seriesOf returns the function of so many vectors and a direction for each, that gives the formula's derivatives up to an order.
func seriesOf(t *testing.T, count, length, order int, formula func(b *ir.Builder, x []*ir.Node) *ir.Node) *ir.Func {
	b := ir.NewBuilder(ir.Float64)
	var x []*ir.Node
	for range 2 * count {
		x = append(x, b.Input("x", ir.ShapeOf(length)))
	}
	f := backendtest.Must(b.Func(x[:count], []*ir.Node{formula(b, x[:count])}))(t)
	return backendtest.Must(b.Func(x, b.Taylor(f, x[:count], x[count:], order)))(t)
}

func TestPointwiseWorkGrowsAsTheSquareOfTheOrder(t *testing.T) {
	for _, op := range ir.PointwiseOps() {
		size := func(order int) float64 {
			f := seriesOf(t, op.Arity(), 2, order, func(b *ir.Builder, x []*ir.Node) *ir.Node {
				for i := range x {
					x[i] = b.Apply(ir.Sin, x[i]) // so that no derivative of an operand is zero
				}
				return b.Apply(op, x...)
			})
			return float64(len(backendtest.Must(f.Collected())(t).Nodes()))
		}
		limit := 5.2      // a cube would give about 7
		if op == ir.Pow { // each of its k lower powers has a series
			limit = 8
		}
		if low, high := size(8), size(16); high > limit*low {
			t.Errorf("%v takes %v nodes at order 8, and %v at order 16", op, low, high)
		}
	}
}

func TestCollectingChangesNoValue(t *testing.T) {
	shrunk := 0
	for seed := range uint64(16) {
		f := backendtest.Must(backendtest.RandomGraph(seed, ir.Float64))(t)
		b := ir.NewBuilder(ir.Float64)
		x, v := b.InputsLike(f.Inputs(), ""), b.InputsLike(f.Inputs(), "d")
		f = backendtest.Must(b.Func(slices.Concat(x, v), b.Taylor(f, x, v, 4)))(t)
		if seed%2 == 1 {
			f = backendtest.Must(backendtest.Differentiate(f, true))(t)
		}
		collected := backendtest.Must(f.Collected())(t)
		if len(collected.Nodes()) < len(f.Nodes()) {
			shrunk++
		}
		args := backendtest.Arguments(rand.New(rand.NewPCG(seed, 1)), f, 1)
		want := backendtest.Expected(t, f, 1, args)
		for i, got := range backendtest.Expected(t, collected, 1, args) {
			if d := backendtest.Distance(got, want[i], 1); !(d <= 1e-9) {
				t.Errorf("output %d of graph %d is off by %.3g", i, seed, d)
			}
		}
	}
	if shrunk < 8 {
		t.Errorf("only %d graphs had like terms", shrunk)
	}
}

func TestCollectingKeepsInfinitiesAndNaNs(t *testing.T) {
	edges := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, 1, -2}
	args := make([][]float64, 4)
	for i := range 6 * 6 * 6 * 6 {
		for j, stride := range []int{1, 6, 36, 216} {
			args[j] = append(args[j], edges[i/stride%6])
		}
	}
	for _, op := range []ir.Op{ir.Mul, ir.Div, ir.Max, ir.Atan2} {
		f := seriesOf(t, 2, len(args[0]), 4, func(b *ir.Builder, x []*ir.Node) *ir.Node { return b.Apply(ir.Tanh, b.Apply(op, x...)) })
		want := backendtest.Expected(t, f, 1, args)
		for k, got := range backendtest.Expected(t, backendtest.Must(f.Collected())(t), 1, args) {
			if !slices.EqualFunc(got, want[k], func(x, y float64) bool {
				return math.IsNaN(x) && math.IsNaN(y) || x == y || !numtest.Far(x, y, 1e-9*max(1, math.Abs(y)))
			}) {
				t.Errorf("derivative %d of tanh of %v has changed", k, op)
			}
		}
	}
}

func TestCollectingCancelsNothing(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	x, y := b.Input("x", nil), b.Input("y", nil)
	p, q := b.Square(x), b.Square(y)
	f := backendtest.Must(b.Func([]*ir.Node{x, y}, []*ir.Node{b.Sub(b.Sub(b.Add(p, q), p), q)}))(t)
	if lost := backendtest.Expected(t, backendtest.Must(f.Collected())(t), 1, [][]float64{{1e10}, {1}})[0][0]; lost != -1 {
		t.Errorf("the rounding error of 1e20 + 1 is %v, want -1", lost)
	}
}

func TestHighDerivativesAtAPoleAreInfiniteWithTheirSigns(t *testing.T) {
	for name, formula := range map[string]func(b *ir.Builder, x []*ir.Node) *ir.Node{
		"-1/x":   func(b *ir.Builder, x []*ir.Node) *ir.Node { return b.Div(b.Scalar(-1), x[0]) },
		"log x":  func(b *ir.Builder, x []*ir.Node) *ir.Node { return b.Apply(ir.Log, x[0]) },
		"sqrt x": func(b *ir.Builder, x []*ir.Node) *ir.Node { return b.Apply(ir.Sqrt, x[0]) },
	} {
		for k, got := range backendtest.Expected(t, seriesOf(t, 1, 1, 6, formula), 1, [][]float64{{0}, {1}})[1:] {
			if !math.IsInf(got[0], 1-2*(k%2)) {
				t.Errorf("derivative %d of %s at 0 is %v", k+1, name, got[0])
			}
		}
	}
}

// This is what makes nested JVPs Taylor mode. It holds the rules of any new op to that.
func TestTheSlopeOfADerivativeIsTheNodeOfTheNext(t *testing.T) {
	const order = 4
	check := func(name string, f *ir.Func) {
		b := ir.NewBuilder(ir.Float64)
		x, v := b.InputsLike(f.Inputs(), ""), b.InputsLike(f.Inputs(), "d")
		in := slices.Concat(x, v)
		series := backendtest.Must(b.Func(in, b.Taylor(f, x, v, order)))(t)
		values, slopes := b.JVP(series, in, append(v, make([]*ir.Node, len(v))...))
		count := len(f.Outputs())
		both := slices.Concat(values[count:], b.Materialize(slopes, values)[:order*count])
		out := backendtest.Must(backendtest.Must(b.Func(in, both))(t).Collected())(t).Outputs()
		if !slices.Equal(out[:order*count], out[order*count:]) {
			t.Errorf("%s has two forms of one derivative", name)
		}
	}
	for op := range ir.OpCount {
		check(op.String(), backendtest.Must(backendtest.Example(op, ir.Float64))(t))
	}
	for seed := range uint64(40) {
		check(fmt.Sprint("graph ", seed), backendtest.Must(backendtest.RandomGraph(seed, ir.Float64))(t))
	}
}

func TestNoOpsWorkDoublesWithTheOrder(t *testing.T) {
	for op := range ir.OpCount {
		if op.Pointwise() {
			continue
		}
		f := backendtest.Must(backendtest.Example(op, ir.Float64))(t)
		size := func(order int) int {
			b := ir.NewBuilder(ir.Float64)
			x, v := b.InputsLike(f.Inputs(), ""), b.InputsLike(f.Inputs(), "d")
			series := backendtest.Must(b.Func(slices.Concat(x, v), b.Taylor(f, x, v, order)))(t)
			return strings.Count(backendtest.Must(series.Collected())(t).String(), "\n")
		}
		if low, high := size(5), size(10); high > 8*low {
			t.Errorf("%v takes %d nodes at order 5, and %d at order 10", op, low, high)
		}
	}
}
