package cpu

import (
	"sync/atomic"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

// listedRows is how many rows a kernel moves in one call.
const listedRows = 256

// indexStep is what a gather and a scatter share. Rows of one element are moved in Go, as the
// processor's own instructions for that are no faster, and longer ones are listed for a kernel.
type indexStep[T raw.Float] struct {
	items
	plan.Indexing
	in, indices, out      int
	length, listed, width int
	liner                 kernel.Liner
	invalid               atomic.Bool
}

// measure returns the cost of moving a row.
func (s *indexStep[T]) measure(rows int) int {
	s.length, s.listed, s.width = int(s.Length), s.Count.At(rows), s.Width.At(rows)
	return s.scalarCost() + s.width*moveCost
}

func (s *indexStep[T]) prepare(adds bool) {
	if s.width == 1 {
		return
	}
	s.liner = s.machine.liner(kernel.Line{Count: s.width, ToStep: s.Size, FromStep: s.Size, Adds: adds, Listed: true})
	for i := range s.workers {
		s.workers[i].lines.List = make([]kernel.Offsets, listedRows)
	}
}

// complete runs the tasks, and reports the first index that any found invalid.
func (s *indexStep[T]) complete(j job) {
	if s.share(j); !s.invalid.Swap(false) {
		return
	}
	for _, index := range elements[T](s.runner, s.indices) {
		if !ir.ValidIndex(float64(index), s.length) {
			s.fault = ir.IndexError(s.Node, float64(index), s.length)
			return
		}
	}
}

// indicesOf returns those of a matrix of the batch.
func (s *indexStep[T]) indicesOf(matrix int) []T {
	if s.Shared {
		matrix = 0
	}
	return elements[T](s.runner, s.indices)[matrix*s.listed:][:s.listed]
}

// moveRows has the kernel move, in order, the rows whose indices lie in a span. Each advances
// the two sides by its index times byIndex, and by its place times byPlace. It reports whether all were valid.
func (s *indexStep[T]) moveRows(l *kernel.Lines, indices []T, wanted span, byIndex, byPlace kernel.Offsets) bool {
	for first := 0; first < len(indices); first += listedRows {
		list, n := l.List[:listedRows], 0
		for i, index := range indices[first:min(first+listedRows, len(indices))] {
			row, place := int(index), first+i
			if uint(row) >= uint(s.length) || T(row) != index {
				return false
			}
			list[n] = kernel.Offsets{To: row*byIndex.To + place*byPlace.To, From: row*byIndex.From + place*byPlace.From}
			if uint(row-wanted.first) < uint(wanted.count) {
				n++
			}
		}
		l.List = list[:n]
		s.liner.Run(l)
	}
	return true
}

// gatherStep has an item for each row that it lists.
type gatherStep[T raw.Float] struct{ indexStep[T] }

func (s *gatherStep[T]) bind(rows int) {
	cost := s.measure(rows)
	s.divide(s.Batch.At(rows)*s.listed, cost)
	s.prepare(false)
}

func (s *gatherStep[T]) run() { s.complete(s) }

func (s *gatherStep[T]) task(worker, task int) {
	l, row := &s.workers[worker].lines, s.width*s.Size
	in, out := elements[T](s.runner, s.in), elements[T](s.runner, s.out)
	item, end := s.span(task)
	for matrix, skip := item/s.listed, item%s.listed; item < end; matrix, skip = matrix+1, 0 {
		indices := s.indicesOf(matrix)[skip:min(s.listed, skip+end-item)]
		var valid bool
		if s.width == 1 {
			valid = gatherElements(out[item:], in[matrix*s.length:][:s.length], indices)
		} else {
			l.To, l.From = s.at(s.out, item*s.width), s.at(s.in, matrix*s.length*s.width)
			valid = s.moveRows(l, indices, span{0, s.length}, kernel.Offsets{From: row}, kernel.Offsets{To: row})
		}
		if item += len(indices); !valid {
			s.invalid.Store(true)
		}
	}
}

// gatherElements reports whether all the indices were valid.
func gatherElements[T raw.Float](out, table, indices []T) bool {
	out = out[:len(indices)]
	for i, index := range indices {
		at := int(index)
		if uint(at) >= uint(len(table)) || T(at) != index {
			return false
		}
		out[i] = table[at]
	}
	return true
}
