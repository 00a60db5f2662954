// Package cpu runs plans on the host's cores.
//
// Sums are cut into parts by shape alone, and those are combined in a
// fixed order, so results do not depend on the number of threads.
package cpu

import (
	"fmt"
	"runtime"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/hostmem"
)

// maxThreads is far beyond any machine, and stops a typing slip from exhausting memory.
const maxThreads = 4096

// Device is the cpu back end.
type Device struct {
	level   string
	threads int
	kernels [2]*kernel.Set // by element type
}

// New returns a device. An empty level means the fastest, and 0 threads all cores.
func New(level string, threads int) (*Device, error) {
	if threads < 0 || threads > maxThreads {
		return nil, fmt.Errorf("the number of threads must be from 0 to %d, not %d", maxThreads, threads)
	}
	d := &Device{level: level, threads: threads}
	if level == "" {
		d.level = kernel.Fastest()
	}
	if threads == 0 {
		d.threads = runtime.GOMAXPROCS(0)
	}
	for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
		var err error
		if d.kernels[dtype], err = kernel.For(d.level, dtype); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Name implements backend.Device.
func (d *Device) Name() string { return "cpu" }

// Kernel implements backend.Device.
func (d *Device) Kernel() string { return d.level }

// Threads returns the most threads that a step uses.
func (d *Device) Threads() int { return d.threads }

// Sync implements backend.Device. A run on the CPU has ended when it returns.
func (d *Device) Sync() error { return nil }

// Reserve implements backend.Device.
func (d *Device) Reserve(bytes int64) error { return hostmem.Reserve(bytes) }

// Alloc implements backend.Device.
func (d *Device) Alloc(bytes int) (backend.Memory, error) { return Alloc(bytes) }

// Borrow implements backend.Borrower.
func (d *Device) Borrow(data []byte) backend.Memory { return &Memory{data} }

// Compile implements backend.Device.
func (d *Device) Compile(f *ir.Func, state int) (backend.Compiled, error) {
	p, err := plan.Target{Strided: true, Placed: true, Channelwise: true, ProductEpilogues: true, ConvEpilogues: true, Maxima: true, Tiled: true}.Build(f, state)
	if err != nil {
		return nil, err
	}
	return compiled{p, d}, nil
}

type compiled struct {
	*plan.Plan
	device *Device
}

func (c compiled) NewRunner() (backend.Runner, error) {
	m := &machine{Set: c.device.kernels[c.DType], dtype: c.DType, threads: c.device.threads}
	return newRunner(m, c.Plan), nil
}

// OrDefault returns the device of a handle, or the fastest CPU device if it has none.
func OrDefault(h *backend.Handle) backend.Device {
	if h != nil && h.Device() != nil {
		return h.Device()
	}
	d, _ := New("", 0) // the defaults are always valid
	return d
}
