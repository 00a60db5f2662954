// Package gpu runs plans on a CUDA card. It chooses kernels and their shapes, and
// reaches the driver only through Card, so it needs no cgo.
package gpu

import (
	"errors"
	"fmt"
	"sync"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Device is the cuda back end.
type Device struct {
	name    string
	onTrial bool // a path that fails is the self-test's to announce

	mutex    sync.Mutex
	card     Card
	options  Options
	untested Path            // what SelfTest has left until it is needed
	off      map[Path]string // why each path that was asked for is not in use
	library  *library
	link     link
	indices  indexWatch
	// failure is the first error that left the card's memory in an unknown state.
	// Every later call returns it.
	failure  error
	suspects Path // the fast paths that the unfinished work takes
	// These are freed once the work that uses them is done.
	retired       []kernels.Address
	retiredGraphs []Graph
}

// New returns the device cuda:index.
func New(index int, card Card, options Options) *Device {
	return newDevice(fmt.Sprint("cuda:", index), card, options)
}

func newDevice(name string, card Card, options Options) *Device {
	return &Device{name: name, card: card, options: options, off: map[Path]string{}, library: newLibrary(), indices: indexWatch{numbers: map[string]int{}}}
}

// Name implements backend.Device.
func (d *Device) Name() string { return d.name }

// Kernel implements backend.Device.
func (d *Device) Kernel() string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.options.kernel()
}

// use runs work with the card to itself. It returns the device's failure, if there
// is one by then, and else the error of work, from which the device recovers.
func (d *Device) use(work func() error) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.failure != nil || !d.check(d.card.Enter()) {
		return d.failure
	}
	defer d.card.Leave()
	if err := work(); d.failure == nil {
		return err
	}
	return d.failure
}

// check records a failure, and reports whether there has been none.
func (d *Device) check(err error) bool { return d.checkPath(err, 0) }

// checkPath is check for a call that some fast paths made. A fault may come from any unfinished work.
func (d *Device) checkPath(err error, paths Path) bool {
	if err != nil && d.failure == nil {
		if errors.Is(err, ErrFault) {
			paths = d.suspects
		}
		d.failure = fmt.Errorf("%s: %w", d.name, blame(err, paths))
	}
	return d.failure == nil
}

// earlyBytes take about as long to cross the bus as the three more calls that an early upload needs.
const earlyBytes = 64 << 10

func (d *Device) upload(to kernels.Address, data []byte) {
	path := d.options.Paths & Uploads
	if len(data) < earlyBytes {
		path = 0
	}
	d.suspects |= path
	d.checkPath(d.card.Upload(to, data, path != 0), path)
}

// Sync implements backend.Device.
func (d *Device) Sync() error {
	return d.use(func() error {
		if err := d.settle(); err != nil {
			return err
		}
		return d.badIndex()
	})
}

// settle waits for the card, and frees what has been retired.
func (d *Device) settle() error {
	d.check(d.card.Sync())
	for _, graph := range d.retiredGraphs {
		d.check(graph.Free())
	}
	for _, at := range d.retired {
		d.check(d.card.Free(at))
	}
	d.suspects, d.retired, d.retiredGraphs = 0, d.retired[:0], nil
	return d.failure
}

// Reserve implements backend.Device.
func (d *Device) Reserve(bytes int64) error {
	const trivial = 1 << 20 // not worth a call that may take longer than a step
	if bytes < trivial {
		return nil
	}
	return d.use(func() error { return d.reserve(bytes) })
}

func (d *Device) reserve(bytes int64) error {
	if bytes <= d.available() {
		return nil
	}
	if err := d.settle(); err != nil || bytes <= d.available() {
		return err
	}
	return d.shortage(bytes)
}

func (d *Device) available() int64 {
	free, err := d.card.Available()
	d.check(err)
	return free
}

func (d *Device) shortage(bytes int64) error {
	return &hostmem.ShortageError{Need: bytes, Have: d.available(), Kind: "memory on " + d.name}
}

// Alloc implements backend.Device.
func (d *Device) Alloc(bytes int) (backend.Memory, error) {
	m := &memory{device: d}
	err := d.use(func() error {
		err := m.allocate(bytes)
		if err == nil && bytes > 0 {
			d.check(d.card.Zero(m.at, bytes))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// obtain returns new memory. If the card is full it frees what it can first.
func (d *Device) obtain(bytes int) (kernels.Address, error) {
	at, err := d.card.Alloc(bytes)
	if errors.Is(err, ErrFull) && d.settle() == nil {
		at, err = d.card.Alloc(bytes)
	}
	if errors.Is(err, ErrFull) {
		return 0, d.shortage(int64(bytes))
	}
	d.check(err)
	return at, d.failure
}

// Target says what the steps here can do.
var Target = plan.Target{Strided: true, ProductEpilogues: true, Bands: 256}

// Compile implements backend.Device.
func (d *Device) Compile(f *ir.Func, state int) (backend.Compiled, error) {
	p, err := Target.Build(f, state)
	if err != nil {
		return nil, err
	}
	c := compiled{p, d}
	r, err := c.runner()
	if err == nil && r.convolves {
		err = d.admitDNN()
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

type compiled struct {
	*plan.Plan
	device *Device
}

func (c compiled) runner() (*runner, error) {
	return newRunner(&machine{Device: c.device, dtype: c.DType, size: c.DType.Size(), arguments: make([]argument, c.Arguments())}, c.Plan)
}

// NewRunner implements backend.Compiled. The first run compiles and allocates.
func (c compiled) NewRunner() (backend.Runner, error) { return c.runner() }

// WorkBytes implements backend.Compiled.
func (c compiled) WorkBytes(rows int) int64 {
	r, _ := c.runner() // Compile has seen that it succeeds
	c.device.mutex.Lock()
	defer c.device.mutex.Unlock()
	var bytes int64
	for _, w := range r.wants(rows) {
		bytes += int64(w.bytes)
	}
	return bytes
}
