package gpu

import (
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/raw"
)

// Linker is a Card that can sum with other ranks' cards through NCCL.
type Linker interface {
	// LoadNCCL loads the library, or says why there is none.
	LoadNCCL() (whyNot string, err error)
	// Invite fills in the name by which the ranks find each other, and Link joins them.
	Invite(name []byte) error
	Link(name []byte, rank, size int) error
	// StartSum sums elements of so many bytes in place, after the work so far and beside the work that follows.
	StartSum(at kernels.Address, count, size int) (turn int, err error)
	// FinishSum has later work wait for a sum.
	FinishSum(turn int) error
}

// LinkNameBytes is the length of NCCL's name for a group.
const LinkNameBytes = 128

// link is how a device's sums travel.
type link struct {
	group  *comm.Group
	nccl   Linker // nil if they go through the host
	whyNot string
}

// Join lets a group's sums go through NCCL, if every rank can load it and it gives right sums. Else they go through the host.
func (d *Device) Join(g *comm.Group) error {
	linker, links := d.card.(Linker)
	if !links || d.link.group == g {
		return nil
	}
	whyNot, err := linker.LoadNCCL()
	if err := g.Agree(err); err != nil {
		return err
	}
	var absent error
	if whyNot != "" {
		absent = errors.New(whyNot)
	}
	if absent = g.Agree(absent); absent != nil {
		d.link = link{group: g, whyNot: absent.Error()}
		return nil
	}
	return d.use(func() error {
		if failure := d.tryNCCL(linker, g); failure != nil {
			if d.link = (link{group: g, whyNot: failure.Error()}); g.Rank() == 0 {
				log.Printf("violin: the ranks go on without their fast path \"nccl\": %v", failure)
			}
		} else {
			d.link = link{group: g, nccl: linker}
		}
		return nil
	})
}

// NCCL reports whether the device has joined other ranks, and if so why it does without NCCL, or "".
func (d *Device) NCCL() (joined bool, whyNot string) { return d.link.group != nil, d.link.whyNot }

func (d *Device) tryNCCL(linker Linker, g *comm.Group) (err error) {
	name := make([]byte, LinkNameBytes)
	if g.Rank() == 0 {
		err = linker.Invite(name)
	}
	if err = g.Agree(err); err == nil {
		err = g.Merge(name)
	}
	if err == nil {
		err = g.Agree(linker.Link(name, g.Rank(), g.Size()))
	}
	for _, count := range []int{1, 100003} { // NCCL has other methods for long arrays
		for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
			if err == nil {
				err = g.Agree(d.testSum(linker, g, dtype, count))
			}
		}
	}
	return err
}

// testSum adds small whole numbers, which is exact in any order.
func (d *Device) testSum(linker Linker, g *comm.Group, dtype ir.DType, count int) error {
	own, want := make([]float64, count), make([]float64, count)
	for i := range own {
		own[i], want[i] = float64((g.Rank()+1)*(1+i%7)), float64(g.Size()*(g.Size()+1)/2*(1+i%7))
	}
	data, block := raw.Encode(dtype, own), memory{device: d}
	if err := g.Agree(block.allocate(len(data))); err != nil {
		return err
	}
	defer block.retire()
	d.upload(block.at, data)
	turn, err := linker.StartSum(block.at, count, dtype.Size())
	if err == nil {
		err = errors.Join(linker.FinishSum(turn), d.card.Download(data, block.at))
	}
	if err == nil && !slices.Equal(raw.Decode[float64](dtype, data), want) {
		return fmt.Errorf("its sum of %d elements of %v is wrong", count, dtype)
	}
	return err
}

// startSum begins a sum over ranks. Either way involves the host, so a program that has one is no graph.
type startSum struct {
	*runner
	*plan.StartSum
	copy    copyStep
	turn    int
	staged  []byte
	pending comm.Pending
}

func newStartSum(r *runner, s *plan.StartSum) *startSum {
	whole := plan.Part{In: s.In, Shape: ir.Shape{s.Size}, InStrides: ir.Shape{1}, OutStrides: ir.Shape{1}}
	return &startSum{runner: r, StartSum: s, copy: copyStep{r, &plan.Copy{Out: s.Out, Parts: []plan.Part{whole}}}}
}

func (s *startSum) bind(rows int) { s.copy.bind(rows) }

func (s *startSum) onCards() bool {
	return s.Group == nil || s.link.nccl != nil && s.link.group == s.Group
}

func (s *startSum) run() {
	if s.stopWriting(); s.onCards() {
		if s.In != s.Out {
			s.copy.run()
		}
		if s.Group != nil && s.failure == nil {
			var err error
			s.turn, err = s.link.nccl.StartSum(s.address(s.Out), s.Size.At(s.rows), s.size)
			s.check(err)
		}
		return
	}
	if bytes := s.bytes(s.In); bytes > cap(s.staged) {
		s.staged = raw.NewBytes(bytes)
	}
	if s.staged = s.staged[:s.bytes(s.In)]; s.check(s.card.Download(s.staged, s.address(s.In))) {
		s.fault = s.Group.Start(&s.pending, s.staged, s.dtype)
	}
}

type finishSum struct{ *startSum }

func (finishSum) bind(int) {}

func (f finishSum) run() {
	switch {
	case f.Group == nil:
	case f.onCards():
		f.check(f.link.nccl.FinishSum(f.turn))
	default:
		if f.fault = f.Group.Finish(&f.pending); f.fault == nil {
			f.upload(f.address(f.Out), f.staged)
		}
	}
}
