package cpu

import (
	"math"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// winogradStep computes any tensor of a convolution by Winograd's minimal filtering. It transforms
// tiles of two tensors, multiplies at each point, and transforms the products back: a 3 x 3 window then
// takes a quarter of the multiplications. Shapes that gain nothing are left to the direct step.
//
// The products are C = A B. A has a patch of the source's tiles, for a slab of its planes. B and C have a strip
// of the other planes: B of the filter and C of the target, or for ConvFilter B of the result and C of the filter.
// A task takes some rows of C, for a band of strips, through its part of the sum.
type winogradStep struct {
	convolution
	direct      step
	chosen      bool
	directBound bool

	source, target side
	algorithm      algorithm
	slabs          patching // the filter's tiles: one for each plane of the source
	strip          int
	band, bands    int
	parts          int
	shares         bool // the filter is transformed once for all tasks

	a, b, c  tiler
	kernels  map[[3]int]kernel.SpectralKernel // by tiles, planes of the slab, and groups of the strip
	partials partials
}

func (s *winogradStep) forFilter() bool { return s.Op == ir.ConvFilter }

func (s *winogradStep) bind(rows int) {
	s.stack, s.batch = s.Stack.At(rows), s.Batch.At(rows)
	s.source, s.target = s.sides()
	s.chosen = s.choose()
	if direct, ok := s.direct.(*convStep); ok {
		if direct.after = s.after; s.chosen {
			direct.after = nil
		}
	}
	if s.directBound = false; !s.chosen {
		s.bindDirect()
		return
	}
	s.strip = kernel.SpectralGroups * s.Lanes
	s.startWorkers(s.machine, math.MaxInt, s.stack*s.directWork()*s.Lanes/4)
	if s.forFilter() {
		s.cutFilter()
		s.workers = s.workers[:min(len(s.workers), s.tasks())]
		s.bindParts(&s.partials, s.parts)
	} else {
		s.cutWithCells(rows)
	}
	s.prepareTilers()
	s.compile()
}

// bindDirect waits until the direct step is needed, which spares most programs its kernels.
func (s *winogradStep) bindDirect() {
	if !s.directBound {
		s.direct.bind(s.rows)
		s.directBound = s.failure == nil
	}
}

func (s *winogradStep) tasks() int {
	if s.forFilter() {
		return s.stack * s.parts * s.slabs.count() * s.bands
	}
	return s.stack * s.patches.count() * s.bands
}

func (s *winogradStep) strips() int { return ceilDiv(s.target.planes, s.strip) }

func (s *winogradStep) sharedTasks() int { return s.stack * s.strips() * s.slabs.count() }

func (s *winogradStep) prepareTilers() {
	down, along := &s.algorithm[0], &s.algorithm[1]
	source, target := s.tensors(0)
	s.a = tiler{machine: s.machine, down: down.source, along: along.source, patches: s.patches, tensor: source}
	s.b = tiler{machine: s.machine, down: down.filter, along: along.filter, patches: s.slabs, tensor: s.weights(nil, 0)}
	s.c = tiler{machine: s.machine, down: down.target, along: along.target, patches: s.patches, tensor: target}
	if s.forFilter() {
		s.b, s.c = s.c, s.b
	}
	s.c.back = true
	s.a.prepare(s.source.planes, s.slabs.size[0], s.workers)
	s.b.prepare(s.target.planes, s.strip, s.workers)
	s.c.prepare(s.target.planes, s.strip, s.workers)
	waiting := s.band
	if !s.forFilter() && s.slabs.count() == 1 {
		waiting = s.strip
	}
	for _, w := range s.workers {
		w.packedA.reserve(s.a.bytes(s.slabs.size[0]))
		w.packedB.reserve(s.b.bytes(s.strip))
		w.produced.reserve(s.c.bytes(waiting))
	}
	if s.shares {
		s.shared.reserve(s.sharedTasks() * s.b.bytes(s.strip))
	}
}

func (s *winogradStep) compile() {
	s.kernels = map[[3]int]kernel.SpectralKernel{}
	lines := [...]int{ceilDiv(len(s.a.lines), ceilDiv(min(s.band, s.target.planes), s.strip)), len(s.b.lines), len(s.c.lines)}
	if s.shares {
		lines[1] = 0
	}
	for _, tiles := range s.patches.sizes() {
		for _, slab := range s.slabs.sizes() {
			for _, strip := range edges(s.target.planes, s.strip) {
				p := kernel.Spectral{
					Points: s.algorithm.points(), Rows: tiles, Depth: slab, Groups: ceilDiv(strip, s.Lanes),
					A: s.a.spectra, B: s.b.spectra, C: s.c.spectra, Transposed: s.forFilter(), Lines: lines,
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
		team.run((*filterTransform)(s), s.sharedTasks(), len(s.workers))
	}
	team.run(s, s.tasks(), len(s.workers))
	finite := true
	for i := range s.workers {
		finite = s.workers[i].grid.Finite() && finite
	}
	if finite {
		s.partials.combine(s.buffers[s.Filter])
		return
	}
	if s.bindDirect(); !s.directBound {
		s.fault, s.failure = s.failure, nil
		return
	}
	s.direct.run()
	s.after.allCells()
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

// term is one slab of one patch, as a term of a task's sum.
type term struct {
	a, b, c     planes // the first from the slab on
	ofA         patch
	ofB, ofC    patch
	slab, band  span
	stack       int
	first, last bool
}

// termsOf returns the patches that a task sums over for ConvFilter, and else the slabs.
func (s *winogradStep) termsOf(task int) span {
	if !s.forFilter() {
		return span{0, s.slabs.count()}
	}
	part, count := task/s.bands/s.slabs.count()%s.parts, s.patches.count()
	first := part * count / s.parts
	return span{first, (part+1)*count/s.parts - first}
}

// term returns one of termsOf a task.
func (s *winogradStep) term(task, i int) (t term) {
	terms, rest := s.termsOf(task), task/s.bands
	t.band, t.first, t.last = span{0, s.target.planes}.piece(task%s.bands, s.band), i == terms.first, i == terms.end()-1
	if s.forFilter() {
		slab, rest := rest%s.slabs.count(), rest/s.slabs.count()
		t.stack, t.ofB, t.ofC = rest/s.parts, s.patches.patch(i), s.slabs.patch(slab)
		t.a, t.b = s.tensors(t.stack)
		t.c, t.ofA, t.slab = s.weights(s.partials.at(s.buffers[s.Filter], rest%s.parts, 0, s.Size), t.stack), t.ofB, t.ofC.samples
	} else {
		t.stack, t.ofB, t.ofC = rest/s.patches.count(), s.slabs.patch(i), s.patches.patch(rest%s.patches.count())
		t.a, t.c = s.tensors(t.stack)
		t.b, t.ofA, t.slab = s.weights(s.buffers[s.Filter], t.stack), t.ofC, t.ofB.samples
	}
	t.a = t.a.from(0, t.slab.first)
	return t
}

func (s *winogradStep) task(worker, index int) {
	terms := s.termsOf(index)
	next := s.term(index, terms.first)
	for i := terms.first; i < terms.end(); i++ {
		t := next
		if !t.last {
			next = s.term(index, i+1)
		} else if index+1 < s.tasks() { // which is most likely this worker's too
			next = s.term(index+1, s.termsOf(index+1).first)
		}
		s.add(worker, &t, &next)
	}
}

// add takes a term into the sums, and after the last takes those to their tensor. The products fetch what is needed next.
func (s *winogradStep) add(worker int, t, next *term) {
	w := &s.workers[worker]
	s.a.move(w, w.packedA.at(0), t.a, t.slab.count, t.ofA)
	args, strips := &w.spectral, ceilDiv(t.band.count, s.strip)
	args.A, args.B, args.C, args.Accumulate = w.packedA.at(0), w.packedB.at(0), w.produced.at(0), 1
	if t.first {
		args.Accumulate = 0
	}
	args.Ahead[0] = s.a.ahead(next.a, next.ofA)
	for i := range strips {
		strip := t.band.piece(i, s.strip)
		if s.shares {
			args.B = s.shared.at(((t.stack*s.strips()+strip.first/s.strip)*s.slabs.count() + t.slab.first/s.slabs.size[0]) * s.b.bytes(s.strip))
		} else if s.b.move(w, args.B, t.b.from(0, strip.first), strip.count, t.ofB); i+1 < strips {
			args.Ahead[1] = s.b.ahead(t.b.from(0, strip.end()), t.ofB)
		} else {
			args.Ahead[1] = s.b.ahead(next.b.from(0, next.band.first), next.ofB)
		}
		if !t.first || !t.last { // a sum of one term leaves at once, and so every strip can use the same memory
			args.C = w.produced.at(i * s.c.bytes(s.strip))
		}
		c := t.c.from(0, strip.first)
		if args.Ahead[2] = (kernel.Fetches{}); t.last {
			args.Ahead[2] = s.c.ahead(c, t.ofC)
		}
		if s.kernels[[3]int{t.ofA.pixels(), t.slab.count, ceilDiv(strip.count, s.Lanes)}].Run(args); !t.last {
			continue
		}
		s.c.move(w, args.C, c, strip.count, t.ofC)
		rows, width := s.c.down.places(t.ofC.rows).overlap(span{0, s.c.down.size}), s.c.along.size
		s.after.cellsOf(worker, t.ofC.samples, strip.first, span{rows.first * width, rows.count * width})
	}
}
