//go:build cudadrv

// Package nvidia reaches NVIDIA's driver, through gorgonia.org/cu, and cuBLAS and cuDNN. All
// are loaded at run time, so a binary needs none to start.
package nvidia

// #cgo LDFLAGS: -Wl,--as-needed -L${SRCDIR} -ldl
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"gorgonia.org/cu"

	"github.com/violin/violin/cuda/internal/gpu"
)

// The oldest driver that reads our PTX, and the oldest cards that run it.
const (
	leastDriver     = 12000
	leastCapability = 75
)

var load = sync.OnceValue(func() error {
	runtime.LockOSThread() // the loader's message belongs to the thread
	defer runtime.UnlockOSThread()
	var started C.CUresult
	if complaint := C.violin_load_driver(&started); complaint != nil {
		return fmt.Errorf("no NVIDIA driver was found (%s)", C.GoString(complaint))
	}
	if started == C.CUDA_ERROR_NO_DEVICE {
		return errNoCard
	}
	if started != C.CUDA_SUCCESS {
		return fmt.Errorf("the NVIDIA driver did not start: %s", describe(started))
	}
	if version := cu.Version(); version < leastDriver {
		return fmt.Errorf("the NVIDIA driver is for CUDA %d.%d, and 12.0 (driver 525) or later is needed", version/1000, version%1000/10)
	}
	return nil
})

var errNoCard = errors.New("the NVIDIA driver found no GPU")

// Info describes a card.
type Info struct {
	Name         string
	Major, Minor int // the compute capability
	Memory       int64
	Bandwidth    int64 // bytes a second
}

// List describes the cards. There is at least one, unless there is an error.
func List() ([]Info, error) {
	if err := load(); err != nil {
		return nil, err
	}
	count, err := cu.NumDevices()
	if err != nil {
		return nil, explain("counting the GPUs", err)
	}
	if count == 0 {
		return nil, errNoCard
	}
	cards := make([]Info, count)
	for i := range cards {
		if cards[i], err = inspect(i); err != nil {
			return nil, explain(fmt.Sprint("inspecting GPU ", i), err)
		}
	}
	return cards, nil
}

func inspect(index int) (info Info, err error) {
	device, err := cu.GetDevice(index)
	if err != nil {
		return info, err
	}
	var errs [6]error
	var kilohertz, bits int
	info.Name, errs[0] = device.Name()
	info.Major, errs[1] = device.Attribute(cu.ComputeCapabilityMajor)
	info.Minor, errs[2] = device.Attribute(cu.ComputeCapabilityMinor)
	info.Memory, errs[3] = device.TotalMem()
	kilohertz, errs[4] = device.Attribute(cu.MemoryClockRate)
	bits, errs[5] = device.Attribute(cu.GlobalMemoryBusWidth)
	info.Bandwidth = 2 * 1000 * int64(kilohertz) * int64(bits) / 8 // data moves on both edges of the clock
	return info, errors.Join(errs[:]...)
}

// describe asks the driver, since cu prints the newer codes as bare numbers.
func describe(code C.CUresult) string {
	var name, text *C.char
	if C.cuGetErrorName(code, &name) != C.CUDA_SUCCESS || C.cuGetErrorString(code, &text) != C.CUDA_SUCCESS {
		return fmt.Sprint("error ", int(code))
	}
	return fmt.Sprintf("%s (%s)", C.GoString(text), C.GoString(name))
}

// explain rewords an error of cu's, if there is one.
func explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	code := cu.Success
	if !errors.As(err, &code) {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return failure(doing, C.CUresult(code))
}

// failure says what a code means. A kernel's fault or a loss surfaces in whichever
// call comes next, so that call is not named.
func failure(doing string, code C.CUresult) error {
	switch code {
	case C.CUDA_SUCCESS:
		return nil
	case C.CUDA_ERROR_ILLEGAL_ADDRESS, C.CUDA_ERROR_MISALIGNED_ADDRESS, C.CUDA_ERROR_ILLEGAL_INSTRUCTION,
		C.CUDA_ERROR_INVALID_ADDRESS_SPACE, C.CUDA_ERROR_INVALID_PC, C.CUDA_ERROR_HARDWARE_STACK_ERROR, C.CUDA_ERROR_LAUNCH_FAILED, C.CUDA_ERROR_LAUNCH_TIMEOUT:
		return fmt.Errorf("%w: %s", gpu.ErrFault, describe(code))
	case C.CUDA_ERROR_UNKNOWN, C.CUDA_ERROR_NO_DEVICE, C.CUDA_ERROR_DEVICE_UNAVAILABLE, C.CUDA_ERROR_DEINITIALIZED,
		C.CUDA_ERROR_CONTEXT_IS_DESTROYED, C.CUDA_ERROR_ECC_UNCORRECTABLE:
		return fmt.Errorf("the device is lost or unavailable: %s", describe(code))
	}
	return fmt.Errorf("%s: %s", doing, describe(code))
}
