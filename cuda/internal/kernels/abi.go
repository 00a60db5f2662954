// Package kernels holds the GPU's code and the layout of its arguments.
//
// The sources are in src. "make cuda-generate" writes the types and constants of
// this file to src/abi.h, and compiles each .cu file to the PTX of its name.
//
// Every kernel takes one struct, by value, so a launch needs no copy. No block
// reads what another block of the same launch writes, and sums are taken in an
// order that depends on shapes alone, so results repeat to the bit.
package kernels

import "fmt"

// Address is a place in device memory.
type Address uint64

// Plus returns the address so many bytes on.
func (a Address) Plus(bytes int) Address { return a + Address(bytes) }

// Kernel identifies a kernel. There is one of each for either element type,
// but those on tensor cores take float32 alone.
type Kernel int

// The kernels.
const (
	Fused Kernel = iota
	Combine
	Copy
	Threshold
	ProductSmall
	ProductLarge
	ConvSmall
	ConvLarge
	Gather
	Scatter
	ArgMax
	Random
	// Each of these is the first of four, among which Transposed chooses.
	TensorSplit // each factor is the sum of two TF32 values
	TensorTF32  = TensorSplit + layouts
	TensorBF16  = TensorTF32 + layouts
	Count       = TensorBF16 + layouts
	layouts     = 4
)

// Args is the argument of some kernel.
type Args interface {
	FusedArgs | CombineArgs | CopyArgs | ThresholdArgs | ProductArgs | ConvArgs | IndexArgs | ArgMaxArgs | RandomArgs
}

// Name returns the kernel's name in the PTX, for elements of so many bytes.
func (k Kernel) Name(size int) string {
	if k.OnTensorCores() {
		k -= TensorSplit
		return fmt.Sprintf("tensor_%s_%s_f32", []string{"split", "tf32", "bf16"}[k/layouts], []string{"nn", "nt", "tn", "tt"}[k%layouts])
	}
	return fmt.Sprintf("%s_f%d", [TensorSplit]string{
		Fused: "fused", Combine: "combine", Copy: "copy", Threshold: "threshold",
		ProductSmall: "product_small", ProductLarge: "product_large", ConvSmall: "conv_small", ConvLarge: "conv_large",
		Gather: "gather", Scatter: "scatter", ArgMax: "argmax", Random: "random",
	}[k], 8*size)
}

// Transposed returns the tensor-core kernel for one way to store the factors.
func (k Kernel) Transposed(a, b bool) Kernel {
	if a {
		k += 2
	}
	if b {
		k++
	}
	return k
}

// OnTensorCores reports whether the kernel needs compute capability 8.0.
func (k Kernel) OnTensorCores() bool { return k >= TensorSplit }

// Limits and sizes that both sides know.
const (
	Warp        = 32
	SlotBytes   = 16 // what a thread holds of each value of a fused step
	FusedWarps  = 4  // the most in a block
	NearBuffers = 40
	MaxPieces   = 8 // reductions, parts, blocks or terms in one launch
	MaxRank     = 5
	BlockSize   = 256 // the threads of Combine, Copy and the large products
	MaxThreads  = 1024
	TilePadding = 4 // elements after each row in shared memory, which spread a column over the banks
	TensorEdge  = 128
	TensorDepth = 16
	// TensorStages chunks are in shared memory or on their way there. With more, an A100 would hold one block and not two.
	TensorStages = 4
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

// Axes turns a number into an offset. The fastest axis is first, and there is at least one.
type Axes struct {
	Rank           int
	Shape, Strides [3]int
}

// Partials is an array that has so many Parts for each of Length results.
type Partials struct {
	From, To      Address
	Parts, Length int
	Reduced, Kept Axes
	Max           int
	Shift         int // 1<<Shift threads of a block are side by side
}

// CombineArgs has a reduction for each y of the grid.
type CombineArgs struct {
	Reductions [MaxPieces]Partials
}

// Move is a strided copy, with its fastest axis first. Strides count elements.
// Without From it writes zeros.
type Move struct {
	From, To                      Address
	Elements, Rank                int
	Wide                          int // 1 if all else counts runs of SlotBytes of From, and not elements
	Narrows                       int // 1 if To holds bfloat16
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

// Ending is what a generated formula needs to take a product's elements.
type Ending struct {
	Rows, Cols int
	Aligned    int // 1 if every row of every matrix starts at a multiple of SlotBytes
	Buffers    [NearBuffers]Address
}

// What becomes of a product's elements.
const (
	EndStore = iota
	EndAdd
	EndFormula
)

// ProductArgs gives each x of the grid a tile. Each y takes SplitChunks of the
// Chunks of the inner length, and leaves a partial product of its own.
type ProductArgs struct {
	TransA, TransB      int
	Batch, N            int
	Down, Across        int // tiles
	Chunks, SplitChunks int
	End                 int
	BlockCount          int
	Blocks              [MaxPieces]Block
	Terms               [MaxPieces]Term
	Ending              Ending
}

// Tiling describes a product kernel: a block of Threads computes an Edge x Edge tile,
// in chunks of Depth. The tile leaves through shared memory, Band rows at a time.
type Tiling struct {
	Kernel                     Kernel
	Threads, Edge, Depth, Band int
}

// Tiling describes a product kernel, for elements of so many bytes.
func (k Kernel) Tiling(size int) Tiling {
	switch k {
	case ProductSmall, ConvSmall:
		return Tiling{k, 64, 32, 8, 32}
	case ConvLarge:
		return Tiling{k, BlockSize, 64, 16, 64}
	case ProductLarge:
		return Tiling{k, BlockSize, 512 / size, 16, 64}
	}
	return Tiling{k, BlockSize, TensorEdge, TensorDepth, TensorEdge}
}

// SharedBytes returns the shared memory that a block needs. The chunks of the factors fit where the band later lies.
func (t Tiling) SharedBytes(size int) int { return t.Band * (t.Edge + TilePadding) * size }
