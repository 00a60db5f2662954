package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// packedBytes is the size from which the CPU packs a right factor that is not transposed.
const packedBytes = 32 << 10

// flipsIn returns the test of whether a product in a loop would read its invariant right factor faster if
// that were transposed. The CPU reads a small one in place as it is, and a large one if it is transposed.
func (t Target) flipsIn(dtype ir.DType) func(*ir.Node) bool {
	return func(n *ir.Node) bool {
		size := n.In[1].Shape.Size()
		if !t.Strided || !size.Fixed() || n.Transposes().A || slices.Contains(n.Shape, 1) || slices.Contains(n.In[1].Shape, 1) {
			return false
		}
		if int(size)*dtype.Size() <= packedBytes {
			return n.Transposes().B && n.Shape[1] >= leastRun
		}
		return !n.Transposes().B
	}
}

// loop first copies the starting carries to where the body updates them.
func (e *emitter) loop(n *ir.Node) (*Loop, error) {
	s := n.Scan()
	target := e.Target
	target.looped = target.looped || s.Count > 1
	body, err := target.Build(s.Body, s.Carries)
	if err != nil {
		return nil, err
	}
	results := make([]int, len(s.Body.Outputs()))
	for _, r := range e.readers[n.ID] {
		results[r.node.Index()] = e.bufferOf(r.node) + 1
	}
	for i := range results {
		if results[i]--; results[i] < 0 {
			results[i] = e.newBuffer(Buffer{Size: s.ResultShape(i).Size()})
		}
	}
	loop := &Loop{Body: body, Count: int(s.Count), Reverse: s.Reverse}
	for i, in := range n.In {
		argument := LoopArgument{Buffer: e.bufferOf(in), Moves: s.IsSequence(i)}
		if i < s.Carries {
			e.steps = append(e.steps, e.plainCopy(results[i], argument.Buffer))
			argument = LoopArgument{Buffer: results[i], written: true}
		}
		loop.Arguments = append(loop.Arguments, argument)
	}
	for _, stack := range results[s.Carries:] {
		loop.Arguments = append(loop.Arguments, LoopArgument{Buffer: stack, Moves: true, written: true})
	}
	return loop, nil
}

// splice takes the steps of a loop that runs once as the plan's own. Its work buffers
// then serve other steps too, which is how a checkpoint saves memory.
func (e *emitter) splice(loop *Loop) {
	places := make([]int, len(loop.Body.Buffers))
	for i, b := range loop.Body.Buffers {
		if i < len(loop.Arguments) {
			places[i] = loop.Arguments[i].Buffer
		} else {
			places[i] = e.newBuffer(b)
		}
	}
	for _, step := range loop.Body.Steps {
		step.each(func(buffer *int, _ use) { *buffer = places[*buffer] })
		e.labels[step] = loop.Body.Labels[step]
	}
	e.steps = append(e.steps, loop.Body.Steps...)
}
