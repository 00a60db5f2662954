package cpu

import (
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

// carryEvery is how many additions a row of the table takes before its sum is carried off.
const carryEvery = 128

// scatterStep has an item for each band of rows of each matrix that it fills. An item goes through
// all the indices in order, so the order of summation does not depend on the bands.
type scatterStep[T raw.Float] struct {
	indexStep[T]
	band, bands int
	carries     []carries // for each worker, if the list is long
}

// carries holds in float64 the sums of the rows that many indices name, which float32 would round away.
type carries struct {
	sums          scratch
	counts, slots []int32 // for each row of a band: its additions, and its place in sums
	rows          []int32 // the row in each place
	_             [line]byte
}

func (s *scatterStep[T]) bind(rows int) {
	batch, cost := s.Batch.At(rows), s.measure(rows)
	cost = s.listed*cost + s.length*s.width*moveCost/2
	if s.band = s.length; s.width > 1 {
		s.startWorkers(s.machine, s.threads, batch*cost)
		s.band = ceilDiv(s.length, ceilDiv(len(s.workers), batch))
	}
	s.bands = ceilDiv(s.length, s.band)
	s.divide(batch*s.bands, ceilDiv(cost, s.bands))
	s.prepare(true)
	if s.dtype != ir.Float32 || s.listed <= plan.LongList {
		s.carries = s.carries[:0]
		return
	}
	s.carries = resized(s.carries, len(s.workers))
	for i := range s.carries {
		c, places := &s.carries[i], s.length
		if s.width > 1 {
			places = min(s.band, s.listed/carryEvery)
			c.counts, c.slots, c.rows = resized(c.counts, s.band), resized(c.slots, s.band), resized(c.rows, places)
		}
		c.sums.reserve(8 * places * s.width)
	}
}

func resized[E any](list []E, length int) []E {
	if length > cap(list) {
		return make([]E, length)
	}
	return list[:length]
}

func (s *scatterStep[T]) run() { s.complete(s) }

func (s *scatterStep[T]) task(worker, task int) {
	l, row := &s.workers[worker].lines, s.width*s.Size
	in, out := elements[T](s.runner, s.in), elements[T](s.runner, s.out)
	for item, end := s.span(task); item < end; item++ {
		matrix, band := item/s.bands, span{0, s.length}.piece(item%s.bands, s.band)
		table, indices := out[(matrix*s.length+band.first)*s.width:][:band.count*s.width], s.indicesOf(matrix)
		l.To, l.From = s.at(s.out, matrix*s.length*s.width), s.at(s.in, matrix*s.listed*s.width)
		var valid bool
		switch clear(table); {
		case s.width == 1 && len(s.carries) == 0:
			valid = scatterElements(table, in[matrix*s.listed:], indices)
		case s.width == 1:
			valid = scatterManyElements(table, in[matrix*s.listed:], indices, raw.Floats[float64](s.carries[worker].sums.data)[:len(table)])
		case len(s.carries) == 0:
			valid = s.moveRows(l, indices, band, kernel.Offsets{To: row}, kernel.Offsets{From: row})
		default:
			valid = s.scatterManyRows(l, &s.carries[worker], matrix, band, table)
		}
		if !valid {
			s.invalid.Store(true)
		}
	}
}

// scatterElements reports whether all the indices were valid.
func scatterElements[T raw.Float](table, in, indices []T) bool {
	in = in[:len(indices)]
	for i, index := range indices {
		at := int(index)
		if uint(at) >= uint(len(table)) || T(at) != index {
			return false
		}
		table[at] += in[i]
	}
	return true
}

// scatterManyElements is scatterElements that goes on in sums from the first place that is named twice.
func scatterManyElements[T raw.Float](table, in, indices []T, sums []float64) bool {
	in = in[:len(indices)]
	i := 0
	for ; i < len(indices); i++ {
		at := int(indices[i])
		if uint(at) >= uint(len(table)) || T(at) != indices[i] || table[at] != 0 {
			break
		}
		table[at] += in[i]
	}
	if i == len(indices) {
		return true
	}
	for clear(sums); i < len(indices); i++ {
		at := int(indices[i])
		if uint(at) >= uint(len(sums)) || T(at) != indices[i] {
			return false
		}
		sums[at] += float64(in[i])
	}
	addCarried(table, sums)
	return true
}

// scatterManyRows adds a list of rows at a time, and then carries off the sums that are due.
func (s *scatterStep[T]) scatterManyRows(l *kernel.Lines, c *carries, matrix int, band span, table []T) bool {
	indices, row, sums, places := s.indicesOf(matrix), s.width*s.Size, raw.Floats[float64](c.sums.data), 0
	clear(c.counts)
	for first := 0; first < len(indices); first += listedRows {
		list := indices[first:min(first+listedRows, len(indices))]
		if l.From = s.at(s.in, (matrix*s.listed+first)*s.width); !s.moveRows(l, list, band, kernel.Offsets{To: row}, kernel.Offsets{From: row}) {
			return false
		}
		for _, index := range list {
			at := int(index) - band.first
			if uint(at) >= uint(band.count) {
				continue
			}
			if c.counts[at]++; c.counts[at]%carryEvery != 0 {
				continue
			}
			if c.counts[at] == carryEvery {
				c.slots[at], c.rows[places] = int32(places), int32(at)
				clear(sums[places*s.width:][:s.width])
				places++
			}
			recent, carried := table[at*s.width:][:s.width], sums[int(c.slots[at])*s.width:][:s.width]
			for i, x := range recent {
				carried[i] += float64(x)
			}
			clear(recent)
		}
	}
	for place, at := range c.rows[:places] {
		addCarried(table[int(at)*s.width:][:s.width], sums[place*s.width:])
	}
	return true
}

func addCarried[T raw.Float](recent []T, carried []float64) {
	for i, sum := range carried[:len(recent)] {
		recent[i] = T(sum + float64(recent[i]))
	}
}
