package cpu

import (
	"math"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// This file chooses a winogradStep's algorithm and its tasks. Costs are in multiply-adds of whole vectors.

const (
	// leastPlanes is the fewest channels and filters that repay the transforms.
	leastPlanes = 8
	// A patch has about so many tiles of 6 x 6 points, or more of fewer, and a slab so many planes. They then fit the second cache.
	usualTiles, patchPoints, slabPlanes = 32, usualTiles * 36, 64
	// sharedBytes is the most that a filter may take once it is transformed for all tasks.
	sharedBytes = 16 << 20
)

// algorithm has one bilinear for the rows and one for the columns.
type algorithm [2]bilinear

func (a *algorithm) points() int { return a[0].source.Rows * a[1].source.Rows }

// costs is the work of taking one tile of a group of planes to or from its points.
type costs struct{ source, filter, target int }

func (s *winogradStep) costsOf(a *algorithm) costs {
	of := func(down, along *tiling) int { return 4*a.points() + s.Lanes/2*down.step*along.step }
	wait := s.Lanes / 2 * area(s.Window.Size) // for a filter that is large enough to matter, and so not in cache
	return costs{of(&a[0].source, &a[1].source), of(&a[0].filter, &a[1].filter) + wait, of(&a[0].target, &a[1].target)}
}

// work returns the cost of some tiles of so many planes of the target, apart from the filter's transform.
func (s *winogradStep) work(a *algorithm, tiles, planes int) int {
	const leastRows = 4 // fewer sums wait for one another
	c, targets := s.costsOf(a), ceilDiv(planes, s.Lanes)
	return max(tiles, leastRows)*a.points()*s.source.planes*targets + tiles*(ceilDiv(s.source.planes, s.Lanes)*c.source+targets*c.target)
}

func (s *winogradStep) filterWork(a *algorithm, planes int) int {
	return s.source.planes * ceilDiv(planes, s.Lanes) * s.costsOf(a).filter
}

// directWork is for kernels that reach four fifths of the peak, and for what slows them.
func (s *winogradStep) directWork() int {
	w := &s.Window
	weights := s.Channels * s.Filters * area(w.Size)
	work := ceilDiv(s.batch*area(w.Result), s.Lanes) * weights * 5 / 4
	switch s.Op {
	case ir.ConvImage: // it reads the filter across its rows
		work += 2 * weights
	case ir.ConvFilter: // it sums the lanes of a vector for each weight
		work += 9 * weights
	}
	if w.Stride[1] > 1 {
		copies, moves := min(w.Size[0], w.Stride[0])*w.Size[1], s.Moves(kernel.Line{Count: w.Result[1], ToStep: s.Size, FromStep: w.Stride[1] * s.Size})
		work += 4 * s.batch * s.Channels * w.Result[0] * copies * moves
	}
	return work
}

// choose sets the fastest algorithm, and reports whether it beats the direct step.
func (s *winogradStep) choose() (ok bool) {
	w, op := &s.Window, s.Op
	stride := max(area(w.Image), area(w.Result), s.Channels*area(w.Size)) * s.Size
	if min(s.Channels, s.Filters) < leastPlanes || stride > kernel.MaxStride {
		return false
	}
	if s.forFilter() {
		op = ir.Conv
	}
	var choices [2][]bilinear
	for axis := range choices {
		for m := 1; m <= mostResults; m++ {
			if b, ok := newBilinear(op, w, axis, m); ok {
				choices[axis] = append(choices[axis], b)
			}
		}
	}
	least := s.directWork()
	for _, down := range choices[0] {
		for _, along := range choices[1] {
			a := algorithm{down, along}
			if work := s.work(&a, s.batch*down.tiles*along.tiles, s.target.planes) + s.filterWork(&a, s.target.planes); work < least {
				s.algorithm, least, ok = a, work, true
			}
		}
	}
	return ok
}

func (s *winogradStep) tiles() [3]int {
	return [3]int{s.batch, s.algorithm[0].tiles, s.algorithm[1].tiles}
}

func (s *winogradStep) cutSlabs(most int) {
	s.slabs = patchesOfSize([3]int{s.source.planes, 1, 1}, [3]int{evenly(s.source.planes, most, s.Lanes), 1, 1})
}

func (s *winogradStep) cutBands(most int) {
	s.band = roundUp(evenly(s.target.planes, most, s.strip), s.strip)
	s.bands = ceilDiv(s.target.planes, s.band)
}

// cutFilter is for ConvFilter. The patches and parts decide the order of summation, and so cannot follow the threads.
func (s *winogradStep) cutFilter() {
	s.patches, s.parts = patchesOf(s.tiles(), max(usualTiles, patchPoints/s.algorithm.points()), 1), 1
	// A part costs about four tiles more. Short ones are made only until the smallest blocks of the filter are enough.
	parts := func(block, tiles, tasks int) int {
		s.cutSlabs(block)
		s.cutBands(block)
		return min(ceilDiv(s.patches.count(), ceilDiv(tiles, s.patches.sizes()[0])), ceilDiv(tasks, s.tasks()))
	}
	short := parts(16, 2*usualTiles, filterTasks)
	s.parts = max(short, parts(slabPlanes, 8*usualTiles, 2*filterTasks), ceilDiv(s.patches.count(), filterChain))
	for workers := len(s.workers); s.tasks() < 4*workers && s.tasks()%workers != 0; {
		if slab := s.slabs.size[0]; s.band > s.strip && s.band >= slab {
			s.cutBands(s.band / 2)
		} else if slab > s.Lanes && s.tasks() < workers {
			s.cutSlabs(slab / 2)
		} else {
			break
		}
	}
}

// cutTarget is for the other ops. It takes the patches and bands that its workers would finish first,
// since only the slabs decide the order of summation. A patch has a multiple of so many rows of tiles, if that is not 0.
func (s *winogradStep) cutTarget(unit int) {
	a, whole, workers := &s.algorithm, s.tiles(), len(s.workers)
	s.cutSlabs(slabPlanes)
	s.parts = 1
	cut := func(room, band int, shares bool) {
		if s.patches = patchesOf(whole, room, 1); unit > 0 {
			s.patches = patchesOfSize(whole, [3]int{s.patches.size[0], evenly(whole[1], room/whole[2], unit), whole[2]})
		}
		s.cutBands(band)
		s.shares = shares
	}
	usual, widest := max(usualTiles/2, patchPoints/a.points()), s.target.planes
	if s.slabs.count() > 1 { // the sums of a whole band wait in memory
		widest = min(widest, 2*slabPlanes)
	}
	least, bestRoom, bestBand, bestShares := math.MaxInt, 0, 0, false
	for room := usual; room >= max(usual/8, 1); room /= 2 {
		for band := widest; band == widest || 2*band > s.strip; band /= 2 {
			for _, shares := range [...]bool{false, true} {
				if cut(room, band, shares); shares && s.stack*a.points()*s.Channels*s.Filters*s.Size > sharedBytes {
					continue
				}
				if work := s.longestWork(workers); work < least {
					least, bestRoom, bestBand, bestShares = work, room, band, shares
				}
			}
		}
	}
	cut(bestRoom, bestBand, bestShares)
}

// longestWork returns the cost of the busiest worker's tasks.
func (s *winogradStep) longestWork(workers int) int {
	const call = 512 // what each group of planes costs a task besides
	a, band := &s.algorithm, min(s.band, s.target.planes)
	before, filter := 0, s.filterWork(a, band)
	if s.shares { // it is written to a far cache, and read from there
		far := s.source.planes * a.points()
		before = parallelWork + s.stack*(s.filterWork(a, s.target.planes)+2*far*ceilDiv(s.target.planes, s.Lanes))/min(workers, s.sharedTasks())
		filter = far * ceilDiv(band, s.Lanes)
	}
	task := s.work(a, s.patches.sizes()[0], band) + filter + call*ceilDiv(s.source.planes+band, s.Lanes)
	return before + ceilDiv(s.tasks(), workers)*task
}

// cellRows returns the fewest rows of tiles, from least on, whose pixels can be a cell of an epilogue, or 0.
func (s *winogradStep) cellRows(least int) int {
	whole, row := s.tiles(), s.algorithm[0].target.step*s.target.size[1]
	for rows := min(least, whole[1]); rows*whole[2]*s.algorithm.points() <= 2*patchPoints; rows++ {
		if rows == whole[1] || rows*row%s.Lanes == 0 {
			return rows
		}
	}
	return 0
}

// cutWithCells is cutTarget that binds the epilogue in cells, where it can. Cells that take sums cannot follow the threads.
func (s *winogradStep) cutWithCells(rows int) {
	const leastCell = 256 // pixels of a plane that repay the end of a sum
	row, unit := s.algorithm[0].target.step*s.target.size[1], 0
	if s.after.divisible() && s.after.reduces() {
		unit = s.cellRows(ceilDiv(leastCell, row))
	}
	s.cutTarget(unit)
	s.workers = s.workers[:min(len(s.workers), s.tasks())]
	if size := s.patches.size; s.after.divisible() && !s.after.reduces() && s.patches.counts[2] == 1 && s.cellRows(size[1]) == size[1] {
		unit = size[1]
	}
	if unit > 0 {
		s.after.bind(rows, cells{rows: s.strip, cols: unit * row, workers: len(s.workers)})
	}
}
