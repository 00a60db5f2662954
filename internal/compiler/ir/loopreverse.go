package ir

import "slices"

// vjpLoop runs the body's pullback over the steps in the opposite order. Each
// step is computed again from its stored carries and residuals, so memory holds only those.
// The loop carries the carries' cotangents and the sums for the fixed operands.
// A cotangent's mask, if a Where has given it one, travels in the same way beside it.
func (b *Builder) vjpLoop(s *Scan, operands []*Node, wrt []bool, history []*Node, shares []cotangent) []cotangent {
	active, _ := s.closure(wrt)
	bars, masks := parts(shares)
	active = s.feeding(active, present(bars))
	guarded := slices.Contains(present(masks), true) || s.Body.guards()
	step := reverseStep{s: s, active: active, given: present(bars), masked: present(masks)}
	for i := range s.Carries {
		step.given[i], step.masked[i] = active[i], active[i] && (masks[i] != nil || guarded && bars[i] == nil)
	}
	for step.build(b.dtype) {
	}
	if err := step.Err(); err != nil {
		b.Fail(err)
		return make([]cotangent, len(operands))
	}

	n, inner := s.Carries, step.Builder
	carries, steps, fixed := sections(s, step.in)
	nextCarries, stacks, terms := sections(s, step.results)
	carried, stacked := step.shares[:n], step.shares[n:]
	for i := range n {
		if active[i] {
			shares[i].bar, shares[i].used = b.OrZero(bars[i], operands[i].Shape), shares[i].mask(b, operands[i].Shape)
		}
	}
	nextSums := flatten(terms, terms)
	var sums []*Node
	if s.Count != 1 { // a single step's terms are stacked
		sums = inner.InputsLike(nextSums, "sum ")
	}
	for i, sum := range sums {
		nextSums[i] = inner.Add(sum, nextSums[i])
	}
	carriedIn, stackedIn := flatten(carried, carried), flatten(stacked, stacked)
	_, sequences, constants := sections(s, operands)
	reversed := Scan{Count: s.Count, Carries: len(carriedIn) + len(sums), Sequences: len(history) + len(steps) + len(stackedIn), Reverse: !s.Reverse}
	all := b.runBody(reversed, inner,
		slices.Concat(carriedIn, sums, carries, step.residuals, steps, stackedIn, fixed),
		slices.Concat(flatten(nextCarries, carried), nextSums, flatten(stacks, stacks)),
		slices.Concat(flatten(shares[:n], carried), b.Materialize(make([]*Node, len(sums)), sums), history, sequences, flatten(shares[n:], stacked), constants))

	// take fills the places that like has, from the front of all.
	take := func(like []cotangent, operands []*Node) []cotangent {
		taken := make([]cotangent, len(like))
		for i, c := range like {
			if c.bar != nil {
				taken[i].bar, all = b.Reshape(all[0], operands[i].Shape), all[1:]
			}
			if c.used != nil {
				taken[i].used, all = b.Reshape(all[0], operands[i].Shape), all[1:]
			}
		}
		return taken
	}
	first, totals := take(carried, operands), take(terms, constants)
	return slices.Concat(first, take(stacks, sequences), totals)
}

// flatten lists the bar and then the mask of each share, where like has them.
func flatten(shares, like []cotangent) (nodes []*Node) {
	for i, c := range like {
		if c.bar != nil {
			nodes = append(nodes, shares[i].bar)
		}
		if c.used != nil {
			nodes = append(nodes, shares[i].used)
		}
	}
	return nodes
}

// reverseStep is the pullback of a loop's body.
type reverseStep struct {
	*Builder
	s             *Scan
	active        []bool // for each input of the body
	given, masked []bool // for each output: whether it has a bar, and a mask

	in, residuals   []*Node
	shares, results []cotangent // of the outputs, which are inputs here; and of the active inputs
}

// build reports whether it found that more carries need a mask, and so must be called again.
func (r *reverseStep) build(dtype DType) (grown bool) {
	body := r.s.Body
	r.Builder, r.shares = NewBuilder(dtype), make([]cotangent, len(body.outputs))
	r.in = r.InputsLike(body.inputs, "")
	for i := range r.shares {
		if r.given[i] {
			r.shares[i].bar = r.InputsLike(body.outputs[i:i+1], "bar ")[0]
		}
		if r.masked[i] {
			r.shares[i].used = r.Input("used", body.outputs[i].Shape)
		}
	}
	stored := map[*Node]*Node{}
	r.residuals = nil
	for _, n := range r.s.residuals() {
		stored[n] = r.Input(n.Label, n.Shape)
		r.residuals = append(r.residuals, stored[n])
	}
	r.results = r.newTape(body, r.in, r.active, stored).reverse(r.shares)
	for i, c := range r.results {
		result, masked := cotangent{}, c.bar != nil && c.used != nil
		if i < r.s.Carries {
			grown, masked = grown || masked && !r.masked[i], masked || r.masked[i]
			r.masked[i] = masked
		}
		if r.active[i] {
			result.bar = r.OrZero(c.bar, r.in[i].Shape)
		}
		if masked {
			result.used = c.mask(r.Builder, r.in[i].Shape)
		}
		r.results[i] = result
	}
	return grown && r.Err() == nil
}
