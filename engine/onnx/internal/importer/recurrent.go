package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// The inputs of RNN, GRU and LSTM.
const (
	inputWeights = iota + 1
	stateWeights
	biases
	sequenceLengths
	firstState
	_
	peepholes
)

// cell is one direction of a recurrent layer.
type cell struct {
	*node
	direction   int
	r, bias     expr.Value // of the state
	activations []string
}

// recurrence is a kind of cell. Its step takes the input's share of the gates.
type recurrence struct {
	gates, states int
	activations   []string
	step          func(c cell, x expr.Value, states []expr.Value) []expr.Value
}

var activations = map[string]func(expr.Value) expr.Value{
	"Sigmoid": expr.Value.Sigmoid, "Tanh": expr.Value.Tanh, "Relu": expr.Value.ReLU, "Softsign": softsign, "Softplus": expr.Value.Softplus,
}

// activate applies the cell's activation with a given number, to a gate that it clips first.
func (c cell) activate(which int, x expr.Value) expr.Value {
	if c.attributes["clip"] != nil {
		x = x.Clamp(-c.float("clip", 0), c.float("clip", 0))
	}
	return activations[c.activations[which]](x)
}

func (c cell) fromState(h expr.Value) expr.Value { return h.MatMul(c.r.T()).Add(c.bias) }

var rnn = recurrence{1, 1, []string{"Tanh"}, func(c cell, x expr.Value, states []expr.Value) []expr.Value {
	return []expr.Value{c.activate(0, x.Add(c.fromState(states[0])))}
}}

var gru = recurrence{3, 1, []string{"Sigmoid", "Tanh"}, func(c cell, x expr.Value, states []expr.Value) []expr.Value {
	h := states[0]
	given, own := x.Split(1, 3), c.fromState(h).Split(1, 3)
	update, reset := c.activate(0, given[0].Add(own[0])), c.activate(0, given[1].Add(own[1]))
	recalled := reset.Mul(own[2])
	if !c.flag("linear_before_reset") {
		recalled = reset.Mul(h).MatMul(c.r.Split(0, 3)[2].T()).Add(c.bias.Split(0, 3)[2])
	}
	candidate := c.activate(1, given[2].Add(recalled))
	return []expr.Value{candidate.Add(update.Mul(h.Sub(candidate)))}
}}

var lstm = recurrence{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, func(c cell, x expr.Value, states []expr.Value) []expr.Value {
	const input, output, forget, candidate = 0, 1, 2, 3
	gates := x.Add(c.fromState(states[0])).Split(1, 4)
	gate := func(which int, memory expr.Value) expr.Value {
		if c.has(peepholes) {
			return c.activate(0, gates[which].Add(memory.Mul(c.x(peepholes).At(0, c.direction).Split(0, 3)[which])))
		}
		return c.activate(0, gates[which])
	}
	memory := gate(forget, states[1]).Mul(states[1]).Add(gate(input, states[1]).Mul(c.activate(1, gates[candidate])))
	return []expr.Value{gate(output, memory).Mul(activations[c.activations[2]](memory)), memory}
}}

func (r recurrence) convert(n *node) {
	reversed := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[n.text("direction", "forward")]
	names := slices.Repeat(r.activations, len(reversed))
	if a := n.attribute("activations", pb.Attribute_STRINGS); a != nil {
		for i := range names {
			names[i] = string(a.Strings[i])
		}
	}
	x, weights := n.ranked(0, 3, 3), n.ranked(stateWeights, 3, 3)
	hidden, batchFirst := weights.Len(2), n.flag("layout")
	if n.int("hidden_size", hidden) != hidden || weights.Len(0) != len(reversed) || weights.Len(1) != r.gates*hidden {
		n.fail("its weights, %v, do not fit its hidden_size and direction", weights)
	}
	if batchFirst {
		x = x.Transpose(0, 1)
	}
	results := make([][]expr.Value, 1+r.states) // the outputs and each last state, by direction
	for direction, backward := range reversed {
		c := cell{node: n, direction: direction, r: weights.At(0, direction), activations: names[direction*len(r.activations):]}
		for i, result := range r.unroll(c, x, backward) {
			results[i] = append(results[i], result)
		}
	}
	for _, each := range results {
		joined := expr.Stack(-3, each[0], each[1:]...)
		if batchFirst {
			joined = joined.MoveAxis(-2, 0)
		}
		n.result(joined)
	}
}

// unroll returns the outputs of all steps, and then the last states.
func (r recurrence) unroll(c cell, x expr.Value, backward bool) []expr.Value {
	steps, rows, hidden := x.Len(0), x.Len(1), c.r.Len(1)
	x, c.bias = x.MatMul(c.ranked(inputWeights, 3, 3).At(0, c.direction).T()), c.Zeros(r.gates*hidden)
	if c.has(biases) {
		both := c.ranked(biases, 2, 2).At(0, c.direction).Split(0, 2)
		x, c.bias = x.Add(both[0]), both[1]
	}
	states := slices.Repeat([]expr.Value{c.Zeros(rows, hidden)}, r.states)
	for i := range states {
		if c.has(firstState + i) {
			states[i] = c.ranked(firstState+i, 3, 3).At(c.int("layout", 0), c.direction).Broadcast(rows, hidden)
		}
	}
	var live []expr.Value
	if c.has(sequenceLengths) {
		live = append(live, along(c.Arange(steps), 0, 3).Less(along(c.indices(sequenceLengths), 1, 3)))
	}
	ordered := func(x expr.Value) expr.Value {
		if backward {
			return x.Flip(0)
		}
		return x
	}
	for i, mask := range live {
		live[i] = ordered(mask)
	}
	last, outputs := expr.Scan(func(states, each []expr.Value) (_, _ []expr.Value) {
		next := r.step(c, each[0], states)
		output := next[0]
		for _, mask := range each[1:] {
			output = expr.Select(mask, output, 0.0)
			for i := range next {
				next[i] = expr.Select(mask, next[i], states[i])
			}
		}
		return next, []expr.Value{output}
	}, states, ordered(x), live...)
	return append([]expr.Value{ordered(outputs[0])}, last[:r.states]...)
}
