package kernels

import "math/bits"

// BadIndex is where a kernel notes an index out of range. The first to come sets Seen.
type BadIndex struct {
	Seen, Node, Length int
	Value              float64
}

// IndexArgs is a gather or a scatter, as plan.Indexing describes them.
type IndexArgs struct {
	From, Indices, To           Address
	Batch, Length, Count, Width int
	Stride                      int // between the indices of one batch and the next
	Report                      Address
	Node                        int // for the report
	// A gather has 1<<Shift threads side by side. A scatter gives each warp the places
	// of one remainder by Classes, in one of the Strips of columns, and adds to To.
	Shift, Classes, Strips int
	// Lost, unless it is 0, is zeros like To. A scatter keeps there what rounding has taken from each sum.
	Lost Address
}

// WideScatter is the width from which a warp's lanes share a row, and do not take one each.
const WideScatter = 8

// RandomArgs draws values as plan.Random describes.
type RandomArgs struct {
	Keys, To            Address
	Count, Words, Draws int
	Skipped             int
}

// Window is ir.Window.
type Window struct {
	Image, Size, Stride, Pad, Dilation, Result [2]int
}

// ArgMaxArgs finds the largest tap of each window, as plan.ArgMax describes.
type ArgMaxArgs struct {
	From, To Address
	Planes   int
	Window   Window
}

// Divisor divides numbers below 2^31 by a multiplication (Granlund and Montgomery,
// "Division by invariant integers using multiplication", 1994).
type Divisor struct{ Value, Magic, Shift int }

// NewDivisor prepares to divide by a positive number below 2^31.
func NewDivisor(value int) Divisor {
	shift := bits.Len(uint(value - 1))
	return Divisor{value, (1<<shift-value)<<32/value + 1, shift}
}

// Grid turns an index among stacked planes into a plane, a row and a column.
type Grid struct{ Area, Width Divisor }

// NewGrid describes planes of a height and a width.
func NewGrid(size [2]int) Grid { return Grid{NewDivisor(size[0] * size[1]), NewDivisor(size[1])} }

// Which array a convolution writes.
const (
	WritesResult = iota
	WritesImage
	WritesFilter
)

// ConvArgs is a convolution, or one of its transposes, as an M x N product over K. Each x
// of the grid has a tile. Each y takes SplitLength of K, and leaves a partial filter of its own.
type ConvArgs struct {
	Writes                          int
	Image, Filter, Result           Address
	Stack, Batch, Channels, Filters int
	Window                          Window
	// These hold the planes from one of the stack to the next, and from one sample to the next.
	ImageSteps, ResultSteps   [2]int
	Pixels, Taps, Outputs     Grid // of the image, the filter and the result
	Strides                   [2]Divisor
	M, N, K                   int
	Down, Across, SplitLength int
}
