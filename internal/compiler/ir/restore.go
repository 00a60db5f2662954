package ir

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Restore undoes [Func.Record]. It builds every node again, so it refuses what no builder could have made.
func (r *Record) Restore(dtype DType, constants [][]float64) (f *Func, err error) {
	defer func() {
		if cause := recover(); cause != nil { // a number that is out of range
			f, err = nil, fmt.Errorf("a node refers to something that is not there: %v", cause)
		}
	}()
	b := NewBuilder(dtype)
	var values []*Node
	at := func(numbers []int) (nodes []*Node) {
		for _, number := range numbers {
			nodes = append(nodes, values[number])
		}
		return nodes
	}
	for i, stored := range slices.Concat(r.Inputs, r.Nodes) {
		b.Label = stored.Label
		n, err := stored.node(dtype, constants)
		if n.In = at(stored.In); err == nil {
			err = n.checkOperands(i < len(r.Inputs))
		}
		if err != nil {
			return nil, fmt.Errorf("node %d: %w", i, err)
		}
		made := b.Like(&n, n.In...)
		if b.err != nil {
			return nil, b.err
		}
		if !made.Shape.Equal(n.Shape) {
			return nil, fmt.Errorf("node %d has shape %v, but its operands give %v", i, n.Shape, made.Shape)
		}
		values = append(values, made)
	}
	outputs := at(r.Outputs)
	if slices.ContainsFunc(outputs, func(n *Node) bool { return n.Op == Loop }) {
		return nil, errors.New("an output is a whole loop")
	}
	return b.Func(values[:len(r.Inputs)], outputs)
}

// checkOperands checks what the shape rules take for granted.
func (n *Node) checkOperands(input bool) error {
	for _, in := range n.In {
		if (in.Op == Loop) != (n.Op == Result) || n.Op == Result && !n.Shape.Equal(in.Scan().ResultShape(n.Index())) {
			return errors.New("a loop and its results do not agree")
		}
	}
	if input != (n.Op == Input) || n.Op == MatMul && len(n.In) != 2 || n.Op == Result && len(n.In) != 1 {
		return fmt.Errorf("op %v is out of place, or has %d operands", n.Op, len(n.In))
	}
	return nil
}

// node returns the node without its operands.
func (r *NodeRecord) node(dtype DType, constants [][]float64) (n Node, err error) {
	n.Label = r.Label
	for n.Op < OpCount && n.Op.String() != r.Op {
		n.Op++
	}
	for _, d := range r.Shape {
		n.Shape = append(n.Shape, d.dim())
	}
	kind := Kind(slices.Index([]string{Real.String(), Integer.String(), Boolean.String()}, r.Kind))
	if (n.Op == Input || n.Op == Stop) && kind > Boolean {
		return n, fmt.Errorf("there is no kind %q", r.Kind)
	}
	var within *Func
	if r.Function != nil {
		if within, err = r.Function.Restore(dtype, constants); err != nil {
			return n, err
		}
	}
	switch n.Op {
	case OpCount:
		err = fmt.Errorf("there is no op %q", r.Op)
	case Input:
		n.Attributes = Source{Kind: kind, Direction: r.Direction}
	case Stop:
		n.Attributes = kind
	case Fill, Threshold:
		var x float64
		x, err = strconv.ParseFloat(r.Number, 64)
		n.Attributes = numberOf(x)
	case Const:
		n.Attributes = elements{&constants[r.Index][0], len(constants[r.Index])}
	case Result:
		n.Attributes = position(r.Index)
	case Transpose:
		n.Attributes = permutationOf(r.Axes)
	case Slice, Pad, Concat:
		n.Attributes = Range{r.Axis, r.Start.dim(), r.Step}
	case MatMul:
		n.Attributes = Transposes{r.Transposed[0], r.Transposed[1]}
	case Conv, ConvImage, ConvFilter, ArgMax:
		n.Attributes, err = windowOf(r.Window)
	case Factor, Solve, Invert, Factored:
		n.Attributes, err = r.system(n.Op)
	case Loop:
		n.Attributes = Scan{within, r.Count.dim(), r.Carries, r.Sequences, r.Reverse}
	case Custom:
		n.Attributes = Rule{within, r.Tangents}
	}
	if n.Op == Random && r.Keyed {
		n.Attributes = keyed{}
	} else if n.Op == Select && r.Guarded {
		n.Attributes = guarded{}
	}
	return n, err
}

// windowOf accepts a window if some padding at the far edges gives its result.
func windowOf(pairs [][2]int) (Window, error) {
	w := Window{Image: pairs[0], Size: pairs[1], Stride: pairs[2], Pad: pairs[3], Dilation: pairs[4], Result: pairs[5]}
	var far [2]int
	for axis := range far {
		far[axis] = max(0, (w.Result[axis]-1)*w.Stride[axis]+(w.Size[axis]-1)*w.Dilation[axis]+1-w.Image[axis]-w.Pad[axis])
	}
	fitted, err := w.Fit(far)
	if err == nil && fitted != w {
		err = fmt.Errorf("a window over %v cannot give %v", w.Image, w.Result)
	}
	return w, err
}
