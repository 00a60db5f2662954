package ir

import (
	"fmt"
	"math"
	"unsafe"
)

// Attributes is what an op needs beside its operands and its shape. Each op has a
// comparable type of its own, so that two nodes are one if their attributes are equal.
// Its text follows the op's name in a listing.
type Attributes interface{ detail() string }

// Kind says what a value's elements are. All kinds travel in the function's element type.
type Kind uint8

// The kinds.
const (
	Real Kind = iota
	Integer
	Boolean
)

func (k Kind) String() string { return [...]string{"real", "integer", "boolean"}[k] }

// Source describes an Input.
type Source struct {
	Kind Kind
	// Direction is set if a derivative added the input, as a tangent or a cotangent.
	Direction bool
	// Initial, unless it is nil, is where a trainer starts the input.
	Initial Initializer
}

// Initializer gives the first values of a parameter. Its type must be comparable.
type Initializer interface {
	Values() ([]float64, error)
}

// number is the value of a Fill or the radius of a Threshold. As bits, NaN equals itself and -0 is not 0.
type number uint64

// elements are those of a Const, known by their address.
type elements struct {
	first *float64
	count int
}

// permutation has a byte for each axis of a Transpose.
type permutation string

// Range places a Slice or a Pad. A Concat has only the axis.
type Range struct {
	Axis  int
	Start Dim
	Step  int
}

// Transposes says which factors of a MatMul are transposed first.
type Transposes struct{ A, B bool }

// position is the output that a Result reads.
type position int

// keyed marks a Random whose keys are final. It skips the first so many draws of each key.
type keyed struct{ skipped int }

// guarded marks a Select that Where made.
type guarded struct{}

func (Source) detail() string        { return "" }
func (elements) detail() string      { return "" }
func (keyed) detail() string         { return "" }
func (guarded) detail() string       { return "" }
func (k Kind) detail() string        { return fmt.Sprintf("[%v]", k) }
func (x number) detail() string      { return fmt.Sprintf("[%v]", math.Float64frombits(uint64(x))) }
func (p permutation) detail() string { return fmt.Sprintf("%d", []byte(p)) }
func (p position) detail() string    { return fmt.Sprintf("[%d]", p) }

func (r Range) detail() string {
	if r.Step == 0 {
		return fmt.Sprintf("[axis %d]", r.Axis)
	}
	return fmt.Sprintf("[axis %d, from %v, step %d]", r.Axis, r.Start, r.Step)
}

func (t Transposes) detail() string {
	form := map[bool]string{false: "N", true: "T"}
	return fmt.Sprintf("[%s%s]", form[t.A], form[t.B])
}

func numberOf(x float64) number { return number(math.Float64bits(x)) }

func permutationOf(axes []int) permutation {
	p := make([]byte, len(axes))
	for i, axis := range axes {
		p[i] = byte(axis)
	}
	return permutation(p)
}

// attributes returns those of n, or the zero value if its op has another type.
func attributes[T Attributes](n *Node) T {
	a, _ := n.Attributes.(T)
	return a
}

// Value returns the element of a Fill, or the radius of a Threshold.
func (n *Node) Value() float64 { return math.Float64frombits(uint64(attributes[number](n))) }

// Data returns the elements of a Const.
func (n *Node) Data() []float64 {
	e := attributes[elements](n)
	return unsafe.Slice(e.first, e.count)
}

// Perm returns the axis of its operand that each axis of a Transpose is.
func (n *Node) Perm() []int {
	p := attributes[permutation](n)
	axes := make([]int, len(p))
	for i := range axes {
		axes[i] = int(p[i])
	}
	return axes
}

// Range returns the place of a Slice, Pad or Concat.
func (n *Node) Range() Range { return attributes[Range](n) }

// Transposes returns the flags of a MatMul.
func (n *Node) Transposes() Transposes { return attributes[Transposes](n) }

// Window returns that of a convolution or an ArgMax.
func (n *Node) Window() Window { return attributes[Window](n) }

// Scan returns what a Loop runs.
func (n *Node) Scan() *Scan {
	s := attributes[Scan](n)
	return &s
}

// Index returns the output of its loop that a Result is.
func (n *Node) Index() int { return int(attributes[position](n)) }

// Source describes an Input.
func (n *Node) Source() Source { return attributes[Source](n) }

// Integer reports whether n is an Input of whole numbers or booleans.
func (n *Node) Integer() bool { return n.Source().Kind != Real }

// Guards reports whether n is a Select that Where made.
func (n *Node) Guards() bool { return n.Attributes == guarded{} }
