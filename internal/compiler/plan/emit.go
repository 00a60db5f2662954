package plan

import (
	"fmt"

	"github.com/violin/violin/internal/compiler/ir"
)

// emitter turns groups into steps, with a buffer of its own for every value.
type emitter struct {
	*timetable
	tiledSteps
	f       *ir.Func
	buffer  ir.Table[int] // a node's buffer, plus 1
	buffers []Buffer
	steps   []Step
	labels  map[Step][]string
	regions map[*ir.Func]*Channelwise // the steps that stand for some loops' bodies
}

func newEmitter(f *ir.Func, t *timetable) *emitter {
	e := &emitter{timetable: t, f: f, buffer: ir.NewTable[int](f), labels: map[Step][]string{}}
	for _, in := range f.Inputs() {
		e.bufferOf(in)
	}
	return e
}

func (e *emitter) newBuffer(b Buffer) int {
	e.buffers = append(e.buffers, b)
	return len(e.buffers) - 1
}

func (e *emitter) bufferOf(n *ir.Node) int {
	if n = n.Storage(); e.buffer[n.ID] == 0 {
		e.buffer[n.ID] = e.newBuffer(Buffer{Size: n.Shape.Size(), Data: n.Data()}) + 1
	}
	return e.buffer[n.ID] - 1
}

func (e *emitter) emitSteps() error {
	for _, g := range e.groups {
		step, err := e.step(g)
		if err != nil {
			return err
		}
		if loop, ok := step.(*Loop); ok && loop.Count == 1 {
			e.splice(loop)
		} else if tiled, ok := step.(*Tiled); ok && !e.Tiled {
			for _, part := range e.banded(tiled) {
				e.steps, e.labels[part] = append(e.steps, part), g.labels()
			}
		} else if !e.joinsLatest(step) {
			e.steps, e.labels[step] = append(e.steps, step), g.labels()
		}
	}
	return nil
}

func (e *emitter) step(g *group) (Step, error) {
	n := g.nodes[0]
	if g.product != nil {
		product := e.product([]*ir.Node{g.product}, false)
		g.cuts = cuts{product.N}
		product.Then = e.fused(g)
		return product, nil
	}
	if fusable(n) {
		return e.fused(g), nil
	}
	switch n.Op {
	case ir.MatMul:
		return e.product(g.nodes, true), nil
	case ir.Fill:
		return e.fill(n), nil
	case ir.Broadcast, ir.Transpose, ir.Slice, ir.Pad, ir.Concat:
		return e.move(n), nil
	case ir.Threshold:
		return &Threshold{In: e.bufferOf(n.In[0]), Out: e.bufferOf(n), Rows: n.Shape[0], Cols: n.In[0].Shape[1], Radius: n.Value()}, nil
	case ir.Gather:
		return &Gather{In: e.bufferOf(n.In[0]), Indices: e.bufferOf(n.In[1]), Out: e.bufferOf(n), Indexing: indexing(n, n.In[0].Shape)}, nil
	case ir.Scatter:
		return &Scatter{In: e.bufferOf(n.In[0]), Indices: e.bufferOf(n.In[1]), Out: e.bufferOf(n), Indexing: indexing(n, n.Shape)}, nil
	case ir.Conv, ir.ConvImage, ir.ConvFilter:
		return e.conv(n), nil
	case ir.ArgMax:
		return &ArgMax{In: e.bufferOf(n.In[0]), Out: e.bufferOf(n), Planes: n.Shape[0], Window: n.Window()}, nil
	case ir.Random:
		return &Random{Keys: e.bufferOf(n.In[0]), Out: e.bufferOf(n), Skipped: n.Skipped(), Count: n.Shape[0], Words: n.In[0].Shape[1], Draws: n.Shape[1]}, nil
	case ir.AllReduce:
		return &StartSum{In: e.bufferOf(n.In[0]), Out: e.bufferOf(n), Size: n.Shape.Size(), Group: n.Exchange().Group}, nil
	case ir.Factor, ir.Solve, ir.Invert:
		return e.linalg(n), nil
	case ir.Loop:
		if e.regions[n.Scan().Body] != nil {
			return e.channelwise(n), nil
		}
		if t := e.tiledSteps[n.Scan().Body]; t != nil {
			return e.tiled(n, t), nil
		}
		return e.loop(n)
	}
	return nil, fmt.Errorf("node %s: op %v has no step in a plan", n.Label, n.Op)
}

func (e *emitter) fused(g *group) *Fused {
	axes := g.cuts.axes(domain(g.nodes[0]))
	last := len(axes) - 1
	f := &Fused{Outer: axes[:last-1], Rows: axes[last-1], Cols: axes[last]}
	values := map[operand]int{}
	computed := map[operand]bool{}
	for _, n := range g.nodes {
		computed[operand{source: n}] = true
		for _, o := range e.operands[n.ID] {
			if _, loaded := values[o]; loaded || computed[o] {
				continue
			}
			var load Load
			load.Access, load.Walk = o.view.along(axes, o.access)
			switch {
			case o.source == g.product:
				load.Access = Produced
			case load.InMemory():
				load.Buffer = e.bufferOf(o.source)
			default:
				load.Value = o.source.Value()
			}
			values[o], f.Loads = len(f.Loads), append(f.Loads, load)
		}
	}
	for _, n := range g.nodes {
		var args []int
		for _, o := range e.operands[n.ID] {
			args = append(args, values[o])
		}
		if n.Op.Reduces() {
			store, result := Store{Reduce: n.Op, Buffer: e.bufferOf(n), Value: args[0]}, resultOf(n)
			store.Access, store.Walk = result.along(axes, result.access())
			f.Stores = append(f.Stores, store)
			continue
		}
		value := len(f.Loads) + len(f.Code)
		values[operand{source: n}], f.Code = value, append(f.Code, Instr{n.Op, args})
		if g.own[n] && e.stored[n.ID] {
			f.Stores = append(f.Stores, Store{Access: Each, Buffer: e.bufferOf(n), Value: value})
		}
	}
	return f
}

func (e *emitter) product(nodes []*ir.Node, stored bool) *Product {
	first := nodes[0]
	p := &Product{TransA: first.Transposes().A, TransB: first.Transposes().B, Batch: first.Shape[:len(first.Shape)-2].Size()}
	for _, n := range nodes {
		var block Block
		block.M, p.N = n.Shape.Matrix(false)
		if stored {
			block.Out = e.bufferOf(n)
		}
		for i := 0; i < len(n.In); i += 2 {
			_, k := n.In[i].Shape.Matrix(n.Transposes().A)
			block.Terms = append(block.Terms, Term{A: e.bufferOf(n.In[i]), B: e.bufferOf(n.In[i+1]), K: k})
		}
		p.Blocks = append(p.Blocks, block)
	}
	return p
}
