package plan

import "github.com/violin/violin/internal/compiler/ir"

// The steps here each compute one node. They write every element of their result,
// which shares no buffer with an operand.

// Indexing describes a Gather or a Scatter. The indexed tensor is Batch x Length x
// Width, and the listed one Batch x Count x Width. An index that fails
// ir.ValidIndex touches no memory, and gives ir.IndexError.
type Indexing struct {
	Batch, Length, Count, Width ir.Dim
	Shared                      bool   // the indices are Count long, and not Batch x Count
	Node                        string // for errors
}

// Gather lists the indexed rows of In.
type Gather struct {
	In, Indices, Out int
	Indexing
}

func (g *Gather) each(visit func(*int, use)) { readsThenWrites(visit, &g.In, &g.Indices, &g.Out) }

// A float32 sum that is one chain of n additions can be off by n/4 units in the last place.
// Past these lengths a device must keep that error from growing, in a fixed order.
const (
	LongList  = 1 << 10 // of a Scatter's indices
	LongInner = 1 << 14 // of a Product's inner axis
)

// Scatter zeroes Out, and adds the listed rows of In into it in their order.
type Scatter struct {
	In, Indices, Out int
	Indexing
}

func (s *Scatter) each(visit func(*int, use)) { readsThenWrites(visit, &s.In, &s.Indices, &s.Out) }

// Conv computes one tensor of a convolution from the other two: the Result for
// ir.Conv, the Image for ir.ConvImage, and the Filter for ir.ConvFilter.
type Conv struct {
	Op ir.Op
	// The buffers hold Stack x Batch x Channels, Stack x Filters x Channels and
	// Stack x Batch x Filters planes. Window.Interleaved may exchange Stack and Batch.
	Image, Filter, Result int
	Stack, Batch          ir.Dim
	Channels, Filters     int
	Window                ir.Window
	// Then is an epilogue of the Result or of the Image, or nil. Its domain is Batch x planes x pixels.
	Then *Fused
}

func (c *Conv) each(visit func(*int, use)) {
	switch c.Op {
	case ir.Conv:
		visit(&c.Image, reads)
		visit(&c.Filter, reads)
		c.Then.eachWith(&c.Result, sparing(c.Result, visit))
	case ir.ConvImage:
		visit(&c.Filter, reads)
		visit(&c.Result, reads)
		c.Then.eachWith(&c.Image, sparing(c.Image, visit))
	case ir.ConvFilter:
		readsThenWrites(visit, &c.Image, &c.Result, &c.Filter)
	}
}

// sparing keeps an epilogue from writing over what it reads, but for the result. A device may then run the step again.
func sparing(result int, visit func(*int, use)) func(*int, use) {
	return func(buffer *int, how use) {
		if how == readsEach && *buffer != result {
			how = reads
		}
		visit(buffer, how)
	}
}

// ArgMax computes ir.ArgMax.
type ArgMax struct {
	In, Out int
	Planes  ir.Dim
	Window  ir.Window
	// Maxima is a buffer for the winners' values, which spares the Gather that would list them. It may be nil.
	Maxima *int
}

func (a *ArgMax) each(visit func(*int, use)) {
	if readsThenWrites(visit, &a.In, &a.Out); a.Maxima != nil {
		visit(a.Maxima, writes)
	}
}

// join gives a the work of the next step, if that only lists its winners.
func (a *ArgMax) join(next Step) bool {
	g, ok := next.(*Gather)
	if !ok || a.Maxima != nil || g.In != a.In || g.Indices != a.Out || g.Batch != a.Planes || g.Width != 1 || g.Shared {
		return false
	}
	a.Maxima = &g.Out
	return true
}

// Random gives, for each of Count keys of so many Words, a row of Draws values:
// ir.Uniform(ir.Seed(key), Skipped+column).
type Random struct {
	Keys, Out, Skipped  int
	Count, Words, Draws ir.Dim
}

func (r *Random) each(visit func(*int, use)) { readsThenWrites(visit, &r.Keys, &r.Out) }

// readsThenWrites visits the buffers of a step that writes only the last.
func readsThenWrites(visit func(*int, use), buffers ...*int) {
	last := len(buffers) - 1
	for _, buffer := range buffers[:last] {
		visit(buffer, reads)
	}
	visit(buffers[last], writes)
}

// indexing describes the Gather or Scatter n.
func indexing(n *ir.Node, indexed ir.Shape) Indexing {
	indices := n.In[1].Shape
	return Indexing{Batch: indexed[0], Length: indexed[1], Count: indices[1], Width: indexed[2], Shared: indices[0] != indexed[0], Node: n.Label}
}

func (e *emitter) conv(n *ir.Node) *Conv {
	tensors := ir.ConvOrder(n.Op, n.In, n)
	image, filter, result := tensors[0], tensors[1], tensors[2]
	return &Conv{
		Op: n.Op, Image: e.bufferOf(image), Filter: e.bufferOf(filter), Result: e.bufferOf(result), Window: n.Window(),
		Stack: filter.Shape[0], Batch: image.Shape[:2].Size() / filter.Shape[0], Channels: int(image.Shape[2]), Filters: int(filter.Shape[1]),
	}
}

// joinsLatest reports whether the latest step has taken on the work of the next.
func (e *emitter) joinsLatest(next Step) bool {
	if !e.Maxima || len(e.steps) == 0 {
		return false
	}
	latest, ok := e.steps[len(e.steps)-1].(*ArgMax)
	return ok && latest.join(next)
}
