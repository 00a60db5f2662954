package nn

import (
	"fmt"

	"github.com/violin/violin/engine/expr"
)

// State is that of a recurrent layer. Each part is (layers * directions, rows, hidden), and only an LSTM has a Cell.
type State struct{ Hidden, Cell expr.Value }

// cell describes one kind of recurrent layer.
type cell struct {
	name           string
	gates, carries int
	// step gives the next hidden state, and any other, from the gates' terms for the input and for the state.
	step func(fromInput, fromState expr.Value, state []expr.Value) []expr.Value
}

// LSTM runs over x (rows, positions, features), and returns the last layer's hidden state at each position,
// and the final state. Its parameters are weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0 and so on.
// It takes Layers, Bidirectional, Initial, Lengths, DropoutRate and NoBias.
func LSTM(s Scope, x expr.Value, hidden int, opts ...Option) (expr.Value, State) {
	return cell{"LSTM", 4, 2, func(fromInput, fromState expr.Value, state []expr.Value) []expr.Value {
		gates := fromInput.Add(fromState).Split(-1, 4)
		input, forget, candidate, output := gates[0].Sigmoid(), gates[1].Sigmoid(), gates[2].Tanh(), gates[3].Sigmoid()
		memory := forget.Mul(state[1]).Add(input.Mul(candidate))
		return []expr.Value{output.Mul(memory.Tanh()), memory}
	}}.run(s, x, hidden, opts)
}

// GRU is as LSTM, with gated recurrent units.
func GRU(s Scope, x expr.Value, hidden int, opts ...Option) (expr.Value, State) {
	return cell{"GRU", 3, 1, func(fromInput, fromState expr.Value, state []expr.Value) []expr.Value {
		x, h := fromInput.Split(-1, 3), fromState.Split(-1, 3)
		reset, update := x[0].Add(h[0]).Sigmoid(), x[1].Add(h[1]).Sigmoid()
		candidate := x[2].Add(reset.Mul(h[2])).Tanh()
		return []expr.Value{candidate.Add(update.Mul(state[0].Sub(candidate)))}
	}}.run(s, x, hidden, opts)
}

func (c cell) run(s Scope, x expr.Value, hidden int, opts []Option) (expr.Value, State) {
	defer s.enter()()
	o := configure(s.g, c.name, opts, "Layers", "Bidirectional", "Initial", "Lengths", "DropoutRate", "NoBias")
	if x.Rank() != 3 {
		x = failf(s.g, "%s takes (rows, positions, features), not %v", c.name, x)
	}
	suffixes := []string{""}
	if o.bidirectional {
		suffixes = append(suffixes, "_reverse")
	}
	shape, initial := []int{o.layers * len(suffixes), x.Len(0), hidden}, [2]expr.Value{s.g.Zeros(), s.g.Zeros()}
	if o.initial != nil {
		initial = [2]expr.Value{o.initial.Hidden, o.initial.Cell}
	}
	live := s.g.Full(true, x.Len(1))
	if x = x.Transpose(0, 1); o.lengths != nil {
		live = s.g.Arange(x.Len(0)).Reshape(-1, 1, 1).Less(o.lengths.Unsqueeze(1))
		x = expr.Select(live, x, 0)
	}
	var final [2][]expr.Value
	for layer := 0; layer < o.layers && s.g.Err() == nil; layer++ {
		if layer > 0 {
			x = Dropout(s, x, o.dropout)
		}
		var outputs []expr.Value
		for _, suffix := range suffixes {
			state, ordered := make([]expr.Value, c.carries), expr.Value.Float
			for i := range state {
				state[i] = initial[i].Broadcast(shape...).At(0, len(final[0]))
			}
			steps := live
			if suffix != "" {
				ordered, steps = func(x expr.Value) expr.Value { return x.Flip(0) }, live.Flip(0)
			}
			state, y := c.sweep(s, o, fmt.Sprint("_l", layer, suffix), ordered(x), steps, state)
			for i := range c.carries {
				final[i] = append(final[i], state[i])
			}
			outputs = append(outputs, ordered(y))
		}
		x = expr.Concat(-1, outputs[0], outputs[1:]...)
	}
	var last [2]expr.Value
	for i, parts := range final {
		if len(parts) > 0 {
			last[i] = expr.Stack(0, parts[0], parts[1:]...)
		}
	}
	return x.Transpose(0, 1), State{last[0], last[1]}
}

// sweep runs one layer one way, along the first axis of x. The input's products are one, before the loop.
func (c cell) sweep(s Scope, o options, suffix string, x, live expr.Value, state []expr.Value) (last []expr.Value, outputs expr.Value) {
	hidden := state[0].Len(-1)
	param := func(name string, shape ...int) expr.Value {
		return s.Param(name+suffix, fanIn(hidden), append([]int{c.gates * hidden}, shape...)...)
	}
	fromInputs, recurrent, bias := x.MatMul(param("weight_ih", x.Len(-1)).T()), param("weight_hh", hidden), s.g.Zeros()
	if !o.noBias {
		fromInputs, bias = fromInputs.Add(param("bias_ih")), param("bias_hh")
	}
	last, stacked := expr.Scan(func(state, step []expr.Value) (next, outputs []expr.Value) {
		next = c.step(step[0], state[0].MatMul(recurrent.T()).Add(bias), state)
		if o.lengths == nil {
			return next, next[:1]
		}
		outputs = []expr.Value{expr.Select(step[1], next[0], 0)}
		for i := range next {
			next[i] = expr.Select(step[1], next[i], state[i])
		}
		return next, outputs
	}, state, fromInputs, live)
	return last, stacked[0]
}
