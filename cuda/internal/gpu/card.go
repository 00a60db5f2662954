package gpu

import (
	"errors"
	"time"

	"github.com/violin/violin/cuda/internal/kernels"
)

// Card is a GPU. It does its work in the order asked for, and only Download and Sync
// wait for it. The other methods are called between Enter and Leave, by one goroutine at a time.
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
	// Upload is done with data when it returns. An early upload crosses the bus while
	// the work before it runs, and still takes effect in its turn.
	Upload(to kernels.Address, data []byte, early bool) error
	Download(data []byte, from kernels.Address) error
	// Load compiles a module of PTX, and returns kernels of it that may use so much shared memory.
	Load(module string, sharedBytes int, names ...string) ([]*Function, error)
	Start(*Work) error
	// Record makes a graph of some work, and starts none of it.
	Record([]Work) (Graph, error)
	// Time returns how long the card takes over the work that queue starts. It waits for that.
	Time(queue func()) (time.Duration, error)
	// LoadDNN loads cuDNN, or says why there is none.
	LoadDNN() (whyNot string, err error)
	// Choose returns cuDNN's algorithm for a shape within so many bytes of workspace, or the zero value.
	Choose(shape ConvShape, workspace int) Algorithm
	Sync() error
}

// Graph is work that one call starts.
type Graph interface {
	// Replace gives launch i another shape and other arguments, from the next Start on.
	Replace(i int, l *Launch) error
	Start() error
	// Free lets what has been started finish.
	Free() error
}

var (
	// ErrFull says that a card has too little free memory. It leaves the card usable.
	ErrFull = errors.New("out of memory")
	// ErrFault says that a kernel has broken the context, for as long as the process lasts.
	ErrFault = errors.New("a kernel failed")
)

// Function is a kernel that has been loaded.
type Function struct {
	Name   string
	Handle uintptr
}

// Work is a launch or, if that has no function, a call of cuDNN or else of cuBLAS.
type Work struct {
	Launch
	Gemm        Gemm
	Convolution Convolution
	path        Path // the fast paths that it takes
}

// Launch is one run of a kernel.
type Launch struct {
	Function *Function
	Grid
	Args []uint64 // the kernel's struct
}

// Grid is the shape of a launch.
type Grid struct {
	X, Y        int // blocks
	Threads     int
	SharedBytes int
}

// Gemm is a batch of products C = AB of dense row-major matrices, or C += AB.
type Gemm struct {
	Size                int       // the bytes in an element of a factor; with 2, the result is float32
	Precision           Precision // to which factors of 4 bytes may be rounded
	TransA, TransB, Add bool
	Batch, M, N, K      int
	A, B, C             kernels.Address
}

// ConvShape describes a convolution, or one of its transposes. Channels and Filters count those of one group.
type ConvShape struct {
	Writes, Size                     int // as in kernels.ConvArgs, and the bytes in an element
	TF32                             bool
	Batch, Groups, Channels, Filters int
	Window                           kernels.Window
}

// Algorithm is a way in which cuDNN computes one shape. Their numbers start at 1.
type Algorithm struct{ Number, Workspace int }

// Convolution is a call of cuDNN.
type Convolution struct {
	Algorithm int
	Tensors   [3]kernels.Address // in the order of kernels.WritesResult and its kin
	Workspace kernels.Address
}
