package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// stage is the sinks of one Tiled step, and what they follow from.
type stage struct {
	*staging
	*attention
	number int
	sinks  []*ir.Node
	values []*tileValue // operands first
	known  map[viewed]*tileValue

	step     *Tiled
	operands []*ir.Node
	results  []tileResult
}

// viewed is a node, with the place in it of each score.
type viewed struct {
	node *ir.Node
	view view
}

// valueKind says how a stage comes by a value.
type valueKind uint8

const (
	filled valueKind = iota
	loaded
	drawn      // at random, as dropout does
	multiplied // from queries and keys
	applied    // pointwise
	reduced    // along the keys
	weighed    // a product that reads scores
)

// tileValue is a value that a stage has for each score of a block, or for each query.
type tileValue struct {
	viewed
	kind   valueKind
	in     []*tileValue
	perKey bool
	scored bool // it follows pointwise from a product
	round  int  // the sweeps that must end before it is known
}

// maskOps make masks. Those are computed where they are needed, since they are as large as a plane of scores.
var maskOps = []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Neg, ir.Abs, ir.Min, ir.Max, ir.Less, ir.LessEqual, ir.Equal, ir.Select}

func perScore(s *ir.Scores) view {
	return view{runs: [maxRuns]run{{s.Stack * ir.Dim(s.Queries*s.Keys), 1}}}
}

func perQuery(s *ir.Scores) view {
	return view{runs: [maxRuns]run{{ir.Dim(s.Keys), 0}, {s.Stack * ir.Dim(s.Queries), 1}}}
}

// expand lists the values that the sinks need.
func (s *stage) expand() {
	for _, n := range s.sinks {
		if n.Op.Reduces() {
			s.value(n, perQuery(s.Scores))
			continue
		}
		product := &tileValue{viewed: viewed{node: n}, kind: weighed}
		for _, in := range n.In {
			if s.scores[in.ID] != nil {
				product.reads(s.value(in, perScore(s.Scores)))
			}
		}
		s.values = append(s.values, product)
	}
}

func (v *tileValue) reads(in *tileValue) {
	v.in, v.round = append(v.in, in), max(v.round, in.round)
	if v.kind == applied {
		v.perKey, v.scored = v.perKey || in.perKey, v.scored || in.scored
	}
}

// value returns n, seen through a view that fits.
func (s *stage) value(n *ir.Node, through view) *tileValue {
	n = n.Storage()
	if way, ok := s.source(n, through); ok {
		return s.value(way.node, way.view)
	}
	v := &tileValue{viewed: viewed{n, through}}
	if known := s.known[v.viewed]; known != nil {
		return known
	}
	key, rest, _ := through.peel(ir.Dim(s.Keys))
	own := s.scores[n.ID] != nil || s.ready[n.ID] > s.number
	switch mask := key != 0 && rest.runs[0].stride != 0 && slices.Contains(maskOps, n.Op); {
	case n.Op == ir.Fill:
	case own && n.Op == ir.MatMul:
		v.kind, v.perKey, v.scored = multiplied, true, true
	case own && n.Op.Reduces():
		v.kind = reduced
		v.reads(s.value(n.In[0], perScore(s.Scores)))
		v.round++
	case own || mask:
		v.kind = applied
		for _, in := range n.In {
			v.reads(s.value(in, through))
		}
	case n.Op == ir.Random && through == perScore(s.Scores) && divides(ir.Dim(s.Keys), n.Shape[1]):
		v.kind, v.perKey = drawn, true
	default:
		v.kind, v.perKey = loaded, key != 0
	}
	s.known[v.viewed], s.values = v, append(s.values, v)
	return v
}

// source returns the array that n only rearranges, if the step can read that instead.
func (s *stage) source(n *ir.Node, through view) (viewed, bool) {
	array, offset, strides := seenThrough(n)
	if array == n {
		return viewed{}, false
	}
	if inner, ok := newView(offset, n.Shape, strides); ok {
		if v, ok := through.into(inner); ok && s.admit(v) {
			return viewed{array, v}, true
		}
	}
	if inner, ok := repeated(n.In[0].Shape, n.Shape); n.Op == ir.Broadcast && ok {
		if v, ok := through.into(inner); ok && s.admit(v) {
			return viewed{n.In[0], v}, true
		}
	}
	return viewed{}, false
}

// admit reports whether vectors can follow a view, and shortens the planes if it needs that.
func (a *attention) admit(v view) bool {
	key, rest, ok := v.peel(ir.Dim(a.Keys))
	if query := rest.runs[0].stride; !ok || key != 1 && (key != 0 || query != 0 && query != 1) {
		return false
	}
	queries, other := a.queries, int(max(rest.runs[0].length, -rest.runs[0].length))
	for other != 0 {
		queries, other = other, queries%other
	}
	if queries < leastRun {
		return false
	}
	a.queries = queries
	return true
}

// peel returns the stride along a last axis of some length, and the view of the axes before it.
func (v view) peel(length ir.Dim) (stride ir.Dim, rest view, ok bool) {
	last := v.runs[0]
	switch {
	case length == 1:
		return 0, v, true
	case last.length == 0 || !divides(length, last.length):
		return 0, v, false
	case last.length == length:
		copy(v.runs[:], v.runs[1:])
		v.runs[maxRuns-1] = run{}
	default:
		v.runs[0] = run{last.length / length, last.stride * length}
	}
	return last.stride, v, true
}

// used returns the runs that v has.
func (v view) used() []run {
	return slices.DeleteFunc(v.runs[:], func(r run) bool { return r.length == 0 })
}

// into returns the view that follows v into an array, and inner from that array to another.
func (v view) into(inner view) (view, bool) {
	var shape, strides ir.Shape
	for _, r := range v.used() {
		if r.stride == 0 {
			shape, strides = shape.Prepend(r.length), strides.Prepend(0)
			continue
		}
		below := ir.Dim(1) // the elements in the later axes of the array
		for _, axis := range inner.used() {
			if above := below * axis.length; r.length != 1 && !divides(above, r.stride) {
				step, taken := r.stride/below, r.length
				if reach := step * r.length; !divides(reach, axis.length) && (reach < 0 || reach > axis.length) {
					if !divides(step, axis.length) || !divides(axis.length/step, r.length) {
						return view{}, false
					}
					taken = axis.length / step
				}
				shape, strides = shape.Prepend(taken), strides.Prepend(step*axis.stride)
				r = run{r.length / taken, r.stride * taken}
			}
			below *= axis.length
		}
		if r.length != 1 {
			return view{}, false
		}
	}
	joined, ok := newView(inner.offset, shape, strides)
	return joined, ok && v.offset == 0
}
