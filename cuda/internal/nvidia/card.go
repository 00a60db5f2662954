//go:build cudadrv

package nvidia

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/kernels"
)

// stagingBytes may be uploaded before an upload has to wait for the card.
const stagingBytes = 16 << 20

// Card implements gpu.Card on the default stream of a primary context. It is
// never closed: the driver cleans up when the process ends.
type Card struct {
	context   cu.CUContext
	functions [2][kernels.Count]cu.Function // for 4 and 8 bytes an element
	// staging is pinned memory. A copy from Go's memory would first wait for the card.
	staging []byte
	staged  int // the bytes that the card may still have to read
	words   []unsafe.Pointer
	blas    *blas
}

// Open loads the kernels on a card.
func Open(index int) (*Card, error) {
	cards, err := List()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(cards) {
		return nil, fmt.Errorf("there is no cuda:%d; the last GPU is cuda:%d", index, len(cards)-1)
	}
	if info := cards[index]; 10*info.Major+info.Minor < leastCapability {
		return nil, fmt.Errorf("cuda:%d (%s) has compute capability %d.%d, and 7.5 or later is needed", index, info.Name, info.Major, info.Minor)
	}
	c := new(Card)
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
	module, err := cu.LoadData(kernels.PTX)
	if err != nil {
		return explain("compiling the kernels", err)
	}
	for i := range c.functions {
		for k := range kernels.Count {
			if c.functions[i][k], err = module.Function(k.Name(4 << i)); err != nil {
				return explain("loading "+k.Name(4<<i), err)
			}
		}
	}
	var pinned unsafe.Pointer
	if err := failure("pinning memory", C.cuMemHostAlloc(&pinned, stagingBytes, 0)); err != nil {
		return err
	}
	c.staging = unsafe.Slice((*byte)(pinned), stagingBytes)
	return nil
}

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
	return explain("clearing memory", cu.MemsetD8Async(cu.DevicePtr(to), 0, int64(bytes), cu.NoStream))
}

// Upload implements gpu.Card.
func (c *Card) Upload(to kernels.Address, data []byte) error {
	for len(data) > 0 {
		if c.staged == len(c.staging) {
			if err := c.Sync(); err != nil {
				return err
			}
		}
		n := copy(c.staging[c.staged:], data)
		if err := cu.MemcpyHtoDAsync(cu.DevicePtr(to), unsafe.Pointer(&c.staging[c.staged]), int64(n), cu.NoStream); err != nil {
			return explain("copying to the device", err)
		}
		to, data, c.staged = to.Plus(n), data[n:], (c.staged+n+63)&^63
	}
	return nil
}

// Download implements gpu.Card.
func (c *Card) Download(data []byte, from kernels.Address) error {
	c.staged = 0
	return explain("copying from the device", cu.MemcpyDtoH(unsafe.Pointer(&data[0]), cu.DevicePtr(from), int64(len(data))))
}

// Sync implements gpu.Card.
func (c *Card) Sync() error {
	c.staged = 0
	return explain("waiting for the device", cu.Synchronize())
}

// Launch implements gpu.Card. cu copies 8 bytes for each pointer into one array,
// and the driver reads the kernel's one struct from where the first was put.
func (c *Card) Launch(l gpu.Launch) error {
	c.words = c.words[:0]
	for i := range l.Args {
		c.words = append(c.words, unsafe.Pointer(&l.Args[i]))
	}
	err := c.functions[l.Size/8][l.Kernel].Launch(l.X, l.Y, 1, l.Threads, 1, 1, l.SharedBytes, cu.NoStream, c.words)
	if clear(c.words); err != nil {
		return explain("launching "+l.Kernel.Name(l.Size), err)
	}
	return nil
}
