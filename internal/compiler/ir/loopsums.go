package ir

import (
	"math"
	"slices"
)

// longLoop is the most float32 additions that a carry takes as they come.
const longLoop = 256

// CompensatedLoop is Loop for a back end. In a long float32 loop, a carry that is only added
// to gets a second one, with what rounding has taken from it (Kahan, 1965).
func (b *Builder) CompensatedLoop(s *Scan, operands ...*Node) []*Node {
	if b.dtype != Float32 || s.Count.Fixed() && s.Count <= longLoop {
		return b.Loop(s, operands...)
	}
	n, uses, terms := s.Carries, s.Body.Uses(), *s.Body // that gives each sum's term in its place
	terms.outputs = slices.Clone(terms.outputs)
	for _, stacked := range terms.outputs[n:] { // reverse mode stacks every carry
		uses[stacked.ID]--
	}
	isSum := make([]bool, n)
	for i, carry := range terms.inputs[:n] {
		if next := terms.outputs[i]; next.Op == Add && uses[carry.ID] == 1 && slices.Contains(next.In, carry) {
			isSum[i], terms.outputs[i] = true, next.In[1-slices.Index(next.In, carry)]
		}
	}
	if !slices.Contains(isSum, true) {
		return b.Loop(s, operands...)
	}
	inner := NewBuilder(b.dtype)
	in := inner.InputsLike(terms.inputs, "")
	out, lost := inner.Call(&terms, in...), inner.InputsLike(Pick(in[:n], isSum), "lost ")
	var nextLost []*Node
	for j, i := range Pick(Axes(n), isSum) {
		term := inner.Add(out[i], lost[j])
		out[i] = inner.Add(in[i], term)
		finite := inner.Apply(Less, inner.Apply(Abs, out[i]), inner.Scalar(math.Inf(1)))
		nextLost = append(nextLost, inner.Apply(Select, finite, inner.Sub(term, inner.Sub(out[i], in[i])), inner.Scalar(0)))
	}
	wider := *s
	wider.Carries += len(lost)
	all := b.runBody(wider, inner, slices.Concat(in[:n], lost, in[n:]), slices.Concat(out[:n], nextLost, out[n:]),
		slices.Concat(operands[:n], b.Materialize(make([]*Node, len(lost)), lost), operands[n:]))
	return slices.Delete(all, n, wider.Carries)
}
