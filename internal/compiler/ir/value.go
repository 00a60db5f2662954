package ir

import (
	"fmt"
	"slices"
)

// Evaluate returns the elements of n, unrounded, from those of its operands. Its
// shapes must be fixed. A loop is evaluated by [Node.EvaluateLoop].
func (n *Node) Evaluate(in [][]float64) ([]float64, error) {
	rule := table[n.Op].value
	if rule == nil {
		return nil, fmt.Errorf("op %v has no value of its own", n.Op)
	}
	out := make([]float64, n.Shape.Size())
	return out, rule(n, in, out)
}

// Evaluator returns the outputs of a function of fixed shapes.
type Evaluator func(f *Func, args [][]float64) ([][]float64, error)

// EvaluateLoop returns the results of the loop n, whose steps run evaluates.
func (n *Node) EvaluateLoop(in [][]float64, run Evaluator) ([][]float64, error) {
	return table[n.Op].loop.value(n.Scan(), in, run)
}

// each visits the elements of a shape in order. visit may change its index.
func each(shape Shape, visit func(i int, index []int)) {
	index := make([]int, len(shape))
	for i := range int(shape.Size()) {
		rest := i
		for axis, length := range slices.Backward(shape) {
			index[axis], rest = rest%int(length), rest/int(length)
		}
		visit(i, index)
	}
}

// offset locates an index, ignoring the axes of length 1.
func offset(shape Shape, index []int) int {
	at := 0
	for axis, length := range shape {
		if length > 1 {
			at = at*int(length) + index[axis]
		}
	}
	return at
}
