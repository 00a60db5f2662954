package backendtest

import (
	"math"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// longSum is a function of equal terms and of ones, each of whose results adds up count terms.
type longSum struct {
	name        string
	terms, ones ir.Shape
	count       ir.Dim
	body        func(b *ir.Builder, terms, ones *ir.Node) *ir.Node
}

func longSums(n ir.Dim) []longSum {
	over := func(axes ...int) func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
		return func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
			return b.ReduceAxes(ir.Sum, b.Mul(terms, ones), axes...)
		}
	}
	product := func(transX, transY bool) func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
		return func(b *ir.Builder, terms, ones *ir.Node) *ir.Node { return b.MatMul(terms, ones, transX, transY) }
	}
	scatter := func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
		return b.Slice(b.Scatter(terms, ones, 3), 1, 1, 1, 1)
	}
	filter := func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
		one, image := [2]int{1, 1}, [2]int{10, 100}
		return b.Convolve(ir.ConvFilter, terms, ones, ir.Window{Image: image, Result: image, Size: one, Stride: one, Dilation: one})
	}
	const steps = 2000
	loop := func(b *ir.Builder, terms, ones *ir.Node) *ir.Node {
		inner := ir.NewBuilder(b.DType())
		sum, term := inner.Input("sum", ones.Shape), inner.Input("term", ones.Shape)
		body, err := inner.Func([]*ir.Node{sum, term}, []*ir.Node{inner.Add(sum, term)})
		if err != nil {
			return b.Fail(err)
		}
		return b.Loop(&ir.Scan{Body: body, Count: steps, Carries: 1, Sequences: 1}, b.Fill(0, ones.Shape), terms)[0]
	}
	return []longSum{
		{"a loop", ir.Shape{steps, 2}, ir.Shape{2}, steps, loop},
		{"one column", ir.Shape{n, 1}, nil, n, over(0)},
		{"columns", ir.Shape{n, 3}, nil, n, over(0)},
		{"rows", ir.Shape{2, n}, nil, n, over(1)},
		{"a middle axis", ir.Shape{2, n, 2}, nil, n, over(1)},
		{"a matrix", ir.Shape{50, n / 50}, ir.Shape{n / 50}, n, over(0, 1)},
		{"x'y", ir.Shape{n, 2}, ir.Shape{n, 3}, n, product(true, false)},
		{"xy'", ir.Shape{2, n}, ir.Shape{3, n}, n, product(false, true)},
		{"a stack of xy", ir.Shape{2, 2, n}, ir.Shape{2, n, 2}, n, product(false, false)},
		{"a stack of xy'", ir.Shape{2, 2, n}, ir.Shape{2, 2, n}, n, product(false, true)},
		{"scattered elements", ir.Shape{1, n, 1}, ir.Shape{1, n}, n, scatter},
		{"scattered rows", ir.Shape{1, n, 8}, ir.Shape{1, n}, n, scatter},
		{"a filter's gradient", ir.Shape{1, n / 1000, 1, 10, 100}, ir.Shape{1, n / 1000, 1, 10, 100}, n, filter},
	}
}

// longSums adds equal terms, the hardest to sum, as their roundings all lean one way.
func (s suite) longSums(t *testing.T) {
	const term, tolerance = float64(float32(293.15)), 6e-6 // one chain of 1,000 additions is off by 1e-5
	if s.dtype != ir.Float32 {
		return
	}
	length := ir.Dim(20_000)
	if s.Large {
		length = 100_000
	}
	for _, c := range longSums(length) {
		f := s.build(t, func(b *ir.Builder, in []*ir.Node) []*ir.Node { return []*ir.Node{c.body(b, in[0], in[1])} }, c.terms, c.ones)
		session := Must(backend.Open(s.device, f))(t)
		terms, ones := slices.Repeat([]float64{term}, int(c.terms.Size())), slices.Repeat([]float64{1}, int(c.ones.Size()))
		sums := Must(session.Floats(1, terms, ones))(t)[0]
		if i := slices.IndexFunc(sums, func(sum float64) bool { return !(math.Abs(sum/float64(c.count)-term) <= tolerance*term) }); i >= 0 {
			t.Errorf("the mean over %s is %v, want %v", c.name, sums[i]/float64(c.count), term)
		}
		if terms[0] = math.Inf(1); s.Large && !math.IsInf(Must(session.Floats(1, terms, ones))(t)[0][0], 1) {
			t.Errorf("the sum over %s loses an infinity", c.name)
		}
		session.Free()
	}
}
