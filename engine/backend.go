package engine

import (
	"errors"
	"fmt"
	"sync"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// Backend is a place to run programs. Wherever one is asked for, nil means the
// CPU with default settings.
type Backend backend.Handle

// CPUSettings configures the cpu back end. The zero value is the fastest.
type CPUSettings struct {
	// Threads bounds the cores used; 0 means GOMAXPROCS. Results do not depend on it.
	Threads int
	// Kernel is "avx512", "avx2", "neon" or "portable". Empty means the best that the
	// processor has.
	Kernel string
}

// CPU returns the back end of tuned kernels on the host's cores.
func CPU(settings CPUSettings) (*Backend, error) {
	device, err := cpu.New(settings.Kernel, settings.Threads)
	if err != nil {
		return nil, err
	}
	return (*Backend)(backend.NewHandle(device)), nil
}

// Gorgonia returns the reference back end, which builds each program as a
// Gorgonia graph and runs it on the tape machine. It is slow.
func Gorgonia() *Backend { return (*Backend)(backend.NewHandle(gorgon.Device{})) }

// Name returns "cpu", "gorgonia" or "cuda:N".
func (b *Backend) Name() string { return b.device().Name() }

// Kernel names the code that does the arithmetic, such as "avx512".
func (b *Backend) Kernel() string { return b.device().Kernel() }

// Wait returns when the back end has done all that was started, with any error
// from that work. Reading an array waits too, so this is needed only for timing.
func (b *Backend) Wait() error { return b.device().Sync() }

// PeakLoop returns a loop of multiply-adds that touch no memory, on all the CPU's threads, and
// the floating-point operations in each of its n turns. Timing it gives the ceiling that a
// program's speed is judged by. Other back ends give [errors.ErrUnsupported].
func (b *Backend) PeakLoop(dtype tensor.Dtype) (loop func(n int), operations float64, err error) {
	const rounds = 1 << 16
	host, isCPU := b.device().(*cpu.Device)
	if !isCPU {
		return nil, 0, fmt.Errorf("%s has no peak loop: %w", b.Name(), errors.ErrUnsupported)
	}
	element, err := tensors.DTypeOf(dtype)
	if err != nil {
		return nil, 0, err
	}
	kernels, err := kernel.For(host.Kernel(), element)
	if err != nil {
		return nil, 0, err
	}
	burn, err := kernels.Burn()
	if err != nil {
		return nil, 0, err
	}
	return func(n int) {
		var threads sync.WaitGroup
		for range host.Threads() {
			threads.Go(func() {
				for range n {
					burn(rounds)
				}
			})
		}
		threads.Wait()
	}, 2 * rounds * kernel.BurnVectors * float64(kernels.Lanes*host.Threads()), nil
}

func (b *Backend) device() backend.Device { return cpu.OrDefault((*backend.Handle)(b)) }

func (b *Backend) team() backend.Team { return (*backend.Handle)(b).Team() }
