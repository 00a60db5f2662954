//go:build cudadrv

package nvidia

// #include <stdlib.h>
// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/kernels"
)

// Card implements gpu.Card on a stream of its own in the primary context. It is
// never closed: the driver cleans up when the process ends.
type Card struct {
	Info
	context cu.CUContext
	stream  cu.Stream
	staging staging
	blas    *blas
	dnn     dnn
	link    link
	timer   timer
}

// Open prepares a card.
func Open(index int) (*Card, error) {
	cards, err := List()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(cards) {
		return nil, fmt.Errorf("there is no cuda:%d; the last GPU is cuda:%d", index, len(cards)-1)
	}
	c := &Card{Info: cards[index]}
	if 10*c.Major+c.Minor < leastCapability {
		return nil, fmt.Errorf("cuda:%d (%s) has compute capability %d.%d, and 7.5 or later is needed", index, c.Name, c.Major, c.Minor)
	}
	if err := c.open(index); err != nil {
		return nil, fmt.Errorf("cuda:%d: %w", index, err)
	}
	return c, nil
}

func (c *Card) open(index int) error {
	device, err := cu.GetDevice(index)
	if err == nil {
		c.context, err = device.RetainPrimaryCtx()
	}
	if err != nil {
		return explain("making a context", err)
	}
	if err := c.Enter(); err != nil {
		return err
	}
	defer c.Leave()
	if c.stream, err = newStream(); err != nil {
		return err
	}
	return c.staging.open()
}

// newStream returns a stream that does not wait for the null stream, which other libraries in the process may use.
func newStream() (cu.Stream, error) {
	stream, err := cu.MakeStream(cu.NonBlocking)
	return stream, explain("making a stream", err)
}

// handle returns a stream as this package's C knows it.
func handle(s cu.Stream) C.CUstream { return C.CUstream(unsafe.Pointer(s.C())) }

// Enter implements gpu.Card. A context belongs to a thread.
func (c *Card) Enter() error {
	runtime.LockOSThread()
	err := cu.SetCurrentContext(c.context)
	if err != nil {
		c.Leave()
	}
	return explain("selecting the context", err)
}

// Leave implements gpu.Card.
func (c *Card) Leave() { runtime.UnlockOSThread() }

// Available implements gpu.Card.
func (c *Card) Available() (int64, error) {
	free, _, err := cu.MemInfo()
	return free, explain("measuring the free memory", err)
}

// Alloc implements gpu.Card.
func (c *Card) Alloc(bytes int) (kernels.Address, error) {
	at, err := cu.MemAlloc(int64(bytes))
	if errors.Is(err, cu.OutOfMemory) {
		return 0, gpu.ErrFull
	}
	return kernels.Address(at), explain("allocating memory", err)
}

// Free implements gpu.Card.
func (c *Card) Free(at kernels.Address) error {
	return explain("freeing memory", cu.MemFree(cu.DevicePtr(at)))
}

// Zero implements gpu.Card.
func (c *Card) Zero(to kernels.Address, bytes int) error {
	return failure("clearing memory", C.cuMemsetD8Async(C.CUdeviceptr(to), 0, C.size_t(bytes), handle(c.stream)))
}

// Download implements gpu.Card. The copy is on the null stream, which does not wait for ours.
func (c *Card) Download(data []byte, from kernels.Address) error {
	if err := c.Sync(); err != nil {
		return err
	}
	return explain("copying from the device", cu.MemcpyDtoH(unsafe.Pointer(&data[0]), cu.DevicePtr(from), int64(len(data))))
}

// Sync implements gpu.Card. Our stream has waited for every early upload.
func (c *Card) Sync() error {
	c.staging.used = 0
	return failure("waiting for the device", C.cuStreamSynchronize(handle(c.stream)))
}

// Load implements gpu.Card.
func (c *Card) Load(module string, sharedBytes int, names ...string) ([]*gpu.Function, error) {
	text, complaint := C.CString(module), make([]C.char, 1<<10)
	defer C.free(unsafe.Pointer(text))
	var loaded C.CUmodule
	if err := failure("compiling "+names[0], C.violin_compile(&loaded, text, &complaint[0], C.size_t(len(complaint)-1))); err != nil {
		if line, _, _ := strings.Cut(C.GoString(&complaint[0]), "\n"); line != "" {
			err = fmt.Errorf("%w: %s", err, line)
		}
		return nil, err
	}
	functions := make([]*gpu.Function, len(names))
	for i, name := range names {
		var function C.uintptr_t
		text := C.CString(name)
		defer C.free(unsafe.Pointer(text))
		if err := failure("loading "+name, C.violin_function(&function, loaded, text, C.int(sharedBytes))); err != nil {
			return nil, err
		}
		functions[i] = &gpu.Function{Name: name, Handle: uintptr(function)}
	}
	return functions, nil
}

// Start implements gpu.Card.
func (c *Card) Start(w *gpu.Work) error {
	if w.Convolution.Algorithm != 0 {
		return c.convolve(w.Convolution)
	}
	if w.Function == nil {
		return c.multiply(w.Gemm)
	}
	if code := C.violin_launch(shapeOf(&w.Launch), argsOf(&w.Launch), handle(c.stream)); code != C.CUDA_SUCCESS {
		return failure("launching "+w.Function.Name, code)
	}
	return nil
}

func shapeOf(l *gpu.Launch) C.struct_violin_shape {
	return C.struct_violin_shape{C.uintptr_t(l.Function.Handle), C.uint(l.X), C.uint(l.Y), C.uint(l.Threads), C.uint(l.SharedBytes)}
}

// argsOf has a type that holds no pointer, so cgo does not search the struct that the arguments lie in.
func argsOf(l *gpu.Launch) *C.uint64_t { return (*C.uint64_t)(&l.Args[0]) }
