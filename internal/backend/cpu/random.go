package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

// randomStep has an item for each draw.
type randomStep[T raw.Float] struct {
	items
	*plan.Random
	drawer kernel.Drawer
}

func (s *randomStep[T]) bind(rows int) {
	var err error
	s.drawer, err = s.Drawer()
	s.note(err)
	s.divide(s.Count.At(rows)*s.Draws.At(rows), s.scalarCost())
}

func (s *randomStep[T]) run() { s.share(s) }

func (s *randomStep[T]) task(worker, task int) {
	words, draws := int(s.Words), s.Draws.At(s.rows)
	keys, out := elements[T](s.runner, s.Keys), elements[T](s.runner, s.Out)
	for at, end := s.span(task); at < end; {
		row, counter := at/draws, at%draws
		seed, run := ir.Seed(keys[row*words:][:words]), out[at:min(end, (row+1)*draws)]
		draw(s.drawer, &s.workers[worker].draws, run, seed, s.Skipped+counter)
		at += len(run)
	}
}

// draw fills a run with the values of a seed from a counter on.
func draw[T raw.Float](drawer kernel.Drawer, args *kernel.Draws, run []T, seed uint64, counter int) {
	for i := drawer.Run(args, unsafe.Pointer(&run[0]), seed, counter, len(run)); i < len(run); i++ {
		run[i] = T(ir.Uniform(seed, counter+i))
	}
}
