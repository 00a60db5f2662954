// Package cuda is the engine's back end for NVIDIA GPUs.
//
// It needs cgo and the build tag cudadrv, on Linux for x86-64; "make cuda" builds
// with those. The binary then runs with or without a driver. In any other build
// the package still compiles, and its functions return an error that says so.
package cuda

import (
	"fmt"
	"sync"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
)

// Built says whether this binary has the back end.
const Built = built

// Settings configures the back end. The zero value is the first card, in full precision.
type Settings struct {
	// Index is the card's place in the list of Cards.
	Index int
	// Precision is what large float32 products round their factors to.
	Precision Precision
}

// Precision is a type for the factors of large float32 products, and down to TF32 of convolutions. Sums and arrays stay
// in float32. A card before compute capability 8.0 always uses Float32, and a
// back end's Kernel names what is really used.
type Precision int

// The precisions.
const (
	Float32  Precision = iota
	TF32               // 10 bits of mantissa
	BFloat16           // 7 bits of mantissa
)

// Path is the state of one of the back end's fast paths.
type Path struct {
	// Name is the word for it in the environment variable VIOLIN_CUDA_OFF.
	Name string
	On   bool
	// Reason says why it is not on.
	Reason string
}

// Paths lists the fast paths of a back end that Open returned. Any other has none. Once ranks
// share it, the last is "nccl", which the variable VIOLIN_NCCL locates or turns "off".
func Paths(b *engine.Backend) []Path {
	if b == nil {
		return nil
	}
	return paths((*backend.Handle)(b).Device())
}

// Card describes a GPU.
type Card struct {
	Name string
	// Capability is the compute capability, such as "9.0".
	Capability string
	// Memory is the total, in bytes.
	Memory int64
	// Bandwidth is the most bytes that its memory can move in a second.
	Bandwidth int64
}

// Cards lists the GPUs. If there are none, the error says why.
func Cards() ([]Card, error) { return cards() }

var opened = struct {
	sync.Mutex
	backends map[Settings]*engine.Backend
}{backends: map[Settings]*engine.Backend{}}

// Open returns a back end on a card, once that has passed a short test against the
// CPU. It never falls back to the CPU. The back end lasts as long as the process,
// and the same settings return the same one.
//
// Each fast path is tested too. One that fails is turned off, with a line on the standard
// logger. The environment variable VIOLIN_CUDA_OFF lists paths to do without, or is "all".
//
// Products use cuBLAS 12 or 13, and convolutions cuDNN 9, if those can be loaded. The environment
// variables VIOLIN_CUBLAS and VIOLIN_CUDNN may hold their paths, or "off".
func Open(settings Settings) (*engine.Backend, error) {
	if settings.Precision < Float32 || settings.Precision > BFloat16 {
		return nil, fmt.Errorf("there is no precision %d", settings.Precision)
	}
	opened.Lock()
	defer opened.Unlock()
	if opened.backends[settings] == nil {
		device, err := open(settings)
		if err != nil {
			return nil, err
		}
		opened.backends[settings] = (*engine.Backend)(backend.NewHandle(device))
	}
	return opened.backends[settings], nil
}
