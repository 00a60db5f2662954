// Package backend is the seam between the engine and its back ends.
package backend

import (
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// Device holds arrays and runs functions on them. Its methods may be called
// from several goroutines.
type Device interface {
	// Name returns "cpu", "gorgonia" or "cuda:N".
	Name() string
	// Kernel names the code that does the arithmetic.
	Kernel() string
	// Reserve returns an error if so many more bytes cannot fit.
	Reserve(bytes int64) error
	// Alloc returns zeroed memory.
	Alloc(bytes int) (Memory, error)
	// Compile prepares f, whose first state outputs overwrite its first inputs.
	Compile(f *ir.Func, state int) (Compiled, error)
	// Sync waits for the work that has been started, and returns its error.
	Sync() error
}

// Borrower is a Device that can compute in the caller's own memory.
type Borrower interface {
	Borrow(data []byte) Memory
}

// Memory is a block of bytes on a device.
type Memory interface {
	Write(offset int, data []byte) error
	Read(offset int, data []byte) error
	Free()
}

// Compiled is a function that is ready for a device. It is immutable.
type Compiled interface {
	// NewRunner returns a runner with work buffers of its own.
	NewRunner() (Runner, error)
	// WorkBytes returns the size of those buffers.
	WorkBytes(rows int) int64
	// Sums describes its sums over ranks.
	Sums() string
	String() string
}

// Runner runs a function for one goroutine at a time.
type Runner interface {
	// Run takes the inputs, then the outputs that are not state. Outputs and
	// state must overlap no other argument. It may return before the work is done.
	Run(rows int, args []View) error
	Free()
}

// View is an array that starts some bytes into a block.
type View struct {
	Memory Memory
	Offset int
}

// Handle is what the public engine.Backend is made of.
type Handle struct {
	device Device
	team   Team
}

// NewHandle wraps a device.
func NewHandle(d Device) *Handle { return &Handle{device: d} }

// Handle returns that of a device whose work the team shares.
func (t Team) Handle(d Device) *Handle { return &Handle{d, t} }

// Team returns the ranks that share the work, which for nil are none.
func (h *Handle) Team() Team {
	if h == nil {
		return Team{}
	}
	return h.team
}

// Device returns the wrapped device.
func (h *Handle) Device() Device { return h.device }

// Encode returns values as elements of the given type. It may share their memory.
func Encode(dtype ir.DType, values []float64) []byte { return raw.Encode(dtype, values) }

// Decode undoes Encode. The result may share the memory of data.
func Decode(dtype ir.DType, data []byte) []float64 { return raw.Decode[float64](dtype, data) }
