package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/ir"
)

// The ops of a chain beyond the pointwise ones of package ir, on operands a, b,
// c, d and e. "Scalar" operands are splats. Reductions add to what is in place.
const (
	Move       = ir.OpCount + iota
	MulAdd     // a*b + c
	MulSub     // a*b - c
	NegMulAdd  // c - a*b
	Mix        // a*c + b*d, for scalars c and d
	MixSquare  // a*c + b*b*d, for scalars c and d
	DivRoot    // a / (sqrt(b) + c), for a scalar c
	SubDivRoot // c - e * (a / (sqrt(b) + d)), for scalars d and e
	Splat      // makes a splat of the one element of a
	SpreadRows // repeats a[i] along row i
	SpreadCols // repeats a in each row
	SumRows
	SumCols
	SumAll
	MaxRows
	MaxCols
	MaxAll
	Excess // adds up max(|a|-b, 0), and counts where that is positive, for a scalar b
)

// SplatBytes is the size of a splat: one value, repeated to stand in for any
// part of a tile.
const SplatBytes = 256

// Slot is where an operand of a chain lives.
type Slot struct {
	At unsafe.Pointer
	// Moves is all ones for a tile of values, and 0 for a splat.
	Moves int
}

// Instr applies Op to slots. The result may replace an operand of a pointwise op.
type Instr struct {
	Op   ir.Op
	To   uint16
	From [5]uint16
}

// Chain is a program to run over one dense tile.
type Chain struct {
	Code       []Instr
	Slots      []Slot
	Rows, Cols int
	// Next is the instruction to start from.
	Next int
}

// Run executes the chain. The vector code hands back the instructions that it
// cannot do, such as the sine of a huge number.
func (s *Set) Run(c *Chain) {
	for c.Next = 0; c.Next < len(c.Code); c.Next++ {
		if s.chain != nil {
			if c.Next = s.chain(c); c.Next == len(c.Code) {
				return
			}
		}
		s.portable(c, &c.Code[c.Next])
	}
}
