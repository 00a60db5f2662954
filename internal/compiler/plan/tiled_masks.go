package plan

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Hidden keys are found by interval arithmetic on the constants. It takes all other values to be
// finite, so that a skipped key passes on no NaN that a weight of 0 would have.

const (
	// hiding is the least that a mask must subtract to stand for -Inf. That outweighs any moderate
	// score, but not a shift that such a mask has made, so a run checks those.
	hiding = 10 * Moderate
	// largestConstant is the most elements that are computed while planning, for one node.
	largestConstant = 1 << 22
)

// interval holds the values over some queries and keys.
type interval struct{ low, high float64 }

var anything = interval{math.Inf(-1), math.Inf(1)}

func (x interval) zero() bool  { return x == interval{} }
func (x interval) hides() bool { return x.high <= -hiding }

// valid returns anything in place of NaN.
func (x interval) valid() interval {
	if x.low <= x.high {
		return x
	}
	return anything
}

func (x interval) with(y interval) interval {
	return interval{min(x.low, y.low), max(x.high, y.high)}
}

// rectangle is some queries and keys of every plane.
type rectangle struct{ query, queries, key, keys int }

// bounder finds the intervals of one stage's values.
type bounder struct {
	*stage
	inputs    [][3]int // of each value, by their numbers
	data      [][]float64
	strides   []TileArray
	intervals []interval
	softly    bool // a finite mask has been taken to hide a key
}

// visible returns the keys that each block needs in any stage, and whether a finite mask hides some.
func (a *attention) visible() (ranges []KeyRange, softly bool) {
	var stages []*bounder
	for _, s := range a.stages {
		stages = append(stages, newBounder(s))
	}
	for query := 0; query < a.queries; query += TileQueries {
		queries, keys := min(TileQueries, a.queries-query), KeyRange{0, a.Keys}
		hidden := func(first, end int) bool {
			area := rectangle{query, queries, first, end - first}
			return (first > keys.First || end < keys.End) && first >= keys.First && end <= keys.End &&
				!slices.ContainsFunc(stages, func(b *bounder) bool { return !b.addsNothing(area) })
		}
		for _, stride := range [...]int{16 * TileKeys, TileKeys} {
			for last := (keys.End - 1) / stride * stride; hidden(last, keys.End); last -= stride {
				keys.End = last
			}
			for hidden(keys.First, keys.First+stride) {
				keys.First += stride
			}
		}
		ranges = append(ranges, keys)
	}
	softly = slices.ContainsFunc(stages, func(b *bounder) bool { return b.softly })
	if softly && slices.ContainsFunc(a.stages, (*stage).weighsEarly) {
		return slices.Repeat([]KeyRange{{0, a.Keys}}, len(ranges)), false
	}
	return ranges, softly
}

// weighsEarly reports whether a product reads scores before all maxima are known. Such a block cannot start again.
func (s *stage) weighsEarly() bool {
	return slices.ContainsFunc(s.values, func(product *tileValue) bool {
		return product.kind == weighed && slices.ContainsFunc(s.values, func(v *tileValue) bool {
			return v.kind == reduced && v.node.Op == ir.ReduceMax && v.round > product.round+1
		})
	})
}

func newBounder(s *stage) *bounder {
	count, numbers := len(s.values), map[*tileValue]int{}
	b := &bounder{stage: s, inputs: make([][3]int, count), data: make([][]float64, count), strides: make([]TileArray, count), intervals: make([]interval, count)}
	for i, v := range s.values {
		numbers[v] = i
		if v.kind == loaded {
			b.data[i], b.strides[i] = s.constant(v.node), s.placed(v.view)
		}
		for j := 0; j < 3 && v.kind == applied; j++ {
			b.inputs[i][j] = numbers[v.in[min(j, len(v.in)-1)]]
		}
	}
	return b
}

// constant returns the elements of n, or nil if they depend on an input or would take long to find.
func (s *staging) constant(n *ir.Node) []float64 {
	if n.Op == ir.Const {
		return n.Data()
	}
	if data, known := s.constants[n]; known {
		return data
	}
	s.constants[n] = nil
	light := n.Op.Pointwise() || n.Op.Reduces() || slices.Contains([]ir.Op{ir.Fill, ir.Reshape, ir.Broadcast, ir.Transpose, ir.Slice, ir.Pad, ir.Concat, ir.Gather}, n.Op)
	if !light || n.Shape.Varies() || n.Shape.Size() > largestConstant {
		return nil
	}
	var in [][]float64
	for _, operand := range n.In {
		if in = append(in, s.constant(operand)); in[len(in)-1] == nil {
			return nil
		}
	}
	data, err := n.Evaluate(in)
	if err != nil { // the run will report it
		return nil
	}
	for i, x := range data {
		data[i] = s.f.DType().Round(x)
	}
	s.constants[n] = data
	return data
}

// limits returns an interval that holds all of n whatever the inputs, such as 0 to 1 for a comparison.
func (s *staging) limits(n *ir.Node) interval {
	x, known := s.limited[n]
	if known {
		return x
	}
	switch x = anything; {
	case n.Op == ir.Fill:
		x = interval{n.Value(), n.Value()}
	case n.Op == ir.Less, n.Op == ir.LessEqual, n.Op == ir.Equal, n.Op == ir.Input && n.Source().Kind == ir.Boolean:
		x = interval{0, 1}
	case slices.Contains([]ir.Op{ir.Reshape, ir.Broadcast, ir.Transpose, ir.Slice, ir.Gather, ir.ReduceMax}, n.Op):
		x = s.limits(n.In[0])
	case slices.Contains(maskOps, n.Op):
		last := len(n.In) - 1
		x = applyToIntervals(n.Op, s.limits(n.In[0]), s.limits(n.In[min(1, last)]), s.limits(n.In[last]))
	}
	s.limited[n] = x.valid()
	return s.limited[n]
}

// addsNothing reports whether an area leaves every sink as it is.
func (b *bounder) addsNothing(area rectangle) bool {
	b.bound(area)
	for i, v := range b.values {
		if v.kind != reduced && v.kind != weighed {
			continue
		}
		for _, in := range v.in {
			x := b.intervals[slices.Index(b.values[:i], in)]
			idle := x.zero()
			if v.node.Op == ir.ReduceMax {
				idle = x.hides() || x.high <= b.limits(in.node).low
			}
			if !idle {
				return false
			}
		}
	}
	return true
}

// bound finds the intervals over an area.
func (b *bounder) bound(area rectangle) {
	for i, v := range b.values {
		x := anything
		switch in, a := b.inputs[i], &b.strides[i]; {
		case v.kind == filled:
			x = interval{v.node.Value(), v.node.Value()}
		case b.data[i] != nil:
			x = a.extremes(b.data[i][int(a.Offset)+area.query*int(a.Query)+area.key*int(a.Key):], area, len(a.Planes))
		case v.kind == loaded:
			x = b.limits(v.node)
		case v.kind == applied && v.perKey:
			x = applyToIntervals(v.node.Op, b.intervals[in[0]], b.intervals[in[1]], b.intervals[in[2]])
			x = interval{b.f.DType().Round(x.low), b.f.DType().Round(x.high)}
		}
		x = x.valid()
		b.intervals[i], b.softly = x, b.softly || v.scored && x.hides() && !math.IsInf(x.high, -1)
	}
}

// extremes scans an area of a constant, in the planes of its last few axes.
func (a *TileArray) extremes(data []float64, area rectangle, axes int) interval {
	x := interval{data[0], data[0]}
	steps := func(length int, stride ir.Dim) int {
		if stride == 0 {
			return 1
		}
		return length
	}
	if axes > 0 {
		for plane := range steps(int(a.Planes[axes-1]), a.PlaneStrides[axes-1]) {
			x = x.with(a.extremes(data[plane*int(a.PlaneStrides[axes-1]):], area, axes-1))
		}
		return x
	}
	for query := range steps(area.queries, a.Query) {
		for _, element := range data[query*int(a.Query):][:steps(area.keys, a.Key)] {
			x = x.with(interval{element, element})
		}
	}
	return x
}

// applyToIntervals returns the interval of a pointwise op. An op of fewer operands is given its last again.
func applyToIntervals(op ir.Op, x, y, z interval) interval {
	at := func(x, y float64) interval { return interval{op.Eval(x, y, z.low), op.Eval(x, y, z.low)} }
	switch {
	case x.low == x.high && y.low == y.high && z.low == z.high:
		return at(x.low, y.low)
	case op == ir.Select:
		return selectInterval(x, y, z)
	case (op == ir.Mul || op == ir.Div) && x.zero(), op == ir.Mul && y.zero():
		return interval{}
	case (op == ir.Add || op == ir.Sub) && x.hides() && y == anything:
		return interval{math.Inf(-1), x.high}
	case op == ir.Add && y.hides() && x == anything:
		return interval{math.Inf(-1), y.high}
	case op == ir.Equal:
		if x.high < y.low || y.high < x.low || x.hides() && y == anything || y.hides() && x == anything {
			return interval{}
		}
		return interval{0, 1}
	case op == ir.Abs && x.low < 0 && x.high > 0:
		return interval{0, max(-x.low, x.high)}
	case slices.Contains(maskOps, op), op == ir.Exp, op == ir.Div && y.low > 0: // monotonic in each operand
		return at(x.low, y.low).with(at(x.low, y.high)).with(at(x.high, y.low)).with(at(x.high, y.high))
	}
	return anything
}

func selectInterval(condition, x, y interval) interval {
	switch {
	case condition.zero():
		return y
	case condition.low > 0 || condition.high < 0:
		return x
	}
	return x.with(y)
}
