package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// tiledSteps holds the step of each node that stands for one. Such a node is a loop, since only that
// has several results, and its body gives no more than their shapes. So no pass may follow tile.
// The step's buffers are numbers among the node's operands or its results.
type tiledSteps map[*ir.Func]*Tiled

// staging orders the reductions and products that read scores, which are the sinks. Those of one attention
// share a step, unless one needs what other steps make of another. A later stage computes its scores again.
type staging struct {
	f      *ir.Func
	scores ir.Table[*ir.Scores]
	// ready is the first stage that can load a node, or that can compute it if it is among the scores.
	ready ir.Table[int]
	// near is the attention whose step can compute a node itself, one stage sooner. Such a
	// node follows pointwise from that step's reductions, as a softmax's shift does.
	near       ir.Table[*ir.Scores]
	attentions []*attention
	constants  map[*ir.Node][]float64
	limited    map[*ir.Node]interval
}

// attention is the stages that share some scores.
type attention struct {
	*ir.Scores
	queries int // in a plane: the most over which every operand has one stride
	stages  []*stage
}

// tile replaces the scores of f, and their sinks, by Tiled steps.
func (t Target) tile(f *ir.Func) (*ir.Func, tiledSteps, error) {
	if !t.Tiled && t.Bands == 0 {
		return f, nil, nil
	}
	s := &staging{f: f, scores: f.Scores(), ready: ir.NewTable[int](f), near: ir.NewTable[*ir.Scores](f)}
	for id, scores := range s.scores {
		if scores != nil && min(scores.Queries, scores.Keys) <= 2*t.Bands { // few bands would save less than computing the scores again costs
			s.scores[id] = nil
		}
	}
	s.constants, s.limited = map[*ir.Node][]float64{}, map[*ir.Node]interval{}
	for _, n := range f.Nodes() {
		s.place(n)
	}
	if s.attentions == nil {
		return f, nil, nil
	}
	for _, a := range s.attentions {
		for _, stage := range a.stages {
			stage.expand()
		}
		visible, softly := a.visible()
		for _, stage := range a.stages {
			stage.step = &Tiled{Stack: a.Stack, Group: a.Queries / a.queries, Queries: a.queries, Keys: a.Keys, Visible: visible, Provisional: softly}
		}
	}
	return s.rebuild()
}

// sinkOf returns the scores that n reduces or multiplies, or nil.
func (s *staging) sinkOf(n *ir.Node) *ir.Scores {
	for _, in := range n.In {
		if s.scores[in.ID] != nil && s.scores[n.ID] == nil {
			return s.scores[in.ID]
		}
	}
	return nil
}

func (s *staging) place(n *ir.Node) {
	scores, sink := s.scores[n.ID], s.sinkOf(n)
	for _, in := range n.In {
		ready := s.ready[in.ID]
		if scores != nil && n.Op != ir.MatMul && s.near[in.ID] == scores {
			ready--
		}
		s.ready[n.ID] = max(s.ready[n.ID], ready)
	}
	switch {
	case sink != nil:
		stage := s.stage(sink, s.ready[n.ID])
		stage.sinks = append(stage.sinks, n)
		if s.ready[n.ID]++; n.Op.Reduces() {
			s.near[n.ID] = sink
		}
	case scores != nil:
	case n.Op == ir.Broadcast:
		if near := s.near[n.In[0].ID]; near != nil {
			if v, _ := repeated(n.In[0].Shape, n.Shape); v == perQuery(near) {
				s.near[n.ID] = near
			}
		}
	case n.Op.Pointwise() || n.Op == ir.Reshape:
		latest := slices.DeleteFunc(slices.Clone(n.In), func(in *ir.Node) bool { return s.ready[in.ID] < s.ready[n.ID] })
		if near := slices.Compact(s.near.Of(latest)); len(near) == 1 {
			s.near[n.ID] = near[0]
		}
	}
}

func (s *staging) stage(scores *ir.Scores, number int) *stage {
	at := slices.IndexFunc(s.attentions, func(a *attention) bool { return a.Scores == scores })
	if at < 0 {
		at, s.attentions = len(s.attentions), append(s.attentions, &attention{Scores: scores, queries: scores.Queries})
	}
	a := s.attentions[at]
	if at = slices.IndexFunc(a.stages, func(other *stage) bool { return other.number == number }); at < 0 {
		at, a.stages = len(a.stages), append(a.stages, &stage{staging: s, attention: a, number: number, known: map[viewed]*tileValue{}})
	}
	return a.stages[at]
}

// rebuild makes the function again, a stage at a time.
func (s *staging) rebuild() (*ir.Func, tiledSteps, error) {
	b := ir.NewBuilder(s.f.DType())
	inputs := b.InputsLike(s.f.Inputs(), "")
	values, steps, transposes := ir.Bind(s.f, inputs), tiledSteps{}, soleTransposes(s.f)
	nodes := slices.Clone(s.f.Nodes())
	slices.SortStableFunc(nodes, func(x, y *ir.Node) int { return s.ready[x.ID] - s.ready[y.ID] })
	b.Walk(nodes, func(n *ir.Node) {
		switch sink := s.sinkOf(n); {
		case s.scores[n.ID] != nil || values[n.ID] != nil:
		case sink != nil:
			stage := s.stage(sink, s.ready[n.ID]-1)
			stage.compile(transposes)
			steps[stage.standIn(b, values)] = stage.step
		default:
			values[n.ID] = b.Like(n, values.Of(n.In)...)
		}
	})
	f, err := b.Func(inputs, values.Of(s.f.Outputs()))
	return f, steps, err
}

// soleTransposes returns, for each node that only a transpose reads, that transpose.
func soleTransposes(f *ir.Func) ir.Table[*ir.Node] {
	transposes, uses := ir.NewTable[*ir.Node](f), f.Uses()
	for _, n := range f.Nodes() {
		if n.Op == ir.Transpose && uses[n.In[0].ID] == 1 && uses[n.In[0].Storage().ID] == 1 {
			transposes[n.In[0].Storage().ID] = n
		}
	}
	return transposes
}

// standIn adds the node of a stage's step, gives its sinks their values, and returns its body.
func (s *stage) standIn(b *ir.Builder, values ir.Table[*ir.Node]) *ir.Func {
	inner := ir.NewBuilder(b.DType())
	var shapes []*ir.Node
	for _, r := range s.results {
		shapes = append(shapes, inner.Fill(0, r.stored.Shape))
	}
	body, err := inner.Func(inner.InputsLike(s.operands, ""), shapes)
	if err != nil {
		b.Fail(err)
		return nil
	}
	for i, value := range b.Loop(&ir.Scan{Body: body, Count: 1}, values.Of(s.operands)...) {
		r := s.results[i]
		if value = b.Reshape(value, r.stored.Shape); r.stored != r.sink { // the reader's transpose will cancel this one
			value = b.Transpose(value, ir.Inverse(r.stored.Perm())...)
		}
		values[r.sink.ID] = b.Reshape(value, r.sink.Shape)
	}
	return body
}

// tiled gives the step that n stands for its buffers.
func (e *emitter) tiled(n *ir.Node, t *Tiled) *Tiled {
	results := map[int]*ir.Node{}
	for _, r := range e.readers[n.ID] {
		results[r.node.Index()] = r.node
	}
	for i := range t.Arrays {
		switch a := &t.Arrays[i]; {
		case a.Residence == TileOperand:
			a.Buffer = e.bufferOf(n.In[a.Buffer])
		case a.Residence != TileResult:
		case results[a.Buffer] != nil:
			a.Buffer = e.bufferOf(results[a.Buffer])
		default:
			a.Buffer = e.newBuffer(Buffer{Size: n.Scan().ResultShape(a.Buffer).Size()})
		}
	}
	return t
}
