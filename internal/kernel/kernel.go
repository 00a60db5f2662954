// Package kernel holds the CPU's inner loops: generated AVX-512 and AVX2 code,
// and portable Go with the same contracts.
//
// Strides count bytes. A kernel touches only the elements that it is given. The
// vector kernels treat subnormal numbers as zero, so that underflow costs no time.
package kernel

import (
	"fmt"
	"unsafe"

	"github.com/violin/violin/internal/ir"
)

//go:generate go run -C gen -tags purego . -dir ..

// The kernel levels.
const (
	AVX512   = "avx512"
	AVX2     = "avx2"
	Portable = "portable"
)

// Set is the kernels of one level for one element type.
type Set struct {
	Size  int // bytes in an element
	Lanes int // elements in a vector

	// Outer[m-1] computes m rows of C = A B by broadcasting A. B is read in
	// tiles of two vectors: BTile apart, with BStep between values of k.
	Outer []func(*Tile)
	// Dot[m-1] computes m rows of C = A B' as dot products. Both factors are
	// contiguous in k, and BStep separates the rows of B.
	Dot []func(*Tile)
	// Move copies a block.
	Move func(*Block)
	// Burn does nothing but count rounds of BurnVectors multiply-adds.
	Burn func(rounds int)

	transpose func(*Block) // whole 32-byte by 16-byte pieces only
	chain     func(*Chain) int
	portable  func(*Chain, *Instr)
}

// BurnVectors is enough independent vectors to hide a multiply-add's latency.
const BurnVectors = 12

// Tile is the arguments of a product kernel.
type Tile struct {
	A, B, C      unsafe.Pointer
	ARow, AStep  int // between rows of A, and between values of k
	BStep, BTile int
	CRow         int
	N, K         int
	Accumulate   bool // add to C instead of replacing it

	// Ahead is addresses to prefetch, which need not be valid. They advance
	// by AheadStep in each pass of the k loop, from a start that advances by
	// AheadTile with each tile of columns.
	Ahead                [3]uintptr
	AheadStep, AheadTile int
}

// Block is Rows x Cols elements to copy.
type Block struct {
	To, From       unsafe.Pointer
	ToRow, FromRow int
	Rows, Cols     int
}

// Transpose copies row i of the block to column i of its target.
func (s *Set) Transpose(b *Block) {
	rows, cols := b.Rows, b.Cols
	wholeRows, wholeCols := rows&^(32/s.Size-1), cols&^(16/s.Size-1)
	if s.transpose == nil || wholeRows == 0 || wholeCols == 0 {
		wholeRows, wholeCols = 0, 0
	} else {
		b.Rows, b.Cols = wholeRows, wholeCols
		s.transpose(b)
	}
	for i := range rows {
		first := 0
		if i < wholeRows {
			first = wholeCols
		}
		if first < cols {
			s.Gather(unsafe.Add(b.To, first*b.ToRow+i*s.Size), unsafe.Add(b.From, i*b.FromRow+first*s.Size), b.ToRow, s.Size, cols-first)
		}
	}
}

// Gather copies n elements between strided places.
func (s *Set) Gather(to, from unsafe.Pointer, toStep, fromStep, n int) {
	if s.Size == 4 {
		gather[uint32](to, from, toStep, fromStep, n)
	} else {
		gather[uint64](to, from, toStep, fromStep, n)
	}
}

func gather[T uint32 | uint64](to, from unsafe.Pointer, toStep, fromStep, n int) {
	for i := range n {
		*(*T)(unsafe.Add(to, i*toStep)) = *(*T)(unsafe.Add(from, i*fromStep))
	}
}

// Load returns the element at p.
func (s *Set) Load(p unsafe.Pointer) float64 {
	if s.Size == 4 {
		return float64(*(*float32)(p))
	}
	return *(*float64)(p)
}

// Fill sets the n elements at p.
func (s *Set) Fill(p unsafe.Pointer, value float64, n int) {
	switch {
	case value == 0 && 1/value > 0:
		clear(unsafe.Slice((*byte)(p), n*s.Size))
	case s.Size == 4:
		fill(unsafe.Slice((*float32)(p), n), float32(value))
	default:
		fill(unsafe.Slice((*float64)(p), n), value)
	}
}

// Levels returns the levels that this machine can run, fastest first.
func Levels() []string { return append(vectorLevels(), Portable) }

// For returns the kernels of a level.
func For(level string, dtype ir.DType) (*Set, error) {
	s := portableSet[float64]()
	if dtype == ir.Float32 {
		s = portableSet[float32]()
	}
	if level != Portable && !useVectors(s, level) {
		return nil, fmt.Errorf("this machine has no %q kernels; it can run %v", level, Levels())
	}
	return s, nil
}
