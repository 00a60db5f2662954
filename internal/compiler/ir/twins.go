package ir

import "slices"

// withoutTwins returns f with one operand and one result of a loop for each set that must be
// equal. The JVP of a loop has a tangent for each carry, so k of them along one direction
// have 2^k carries, of which k+1 differ. Loops that have results in common become one.
func (b *Builder) withoutTwins(f *Func) *Func {
	if !f.mayHaveTwins() {
		return f
	}
	m := twinMerger{Builder: NewBuilder(f.dtype)}
	inputs := m.InputsLike(f.inputs, "")
	merged, err := m.Func(inputs, m.call(f, inputs))
	if err != nil {
		b.Fail(err)
	}
	if err != nil || !m.changed {
		return f
	}
	return merged
}

func (f *Func) mayHaveTwins() bool {
	return slices.ContainsFunc(siblings(f.nodes), func(loops []*Node) bool {
		return shareOperands(loops) || slices.ContainsFunc(loops, func(n *Node) bool {
			s := n.Scan()
			return !distinct(s.twins(n.In)) || !distinct(firstEqual(s.Body.outputs[s.Carries:])) || s.Body.mayHaveTwins()
		})
	})
}

// firstEqual gives each item the index of the first that equals it.
func firstEqual[T comparable](items []T) []int {
	first, seen := make([]int, len(items)), map[T]int{}
	for i, item := range items {
		if _, known := seen[item]; !known {
			seen[item] = i
		}
		first[i] = seen[item]
	}
	return first
}

// leaders marks the items that are the first of their kind.
func leaders(first []int) []bool {
	marked := make([]bool, len(first))
	for i, at := range first {
		marked[i] = at == i
	}
	return marked
}

func distinct(first []int) bool { return !slices.Contains(leaders(first), false) }

// twins is firstEqual for a loop's operands, within each of their three sections.
func (s *Scan) twins(operands []*Node) (first []int) {
	carries, sequences, fixed := sections(s, operands)
	for _, section := range [][]*Node{carries, sequences, fixed} {
		start := len(first)
		for _, at := range firstEqual(section) {
			first = append(first, start+at)
		}
	}
	return first
}

// twinMerger inlines functions without their loops' twins.
type twinMerger struct {
	*Builder
	changed bool
}

func (m *twinMerger) call(f *Func, args []*Node) []*Node {
	values, loops := Bind(f, args), map[*Node][]*Node{}
	for _, stage := range f.stages() {
		m.Walk(stage, func(n *Node) {
			switch {
			case n.Op == Loop:
			case n.Op == Result && n.In[0].Op == Loop:
				values[n.ID] = loops[n.In[0]][n.Index()]
			default:
				values[n.ID] = m.Like(n, values.Of(n.In)...)
			}
		})
		for _, kin := range siblings(stage) {
			m.Walk(kin[:1], func(*Node) {
				for _, set := range m.overlapping(kin, values) {
					m.Walk(set[:1], func(*Node) { // under its label
						for i, results := range m.together(set, values) {
							loops[set[i]] = results
						}
					})
				}
			})
		}
	}
	return m.checked(values.Of(f.outputs))
}

// scan supposes that carries which start equal stay so, and parts those that a step updates
// differently, until none are left. The rest are equal by induction.
func (m *twinMerger) scan(s Scan, operands []*Node) []*Node {
	type history struct {
		twin int
		next *Node
	}
	first := s.twins(operands)
	for {
		inner := twinMerger{Builder: NewBuilder(m.dtype)}
		in := inner.InputsLike(s.Body.inputs, "")
		for i, at := range first {
			in[i] = in[at]
		}
		out := inner.call(s.Body, in)
		histories := make([]history, s.Carries)
		for i := range histories {
			histories[i] = history{first[i], out[i]}
		}
		if parted := firstEqual(histories); !slices.Equal(parted, first[:s.Carries]) {
			copy(first, parted)
			continue
		}
		source := slices.Clone(first[:s.Carries]) // of each result
		for _, at := range firstEqual(out[s.Carries:]) {
			source = append(source, s.Carries+at)
		}
		if distinct(first) && distinct(source) && !inner.changed && inner.err == nil {
			return m.Loop(&s, operands...)
		}
		kept, keptOut := leaders(first), leaders(source)
		carries, sequences, _ := sections(&s, kept)
		m.changed, s.Carries, s.Sequences = true, countTrue(carries), countTrue(sequences)
		results := Spread(m.runBody(s, inner.Builder, Pick(in, kept), Pick(out, keptOut), Pick(operands, kept)), keptOut)
		for i, at := range source {
			results[i] = results[at]
		}
		return results
	}
}
