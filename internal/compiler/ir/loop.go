package ir

import (
	"fmt"
	"slices"
)

// Scan describes a loop. The inputs of Body are the carries, then one step's
// slice of each sequence, then values that stay fixed. Its outputs are the next
// carries, then values that the loop stacks along a new leading axis.
type Scan struct {
	Body      *Func
	Count     Dim
	Carries   int
	Sequences int
	Reverse   bool // visit the steps from last to first
}

func (s Scan) detail() string {
	return fmt.Sprintf("[%v steps, %d carries, %d sequences, reverse %t]", s.Count, s.Carries, s.Sequences, s.Reverse)
}

func (s Scan) held() *Func { return s.Body }

func (s Scan) holding(f *Func) Attributes {
	s.Body = f
	return s
}

// sections cuts a list that is parallel to the body's inputs into its parts.
func sections[T any](s *Scan, inputs []T) (carries, sequences, fixed []T) {
	return inputs[:s.Carries], inputs[s.Carries : s.Carries+s.Sequences], inputs[s.Carries+s.Sequences:]
}

// IsSequence reports whether input i of the body changes with the step.
func (s *Scan) IsSequence(i int) bool { return i >= s.Carries && i < s.Carries+s.Sequences }

// OperandShape returns the shape of the loop's operand i.
func (s *Scan) OperandShape(i int) Shape {
	if s.IsSequence(i) {
		return s.Body.inputs[i].Shape.Prepend(s.Count)
	}
	return s.Body.inputs[i].Shape
}

// ResultShape returns the shape of the loop's result i.
func (s *Scan) ResultShape(i int) Shape {
	if i >= s.Carries {
		return s.Body.outputs[i].Shape.Prepend(s.Count)
	}
	return s.Body.outputs[i].Shape
}

// Validate checks that the body can run as described.
func (s *Scan) Validate() error {
	in, out := s.Body.inputs, s.Body.outputs
	if s.Count == 0 || s.Count.Negative() {
		return fmt.Errorf("a loop needs at least one step, not %v", s.Count)
	}
	if s.Carries < 0 || s.Sequences < 0 || s.Carries+s.Sequences > len(in) || s.Carries > len(out) {
		return fmt.Errorf("a loop body with %d inputs and %d outputs cannot have %d carries and %d sequences",
			len(in), len(out), s.Carries, s.Sequences)
	}
	for i := range s.Carries {
		if !in[i].Shape.Equal(out[i].Shape) {
			return fmt.Errorf("carry %s enters a step with shape %v but leaves with %v", in[i].Label, in[i].Shape, out[i].Shape)
		}
	}
	return nil
}

// Loop runs s on the operands and returns the last carries, then the stacks.
func (b *Builder) Loop(s *Scan, operands ...*Node) []*Node {
	loop := b.loop(s, operands)
	results := make([]*Node, len(s.Body.outputs))
	for i := range results {
		results[i] = b.add(Node{Op: Result, In: []*Node{loop}, Attributes: position(i), Shape: s.ResultShape(i)})
	}
	return results
}

func (b *Builder) loop(s *Scan, operands []*Node) *Node {
	if err := s.Validate(); err != nil {
		return b.Fail(err)
	}
	if len(operands) != len(s.Body.inputs) {
		return b.Fail(fmt.Errorf("the loop takes %d inputs, not %d", len(s.Body.inputs), len(operands)))
	}
	for i, operand := range operands {
		if want := s.OperandShape(i); !operand.Shape.Equal(want) {
			return b.Fail(fmt.Errorf("loop input %s has shape %v, but was given %v", s.Body.inputs[i].Label, want, operand.Shape))
		}
	}
	return b.add(Node{Op: Loop, In: slices.Clone(operands), Attributes: *s})
}

// runBody finishes the body that inner holds, and runs it as a loop of b.
func (b *Builder) runBody(s Scan, inner *Builder, inputs, outputs, operands []*Node) []*Node {
	body, err := inner.Func(inputs, outputs)
	if err != nil {
		b.Fail(err)
		return b.placeholders(len(outputs))
	}
	s.Body = body
	return b.Loop(&s, operands...)
}

// closure extends marks on the body's inputs to every carry that they reach in
// any number of steps, and returns the marks on its outputs too.
func (s *Scan) closure(marked []bool) (inputs, outputs []bool) {
	inputs = slices.Clone(marked)
	for grown := true; grown; {
		outputs, grown = s.Body.reach(inputs).Of(s.Body.outputs), false
		for i := range s.Carries {
			grown = grown || outputs[i] && !inputs[i]
			inputs[i] = inputs[i] || outputs[i]
		}
	}
	copy(outputs, inputs[:s.Carries])
	return inputs, outputs
}

// Trim returns a loop that computes only what the wanted results need, and marks
// the operands and results of s that it keeps.
func (s *Scan) Trim(wanted []bool) (trimmed *Scan, operands, results []bool, err error) {
	results = slices.Clone(wanted)
	var body *Func
	for grown := true; grown; {
		if body, err = s.Body.Prune(Pick(Axes(len(results)), results)...); err != nil {
			return nil, nil, nil, err
		}
		operands, grown = make([]bool, len(body.inputs)), false
		for i, uses := range body.Uses().Of(body.inputs) {
			operands[i] = uses > 0 || i < s.Carries && results[i]
			if i < s.Carries && operands[i] && !results[i] {
				results[i], grown = true, true
			}
		}
	}
	body.inputs = Pick(body.inputs, operands)
	carries, sequences, _ := sections(s, operands)
	return &Scan{body, s.Count, countTrue(carries), countTrue(sequences), s.Reverse}, operands, results, nil
}

// withoutUnused drops the sequences and fixed operands that the body does not read.
func (s Scan) withoutUnused(operands []*Node) (Scan, []*Node) {
	used, body := make([]bool, len(operands)), *s.Body
	for i, uses := range body.Uses().Of(body.inputs) {
		used[i] = i < s.Carries || uses > 0
	}
	if slices.Contains(used, false) {
		_, sequences, _ := sections(&s, used)
		body.inputs, s.Body, s.Sequences = Pick(body.inputs, used), &body, countTrue(sequences)
	}
	return s, Pick(operands, used)
}

func countTrue(marks []bool) int { return len(Pick(marks, marks)) }
