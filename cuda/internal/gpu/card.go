package gpu

import (
	"errors"

	"github.com/violin/violin/cuda/internal/kernels"
)

// Card is a GPU with the kernels loaded. It does its work in the order asked for,
// and only Download and Sync wait for it. The other methods are called between
// Enter and Leave, by one goroutine at a time.
type Card interface {
	Enter() error
	Leave()
	// Available returns the free memory.
	Available() (int64, error)
	// Alloc returns memory that holds anything, or ErrFull.
	Alloc(bytes int) (kernels.Address, error)
	// Free takes back memory that no unfinished work uses.
	Free(kernels.Address) error
	Zero(to kernels.Address, bytes int) error
	// Upload is done with data when it returns.
	Upload(to kernels.Address, data []byte) error
	Download(data []byte, from kernels.Address) error
	Launch(Launch) error
	// Multiply needs cuBLAS.
	Multiply(Gemm) error
	Sync() error
}

// ErrFull says that a card has too little free memory. It leaves the card usable.
var ErrFull = errors.New("out of memory")

// Launch is one run of a kernel.
type Launch struct {
	Kernel      kernels.Kernel
	Size        int // the bytes in an element
	X, Y        int // blocks
	Threads     int
	SharedBytes int
	Args        []uint64 // the kernel's struct
}

// Gemm is a batch of products C = AB of dense row-major matrices, or C += AB.
type Gemm struct {
	Size                int // the bytes in an element
	TransA, TransB, Add bool
	Batch, M, N, K      int
	A, B, C             kernels.Address
}
