// Package interp runs a function of fixed shapes one node at a time, by the value
// rules of the op table. It shares nothing with the compiler, so each can check the other.
package interp

import (
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Watcher sees each node's operands and result, and may stop the run with an error.
type Watcher func(n *ir.Node, in [][]float64, out []float64) error

// Run returns the outputs of f, which may share memory with args. watch may be nil.
func Run(f *ir.Func, args [][]float64, watch Watcher) ([][]float64, error) {
	var elements float64 // every value is kept
	for _, n := range f.Nodes() {
		elements += float64(n.Shape.Size())
	}
	if err := hostmem.Reserve(hostmem.Bytes(8 * elements)); err != nil {
		return nil, err
	}
	values, loops := ir.Bind(f, args), map[*ir.Node][][]float64{}
	step := func(body *ir.Func, args [][]float64) ([][]float64, error) { return Run(body, args, watch) }
	for _, n := range f.Nodes() {
		var err error
		switch in := values.Of(n.In); n.Op {
		case ir.Loop:
			loops[n], err = n.EvaluateLoop(in, step)
		case ir.Result:
			values[n.ID] = loops[n.In[0]][n.Index()]
		default:
			values[n.ID], err = node(n, f.DType(), in, watch)
		}
		if err != nil {
			return nil, err
		}
	}
	return values.Of(f.Outputs()), nil
}

func node(n *ir.Node, dtype ir.DType, in [][]float64, watch Watcher) ([]float64, error) {
	out, err := n.Evaluate(in)
	if err != nil {
		return nil, err
	}
	for i, x := range out {
		out[i] = dtype.Round(x)
	}
	if watch != nil {
		err = watch(n, in, out)
	}
	return out, err
}
