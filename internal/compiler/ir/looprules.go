package ir

import "slices"

// loopRules are the rules of an op with several results, which Result nodes read.
type loopRules struct {
	value   func(s *Scan, operands [][]float64, run Evaluator) ([][]float64, error)
	forward func(b *Builder, s *Scan, operands, dots []*Node) (results, slopes []*Node)
	record  func(b *Builder, s *Scan, operands []*Node) taped // the forward pass of reverse mode
	reverse func(b *Builder, s *Scan, operands []*Node, wrt []bool, history []*Node, shares []cotangent) []cotangent
	batch   func(m mapper, s *Scan, operands []*Node, batched []bool) ([]*Node, []bool)
}

func loopShape(b *Builder, n *Node, in []*Node) *Node { return b.loop(n.Scan(), in) }

func resultShape(b *Builder, n *Node, in []*Node) *Node {
	return b.add(Node{Op: Result, In: in, Attributes: n.Attributes, Shape: n.Shape})
}

func loopValue(s *Scan, operands [][]float64, run Evaluator) ([][]float64, error) {
	args, results := slices.Clone(operands), make([][]float64, len(s.Body.outputs))
	for i := s.Carries; i < len(results); i++ {
		results[i] = make([]float64, s.ResultShape(i).Size())
	}
	count := int(s.Count)
	for t := range count {
		if s.Reverse {
			t = count - 1 - t
		}
		for i := s.Carries; s.IsSequence(i); i++ {
			size := len(operands[i]) / count
			args[i] = operands[i][t*size:][:size]
		}
		out, err := run(s.Body, args)
		if err != nil {
			return nil, err
		}
		copy(args, out[:s.Carries])
		for i := s.Carries; i < len(out); i++ {
			copy(results[i][t*len(out[i]):], out[i])
		}
	}
	copy(results, args[:s.Carries])
	return results, nil
}

// jvpLoop runs the body's JVP as one loop, with a tangent beside each value.
func (b *Builder) jvpLoop(s *Scan, operands, dots []*Node) (results, slopes []*Node) {
	active, activeOut := s.closure(present(dots))
	if !slices.Contains(active, true) {
		return b.Loop(s, operands...), make([]*Node, len(activeOut))
	}
	// weave places the tangents of each section after that section's values.
	weave := func(values, tangents []*Node) []*Node {
		c, q, f := sections(s, values)
		dc, dq, df := sections(s, tangents)
		ac, aq, af := sections(s, active)
		return slices.Concat(c, Pick(dc, ac), q, Pick(dq, aq), f, Pick(df, af))
	}
	inner := NewBuilder(b.dtype)
	in := inner.InputsLike(s.Body.inputs, "")
	dIn := Spread(inner.InputsLike(Pick(in, active), "d"), active)
	out, dOut := inner.JVP(s.Body, in, dIn)
	dOut = Pick(inner.Materialize(dOut, out), activeOut)

	activeCarries, activeSequences, _ := sections(s, active)
	n, dn := s.Carries, countTrue(activeCarries)
	woven := Scan{Count: s.Count, Carries: n + dn, Sequences: s.Sequences + countTrue(activeSequences), Reverse: s.Reverse}
	all := b.runBody(woven, inner, weave(in, dIn), slices.Concat(out[:n], dOut[:dn], out[n:], dOut[dn:]),
		weave(operands, b.Materialize(dots, operands)))
	stacks := len(out) + dn
	return slices.Concat(all[:n], all[n+dn:stacks]), Spread(slices.Concat(all[n:n+dn], all[stacks:]), activeOut)
}

// tapeLoop runs a loop and also stacks the carries that enter each step, and its residuals.
func (b *Builder) tapeLoop(s *Scan, operands []*Node) taped {
	inner := NewBuilder(b.dtype)
	in := inner.InputsLike(s.Body.inputs, "")
	body, results := *s.Body, len(s.Body.outputs)
	body.outputs = slices.Concat(body.outputs, body.inputs[:s.Carries], s.residuals())
	all := b.runBody(*s, inner, in, inner.Call(&body, in...), operands)
	return taped{results: all[:results], history: all[results:]}
}

// loop runs the batched body, with the step axis outside the batch axis.
func (m mapper) loop(s *Scan, operands []*Node, batched []bool) ([]*Node, []bool) {
	marks, outMarks := s.closure(batched)
	if !slices.Contains(marks, true) {
		return m.Loop(s, operands...), outMarks
	}
	inner := NewBuilder(m.dtype)
	in, operands := make([]*Node, len(operands)), slices.Clone(operands)
	for i, original := range s.Body.inputs {
		shape := original.Shape
		if marks[i] {
			shape = m.batchOf(shape)
			operands[i] = m.widen(operands[i:i+1], batched[i:i+1])[0]
		}
		if marks[i] && s.IsSequence(i) && !m.last {
			operands[i] = m.Transpose(operands[i], swapped(len(shape)+1, 0)...)
		}
		in[i] = inner.Input(original.Label, shape)
	}
	out := mapper{inner, m.length, m.last}.call(s.Body, in, marks)
	for i, mark := range outMarks {
		if !mark { // it depends on no batched input, so any stand-ins for those will do
			out[i] = inner.Call(s.Body, inner.Materialize(Spread(Pick(in, negated(marks)), negated(marks)), s.Body.inputs)...)[i]
		}
	}
	results := m.runBody(*s, inner, in, out, operands)
	for i := s.Carries; i < len(results) && m.err == nil; i++ {
		if outMarks[i] && !m.last {
			results[i] = m.Transpose(results[i], swapped(len(results[i].Shape), 0)...)
		}
	}
	return results, outMarks
}

func negated(marks []bool) []bool {
	out := make([]bool, len(marks))
	for i, mark := range marks {
		out[i] = !mark
	}
	return out
}
