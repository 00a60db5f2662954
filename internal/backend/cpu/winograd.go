package cpu

import (
	"math"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// leastPlanes is the fewest channels and filters that repay the transforms.
const leastPlanes = 8

// winogradStep computes any tensor of a convolution by Winograd's minimal filtering. It transforms
// tiles of two tensors, multiplies at each point, and transforms the products back: a 3 x 3 window then
// takes a quarter of the multiplications. Shapes that gain nothing are left to the direct step.
//
// The products are C = A B. A has the tiles of the source, for a slab of its planes. B and C have a strip
// of the other planes: B of the filter and C of the target, or for ConvFilter B of the result and C of the filter.
// A task takes some rows of C and a band of strips through its part of the sum.
type winogradStep struct {
	convolution
	direct step
	chosen bool

	source, target side
	a, b, c        tiler
	kernels        map[[3]int]kernel.SpectralKernel // by tiles, planes of the slab, and groups
	slabs          patching                         // the filter's tiles: one for each plane of the source
	strip          int
	band, bands    int
	parts          int
	partials       partials
	shares         bool // the filter is transformed once for all tasks
}

func (s *winogradStep) forFilter() bool { return s.Op == ir.ConvFilter }

func (s *winogradStep) bind(rows int) {
	s.direct.bind(rows)
	s.stack, s.batch = s.Stack.At(rows), s.Batch.At(rows)
	s.source, s.target = s.sides()
	var axes [2]bilinear
	if axes, s.chosen = s.choose(); s.chosen {
		s.divide(axes)
		s.compile(axes)
	}
}

// choose returns the fastest algorithm for each axis, and whether they beat the direct step.
func (s *winogradStep) choose() (best [2]bilinear, ok bool) {
	w, op := &s.Window, s.Op
	stride := max(area(w.Image), area(w.Result), s.Channels*area(w.Size)) * s.Size
	if min(s.Channels, s.Filters) < leastPlanes || stride > kernel.MaxStride {
		return best, false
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
	// Costs are in multiply-adds of whole vectors. The direct kernels reach four fifths of the peak.
	least := ceilDiv(s.batch*area(w.Result), s.Lanes) * s.Channels * s.Filters * area(w.Size) * 5 / 4
	for _, down := range choices[0] {
		for _, along := range choices[1] {
			if cost := s.cost(&down, &along); cost < least {
				best, least, ok = [2]bilinear{down, along}, cost, true
			}
		}
	}
	return best, ok
}

func (s *winogradStep) cost(down, along *bilinear) int {
	const perPoint, perPixel = 4, 4 // of a transform, and of the interleaving
	tiles, points := s.batch*down.tiles*along.tiles, down.source.Rows*along.source.Rows
	transform := func(down, along *tiling) int { return perPoint*points + perPixel*down.step*along.step }
	sources, targets := ceilDiv(s.source.planes, s.Lanes), ceilDiv(s.target.planes, s.Lanes)
	return tiles*(points*s.source.planes*targets+sources*transform(&down.source, &along.source)+targets*transform(&down.target, &along.target)) +
		s.source.planes*targets*transform(&down.filter, &along.filter)
}

// divide cuts the work. The slabs, and for ConvFilter the patches and parts, decide the order of summation, and so cannot follow the threads.
func (s *winogradStep) divide(axes [2]bilinear) {
	whole, points := [3]int{s.batch, axes[0].tiles, axes[1].tiles}, axes[0].source.Rows*axes[1].source.Rows
	s.strip = kernel.SpectralGroups * s.Lanes
	slab, room, band := 64, 32, 128
	if s.forFilter() {
		slab, room, band = 32, 32, 64
	}
	slab = evenly(s.source.planes, slab, s.Lanes)
	s.slabs = patching{[3]int{s.source.planes, 1, 1}, [3]int{slab, 1, 1}, [3]int{ceilDiv(s.source.planes, slab), 1, 1}}
	s.patches, s.parts = patchesOf(whole, room, 1), 1
	if !s.forFilter() && s.slabs.count() == 1 {
		band = s.target.planes
	}
	s.cutBands(band)
	if s.forFilter() {
		s.parts = min(ceilDiv(whole[0]*whole[1]*whole[2], 64), s.patches.count(), ceilDiv(filterTasks, s.tasks()))
		s.parts = max(s.parts, ceilDiv(s.patches.count(), filterChain))
	}
	s.startWorkers(s.machine, math.MaxInt, s.multiplyAdds()/2)
	for !s.forFilter() && s.tasks() < len(s.workers) {
		if tiles := s.patches.sizes()[0]; s.band > s.strip && s.band > 2*tiles {
			s.cutBands(s.band / 2)
		} else if tiles >= 8 {
			s.patches = patchesOf(whole, tiles/2, 1)
		} else {
			break
		}
	}
	s.workers = s.workers[:min(len(s.workers), s.tasks())]
	s.shares = !s.forFilter() && s.patches.count() > 2 && s.stack*points*s.Channels*s.Filters*s.Size <= 16<<20
}

func (s *winogradStep) cutBands(most int) {
	s.band = roundUp(evenly(s.target.planes, most, s.strip), s.strip)
	s.bands = ceilDiv(s.target.planes, s.band)
}

func (s *winogradStep) tasks() int {
	if s.forFilter() {
		return s.stack * s.parts * s.slabs.count() * s.bands
	}
	return s.stack * s.bands * s.patches.count()
}

func (s *winogradStep) compile(axes [2]bilinear) {
	down, along := &axes[0], &axes[1]
	source, target := s.tensors(0)
	s.a = tiler{machine: s.machine, down: down.source, along: along.source, patches: s.patches, tensor: source}
	s.b = tiler{machine: s.machine, down: down.filter, along: along.filter, patches: s.slabs, tensor: s.weights(nil, 0)}
	s.c = tiler{machine: s.machine, down: down.target, along: along.target, patches: s.patches, tensor: target}
	if s.forFilter() {
		s.b, s.c = s.c, s.b
		s.partials.reduce = ir.Sum
		s.partials.bind(s.runner, s.parts, s.bytes(s.Filter)/s.Size)
	}
	s.c.back = true
	s.a.prepare(s.source.planes, s.workers)
	s.b.prepare(s.target.planes, s.workers)
	s.c.prepare(s.target.planes, s.workers)
	for _, w := range s.workers {
		w.packedA.reserve(s.a.bytes(s.slabs.size[0]))
		w.packedB.reserve(s.b.bytes(s.strip))
		w.produced.reserve(s.c.bytes(s.band))
	}
	if s.shares {
		s.shared.reserve(s.stack * s.strips() * s.slabs.count() * s.b.bytes(s.strip))
	}
	s.kernels = map[[3]int]kernel.SpectralKernel{}
	for _, tiles := range s.patches.sizes() {
		for _, slab := range s.slabs.sizes() {
			for _, strip := range edges(s.target.planes, s.strip) {
				p := kernel.Spectral{
					Points: s.a.down.Rows * s.a.along.Rows, Rows: tiles, Depth: slab, Groups: ceilDiv(strip, s.Lanes),
					A: s.a.spectra, B: s.b.spectra, C: s.c.spectra, Transposed: s.forFilter(),
				}
				if p.Transposed {
					p.Rows, p.Depth = slab, tiles
				}
				k, err := s.Spectral(p)
				s.note(err)
				s.kernels[[3]int{tiles, slab, p.Groups}] = k
			}
		}
	}
}

func (s *winogradStep) strips() int { return ceilDiv(s.target.planes, s.strip) }

// weights sees a filter as a sample for each plane of the source, with a channel for each of the target.
func (s *winogradStep) weights(filter unsafe.Pointer, stack int) planes {
	w := s.Window.Size
	return planes{unsafe.Add(filter, stack*s.Filters*s.Channels*area(w)*s.Size), s.source.weights, s.target.weights, w[1] * s.Size, s.Size}
}

// run leaves infinities and NaNs to the direct step, since a transform spreads them over its tile.
func (s *winogradStep) run() {
	if !s.chosen {
		s.direct.run()
		return
	}
	if s.shares {
		team.run((*filterTransform)(s), s.stack*s.strips()*s.slabs.count(), len(s.workers))
	}
	team.run(s, s.tasks(), len(s.workers))
	finite := true
	for i := range s.workers {
		finite = s.workers[i].grid.Finite() && finite
	}
	if !finite {
		s.direct.run()
	} else if s.forFilter() {
		s.partials.combine(s.buffers[s.Filter])
	}
}

// filterTransform is the job that fills the shared memory, by stack, strip and slab.
type filterTransform winogradStep

func (f *filterTransform) task(worker, index int) {
	s := (*winogradStep)(f)
	slab, rest := index%s.slabs.count(), index/s.slabs.count()
	strip := span{0, s.target.planes}.piece(rest%s.strips(), s.strip)
	filter := s.weights(s.buffers[s.Filter], rest/s.strips())
	s.b.move(&s.workers[worker], s.shared.at(index*s.b.bytes(s.strip)), filter.from(0, strip.first), strip.count, s.slabs.patch(slab))
}

func (s *winogradStep) task(worker, index int) {
	w, perStack := &s.workers[worker], s.tasks()/s.stack
	stack, index := index/perStack, index%perStack
	source, target := s.tensors(stack)
	if s.forFilter() {
		slab, part, count := index/s.bands%s.slabs.count(), index/s.bands/s.slabs.count(), s.patches.count()
		filter := s.weights(s.partials.at(s.buffers[s.Filter], part, 0, s.Size), stack)
		first, end := part*count/s.parts, (part+1)*count/s.parts
		for i := first; i < end; i++ {
			s.term(w, term{source, target, filter, stack, index % s.bands, slab, i, i == first, i == end-1})
		}
		return
	}
	filter := s.weights(s.buffers[s.Filter], stack)
	for slab := range s.slabs.count() {
		s.term(w, term{source, filter, target, stack, index % s.bands, slab, index / s.bands, slab == 0, slab == s.slabs.count()-1})
	}
}

// term is one slab of one patch, as a term of a task's sum.
type term struct {
	a, b, c                  planes
	stack, band, slab, patch int
	first, last              bool
}

func (s *winogradStep) term(w *worker, t term) {
	tiles, slab := s.patches.patch(t.patch), s.slabs.patch(t.slab)
	ofB, ofC := slab, tiles
	if s.forFilter() {
		ofB, ofC = tiles, slab
	}
	s.a.move(w, w.packedA.at(0), t.a.from(0, slab.samples.first), slab.samples.count, tiles)
	args, band := &w.spectral, span{0, s.target.planes}.piece(t.band, s.band)
	args.A, args.B, args.C, args.Accumulate = w.packedA.at(0), w.packedB.at(0), w.produced.at(0), 1
	if t.first {
		args.Accumulate = 0
	}
	for i := range ceilDiv(band.count, s.strip) {
		strip := band.piece(i, s.strip)
		if s.shares {
			args.B = s.shared.at(((t.stack*s.strips()+strip.first/s.strip)*s.slabs.count() + t.slab) * s.b.bytes(s.strip))
		} else {
			s.b.move(w, args.B, t.b.from(0, strip.first), strip.count, ofB)
		}
		if !t.first || !t.last { // a sum of one term leaves at once, and so every strip can use the same memory
			args.C = w.produced.at(i * s.c.bytes(s.strip))
		}
		s.kernels[[3]int{tiles.pixels(), slab.samples.count, ceilDiv(strip.count, s.Lanes)}].Run(args)
		if t.last {
			s.c.move(w, args.C, t.c.from(0, strip.first), strip.count, ofC)
		}
	}
}
