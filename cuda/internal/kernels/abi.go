// Package kernels holds the GPU's code and the layout of its arguments.
//
// The sources are in src. "make cuda-generate" writes the types and constants of
// this file to src/abi.h, and compiles the sources to kernels.ptx.
//
// Every kernel takes one struct, by value, so a launch needs no copy. No block
// reads what another block of the same launch writes, and sums are taken in an
// order that depends on shapes alone, so results repeat to the bit.
package kernels

import _ "embed"

// PTX is all the kernels, for compute capability 7.5 and later.
//
//go:embed kernels.ptx
var PTX string

// Address is a place in device memory.
type Address uint64

// Plus returns the address so many bytes on.
func (a Address) Plus(bytes int) Address { return a + Address(bytes) }

// Kernel identifies a kernel. There is one of each for either element type.
type Kernel int

// The kernels. Each takes the arguments of the same name.
const (
	Fused Kernel = iota
	Combine
	Copy
	Threshold
	ProductSmall
	ProductLarge
	Count
)

// Args is the argument of some kernel.
type Args interface {
	FusedArgs | CombineArgs | CopyArgs | ThresholdArgs | ProductArgs
}

// Name returns the kernel's name in the PTX, for elements of so many bytes.
func (k Kernel) Name(size int) string {
	name := [Count]string{"fused", "combine", "copy", "threshold", "product_small", "product_large"}[k]
	if size == 4 {
		return name + "_f32"
	}
	return name + "_f64"
}

// Limits and sizes that both sides know.
const (
	Warp        = 32
	SlotBytes   = 16 // what a thread holds of each value of a fused step
	FusedWarps  = 4  // the most in a block
	NearBuffers = 40
	MaxPieces   = 8 // reductions, parts, blocks or terms in one launch
	MaxRank     = 5
	BlockSize   = 256 // the threads of Combine, Copy and ProductLarge
	MaxThreads  = 1024
)

// Instr is one instruction of a fused step. X, Y and To are slots.
type Instr struct {
	Op       uint8 // a pointwise ir.Op, or one of those below
	Max      uint8 // 1 if a reduction takes the maximum, not the sum
	To, X, Y uint16
	// Word is the third operand of a select, the bits of an immediate float64, or
	// from LoadEach on an index among the step's buffers.
	Word uint64
}

// The instructions that are not pointwise ops.
const (
	Accumulate = 128 + iota // To = To combined with X
	LoadImmediate
	LoadEach
	LoadRow
	LoadCol
	LoadOnce
	StoreEach
	StoreRow // reduces X across the warp's columns
	StoreCol // reduces an accumulator across the warp's rows
	StoreOnce
)

// Previous stands for a slot: it is the last op's result, kept in registers.
const Previous = 0xffff

// FusedArgs runs a program over a domain. Each warp takes a band of rows in a
// strip of columns, with 1<<Shift of its lanes side by side. Reductions leave a
// partial result for each strip (StoreRow), band (StoreCol) or both (StoreOnce).
type FusedArgs struct {
	// Program holds loads, then the body, then the stores of accumulators.
	Program              Address
	Body, Finish, End    int
	Slots                int
	Spill                Address // holds the slots, if shared memory cannot
	Rows, Cols, Elements int     // the last row may be short
	Shift, BandRows      int
	Bands, Strips        int
	Far                  Address // the table of buffers, if Near cannot hold it
	Near                 [NearBuffers]Address
}

// Partials is a Parts x Length matrix to be reduced over its parts.
type Partials struct {
	From, To      Address
	Parts, Length int
	Max           int
	Shift         int // 1<<Shift threads of a block are side by side
}

// CombineArgs has a reduction for each y of the grid.
type CombineArgs struct {
	Reductions [MaxPieces]Partials
}

// Move is a strided copy, with its fastest axis first. Strides count elements.
type Move struct {
	From, To                      Address
	Elements, Rank                int
	Shape, FromStrides, ToStrides [MaxRank]int
}

// CopyArgs has a move for each y of the grid.
type CopyArgs struct {
	Moves [MaxPieces]Move
}

// ThresholdArgs gives each block a row at a time.
type ThresholdArgs struct {
	From, To   Address
	Rows, Cols int
	Radius     float64
}

// Block is M rows of a product. They start at row First of the stack of all
// blocks, which is a multiple of 4.
type Block struct {
	A, To    Address
	First, M int
}

// Term is a part of the inner length. Its A is used if the block has none.
type Term struct {
	A, B      Address
	K, Chunks int
}

// Adam is an update whose gradient is the product.
type Adam struct {
	Weight, Mean, Square             Address
	NextWeight, NextMean, NextSquare Address
	Size, Floor                      Address // single values
	MeanMemory, MeanShare            float64
	SquareMemory, SquareShare        float64
}

// What becomes of a product's elements.
const (
	EndStore = iota
	EndAdd
	EndAdam
)

// ProductArgs gives each x of the grid a tile. Each y takes SplitChunks of the
// Chunks of the inner length, and leaves a partial product of its own.
type ProductArgs struct {
	TransA, TransB      int
	Batch, N            int
	Down, Across        int // tiles
	Chunks, SplitChunks int
	Ending              int
	BlockCount          int
	Blocks              [MaxPieces]Block
	Terms               [MaxPieces]Term
	Adam                Adam
}

// Tiling describes a product kernel: a block of Threads computes an Edge x Edge
// tile, in chunks of Depth.
type Tiling struct {
	Kernel               Kernel
	Threads, Edge, Depth int
}

// Tilings returns the small and the large tiling, for elements of so many bytes.
func Tilings(size int) (small, large Tiling) {
	return Tiling{ProductSmall, 64, 32, 8}, Tiling{ProductLarge, BlockSize, 512 / size, 16}
}

// SharedBytes returns the shared memory that a block needs: two padded chunks of each factor.
func (t Tiling) SharedBytes(size int) int { return 4 * t.Depth * (t.Edge + 4) * size }
