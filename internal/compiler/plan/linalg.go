package plan

import (
	"fmt"

	"github.com/violin/violin/internal/compiler/ir"
)

// Linalg computes ir.Factor, ir.Solve or ir.Invert for a stack of Batch matrices of order N.
// It writes all of Out, which shares no buffer with an operand. A matrix that it cannot take
// ends the run with ir.MatrixError, before any later step has started.
type Linalg struct {
	Op ir.Op
	ir.System
	// In holds the matrices, for ir.Factor, and else their factors. A solve has Cols right-hand sides in Right.
	In, Right, Out int
	Batch, Cols    ir.Dim
	N              int
	Node           string // for errors
}

func (l *Linalg) each(visit func(*int, use)) {
	if l.Op == ir.Solve {
		visit(&l.Right, reads)
	}
	readsThenWrites(visit, &l.In, &l.Out)
}

func (l *Linalg) String() string {
	return fmt.Sprintf("%v of %v %v matrices of order %d, to %v columns", l.Op, l.Batch, l.Structure, l.N, l.Cols)
}

// operations is the leading term of the usual count.
func (l *Linalg) operations(rows int) int64 {
	thirds := int64(2) // of N x N x Cols, for an inverse or an LU
	switch {
	case l.Op == ir.Solve && l.Structure.Triangular():
		thirds = 3
	case l.Op == ir.Solve:
		thirds = 6
	case l.Structure == ir.Symmetric:
		thirds = 27
	case l.Op == ir.Factor && l.Structure == ir.Positive:
		thirds = 1
	}
	return thirds * int64(l.Batch.At(rows)) * int64(l.N) * int64(l.N) * int64(l.Cols.At(rows)) / 3
}

// Alone returns the plan of this step alone, and the buffer of p that each of its arguments stands for.
func (l *Linalg) Alone(p *Plan) (alone *Plan, arguments []int) {
	step := *l
	alone = &Plan{DType: p.DType, Outputs: 1, Steps: []Step{&step}}
	step.each(func(buffer *int, _ use) {
		alone.Buffers, arguments = append(alone.Buffers, Buffer{Size: p.Buffers[*buffer].Size}), append(arguments, *buffer)
		*buffer = len(arguments) - 1
	})
	alone.Inputs = len(arguments) - 1
	return alone, arguments
}

func (e *emitter) linalg(n *ir.Node) *Linalg {
	matrices, last := n.In[len(n.In)-1], len(n.Shape)-1
	l := &Linalg{
		Op: n.Op, System: n.System(), In: e.bufferOf(matrices), Out: e.bufferOf(n), Node: n.Label,
		Batch: n.Shape[:last-1].Size(), N: int(matrices.Shape[last]), Cols: n.Shape[last],
	}
	if n.Op == ir.Solve {
		l.Right = e.bufferOf(n.In[0])
	}
	return l
}
