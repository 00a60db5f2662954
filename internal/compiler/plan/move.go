package plan

import "github.com/violin/violin/internal/compiler/ir"

func (e *emitter) fill(n *ir.Node) *Copy {
	one := e.newBuffer(Buffer{Size: 1, Data: []float64{n.Value()}})
	part := Part{In: one, Shape: ir.Shape{n.Shape.Size()}, InStrides: ir.Shape{0}, OutStrides: ir.Shape{1}}
	return &Copy{Out: e.bufferOf(n), Parts: []Part{part}}
}

// move returns the copy that computes a node which only rearranges elements.
func (e *emitter) move(n *ir.Node) *Copy {
	c := &Copy{Out: e.bufferOf(n), Clear: n.Op == ir.Pad}
	var joined ir.Dim
	for _, in := range n.In {
		array, offset, strides := insidePads(n)
		if n.Op == ir.Pad {
			in = array
		}
		p := Part{In: e.bufferOf(in), Shape: n.Shape, InStrides: in.Shape.Strides(), OutStrides: n.Shape.Strides()}
		switch n.Op {
		case ir.Transpose:
			for i, axis := range n.Perm() {
				p.InStrides[i] = in.Shape.Strides()[axis]
			}
		case ir.Slice:
			p.InOffset = n.Range().Start * p.InStrides[n.Range().Axis]
			p.InStrides[n.Range().Axis] *= ir.Dim(n.Range().Step)
		case ir.Pad:
			p.Shape, p.OutOffset, p.OutStrides = in.Shape, offset, strides
		case ir.Concat:
			p.Shape, p.OutOffset = in.Shape, joined*p.OutStrides[n.Range().Axis]
			joined += in.Shape[n.Range().Axis]
		}
		c.Parts = append(c.Parts, collapse(p))
	}
	return c
}

func (e *emitter) plainCopy(out, in int) *Copy {
	part := Part{In: in, Shape: ir.Shape{e.buffers[in].Size}, InStrides: ir.Shape{1}, OutStrides: ir.Shape{1}}
	return &Copy{Out: out, Parts: []Part{part}}
}

// collapse drops axes of length 1 and joins those that are contiguous on both
// sides, leaving at least one.
func collapse(p Part) Part {
	out := Part{In: p.In, InOffset: p.InOffset, OutOffset: p.OutOffset}
	for axis, length := range p.Shape {
		in, to := p.InStrides[axis], p.OutStrides[axis]
		switch last := len(out.Shape) - 1; {
		case length == 1:
		case last >= 0 && out.InStrides[last] == in*length && out.OutStrides[last] == to*length:
			out.Shape[last] *= length
			out.InStrides[last], out.OutStrides[last] = in, to
		default:
			out.Shape, out.InStrides, out.OutStrides = append(out.Shape, length), append(out.InStrides, in), append(out.OutStrides, to)
		}
	}
	if len(out.Shape) == 0 {
		out.Shape, out.InStrides, out.OutStrides = ir.Shape{1}, ir.Shape{1}, ir.Shape{1}
	}
	return out
}
