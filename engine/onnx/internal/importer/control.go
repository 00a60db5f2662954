package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// branch converts only the chosen branch of an If whose condition is constant. Otherwise both run.
func branch(n *node) {
	condition := n.reshape(n.in(0), nil)
	if condition.constant() {
		n.give(n.subgraph([]string{"else_branch", "then_branch"}[truth(!n.holds(condition, 0)).whole])...)
		return
	}
	yes, no := n.subgraph("then_branch"), n.subgraph("else_branch")
	if !slices.EqualFunc(yes, no, func(x, y *value) bool { return slices.Equal(x.shape, y.shape) }) {
		n.fail("its condition is not constant, and its branches give different shapes")
	}
	for i := range yes {
		n.give(n.choose(condition, yes[i], no[i], expr.Where))
	}
}

// loop writes out a Loop whose count and conditions are constant.
func loop(n *node) {
	turns, going := mostSteps, host(pb.Tensor_BOOL, nil, truth(true))
	if n.has(0) {
		turns = int(min(single(n, n.realsIn(0)), mostSteps))
	}
	if n.has(1) {
		going = n.in(1)
	}
	carries := n.inputs[min(2, len(n.inputs)):]
	var stacks [][]*value
	for turn := 0; turn < turns && !n.holds(going, 0); turn++ {
		if n.step(); !n.holds(going, 1) {
			n.fail("its condition depends on the inputs, but the number of turns must be constant")
		}
		results := n.subgraph("body", append([]*value{host(pb.Tensor_INT64, nil, number{whole: turn}), going}, carries...)...)
		if n.has(1) {
			going = results[0]
		}
		carries, results = results[1:1+len(carries)], results[1+len(carries):]
		if stacks == nil {
			stacks = make([][]*value, len(results))
		}
		for i, result := range results {
			stacks[i] = append(stacks[i], result)
		}
	}
	n.give(carries...)
	for _, parts := range stacks {
		n.give(n.stack(0, parts))
	}
}

func scan(n *node) {
	count := n.positive("num_scan_inputs")
	carried := len(n.inputs) - count
	setting := func(name string, i int) int {
		if list := n.ints(name); list != nil {
			if i >= len(list) {
				n.fail("its %s %v are too few", name, list)
			}
			return list[i]
		}
		return 0
	}
	var inputs []expr.Value
	for i := range n.inputs {
		x := n.x(i)
		if at := i - carried; at >= 0 {
			if x = x.MoveAxis(setting("scan_input_axes", at), 0); setting("scan_input_directions", at) != 0 {
				x = x.Flip(0)
			}
		}
		inputs = append(inputs, x)
	}
	var results []*value
	last, stacked := expr.Scan(func(carries, each []expr.Value) (_, _ []expr.Value) {
		var args []*value
		for i, x := range slices.Concat(carries, each) {
			args = append(args, n.wrap(x, n.in(i).typ))
		}
		results = n.subgraph("body", args...)
		var built []expr.Value
		for _, v := range results {
			built = append(built, n.build(v))
		}
		return built[:carried], built[carried:]
	}, inputs[:carried], inputs[carried], inputs[carried+1:]...)
	for i, v := range results {
		if i < carried {
			n.give(n.wrap(last[i], v.typ))
			continue
		}
		x := stacked[i-carried]
		if setting("scan_output_directions", i-carried) != 0 {
			x = x.Flip(0)
		}
		n.give(n.wrap(x.MoveAxis(0, setting("scan_output_axes", i-carried)), v.typ))
	}
}

// A sequence is a list on the host, so its length and the positions in it must be constant.

func (n *node) sequence() []*value {
	if !n.has(0) || n.inputs[0].sequence == nil {
		n.fail("its first input must be a sequence")
	}
	return n.inputs[0].sequence
}

func (n *node) giveSequence(parts ...*value) { n.give(&value{sequence: append([]*value{}, parts...)}) }

func sequenceConstruct(n *node) {
	for i := range n.inputs {
		n.in(i)
	}
	n.giveSequence(n.inputs...)
}

func sequenceAt(n *node) {
	parts, at := n.sequence(), single(n, n.intsIn(1))
	if at < -len(parts) || at >= len(parts) {
		n.fail("a sequence of %d tensors has none at %d", len(parts), at)
	}
	n.give(parts[(at+len(parts))%len(parts)])
}

func sequenceInsert(n *node) {
	parts := n.sequence()
	at := len(parts)
	if n.has(2) {
		if at = single(n, n.intsIn(2)); at < 0 {
			at += len(parts)
		}
	}
	n.giveSequence(slices.Concat(parts[:at:len(parts)], []*value{n.in(1)}, parts[at:])...)
}

func sequenceLength(n *node) { n.give(host(pb.Tensor_INT64, nil, number{whole: len(n.sequence())})) }

func splitToSequence(n *node) {
	v, axis := n.in(0), n.axisAttribute(0)
	if n.has(1) && n.in(1).rank() == 1 {
		n.giveSequence(n.cut(v, axis, n.lengthsIn(1))...)
		return
	}
	each, length := 1, n.fixed(v.shape[axis])
	if n.has(1) {
		each = single(n, n.intsIn(1))
	}
	if each < 1 || length/each > mostSteps {
		n.fail("it cannot cut %d elements into parts of %d", length, each)
	}
	lengths := slices.Repeat([]int{each}, length/each)
	if length%each > 0 {
		lengths = append(lengths, length%each)
	}
	parts := n.cut(v, axis, lengths)
	if !n.has(1) && n.int("keepdims", 1) == 0 {
		for i, part := range parts {
			parts[i] = n.pick(part, axis, 0)
		}
	}
	n.giveSequence(parts...)
}

func concatFromSequence(n *node) {
	parts, axis := n.sequence(), n.requiredInt("axis")
	if n.flag("new_axis") {
		n.give(n.stack(n.axis(axis, parts[0].rank()+1), parts))
	} else {
		n.give(n.concat(n.axis(axis, parts[0].rank()), parts))
	}
}
