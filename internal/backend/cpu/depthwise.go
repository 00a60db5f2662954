package cpu

import (
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

const (
	laneBytes  = 28 << 10 // of the grids that a task works on, so that they stay in the first cache
	laneRoom   = 8 << 20  // the most that they may take
	laneTask   = 16 << 10 // elements to aim for in a task
	lanePlanes = 64       // a group whose filter has more planes than this is better as a product
	laneChain  = 256      // the most pixels that a filter's gradient adds one after another
)

// laneStep does a stack of convolutions that have few channels each, such as a depthwise one, with a
// lane for each. A task takes a vector's worth of groups, a band of rows and some samples. It transposes
// those into grids, where no stride, padding or short row wastes a lane, and transposes the target back.
//
// For the filter's gradient the source is the image, and the target, which is then read, the result.
type laneStep struct {
	convolution
	groups, samples        int
	down, along            laneAxis
	source, target, filter laneTensor
	in, out, taps          laneGrid // of those three
	tile                   [2]int
	band                   int // places down
	chunk, perTask         int // the samples in the grids, and in a task
	blocks, parts          int // of the groups, and of the samples

	bands    []laneBand
	weights  laneMove
	product  kernel.LaneProduct
	tiles    []kernel.LaneTile
	phases   []lanePhase
	partials partials
	args     []laneArgs
}

// laneBand is some rows of the target, and those of the source that they read.
type laneBand struct {
	first          [2]int // the bytes from a plane's start to those rows, in the source and in the target
	shape          [3]int // the rows of padding above, of the source and of the target; equal bands share their lists
	source, target laneMove
	pixels         []kernel.Tap // for the filter's gradient, by sample
}

// lanePhase is the pixels of the target that use the same taps.
type lanePhase struct {
	first int // in the target's grid
	taps  []kernel.Tap
}

type laneArgs struct {
	turns kernel.Turns
	tiles kernel.LaneTiles
	_     [line]byte
}

// suits lays out the grids, and reports whether this is the way to do the convolution.
func (s *laneStep) suits(rows int) bool {
	w := &s.Window
	s.stack, s.batch = s.Stack.At(rows), s.Batch.At(rows)
	s.groups, s.samples = s.stack, s.batch
	s.source = s.tensor(s.Image, s.Channels, w.Image, w.Interleaved.Image)
	s.target = s.tensor(s.Result, s.Filters, w.Result, w.Interleaved.Result)
	s.filter = laneTensor{buffer: s.Filter, channels: s.Filters * s.Channels, size: w.Size, group: s.Filters * s.Channels * area(w.Size) * s.Size}
	if s.stack == 1 && s.filter.channels == 1 && s.Op != ir.ConvFilter { // a pool, whose planes share one filter
		s.groups, s.samples = s.batch, 1
		s.source.group, s.target.group, s.filter.group = s.source.sample, s.target.sample, 0
	}
	if 2*s.groups < s.Lanes || max(s.source.group, s.target.group, s.filter.group) > kernel.MaxStride {
		return false
	}
	if s.Op == ir.ConvImage {
		s.source, s.target = s.target, s.source
	}
	s.down, s.along = newLaneAxis(w, 0, s.Op == ir.ConvImage), newLaneAxis(w, 1, s.Op == ir.ConvImage)
	if extent := max(s.down.reach(s.down.places), s.along.reach(s.along.places), s.down.step, s.along.step); extent > laneRoom {
		return false
	}
	s.layOut()
	return s.in.sample+s.out.sample+s.taps.sample <= laneRoom
}

func (s *laneStep) tensor(buffer, channels int, size [2]int, interleaved bool) laneTensor {
	bytes := channels * area(size) * s.Size
	if interleaved {
		return laneTensor{buffer, channels, size, bytes, s.stack * bytes}
	}
	return laneTensor{buffer, channels, size, s.batch * bytes, bytes}
}

func (s *laneStep) layOut() {
	const halos = 4 // a band is so many times as high as the rows that it shares with the next, at least
	down, along, vector := &s.down, &s.along, s.Lanes*s.Size
	cols := max(along.reach(along.places), along.source-along.low)
	row := (s.source.channels*down.stride*cols + s.target.channels*down.step*along.target) * vector
	s.band = evenly(down.places, max(laneBytes/row, halos*(down.high-down.low)/down.stride), 1)
	places, window := [2]int{s.band, along.places}, s.Window.Size
	tiled := &places
	if s.Op == ir.ConvFilter {
		tiled = &window
	}
	s.tile = kernel.LaneTileFor(tiled[0], tiled[1])
	*tiled = [2]int{roundUp(tiled[0], s.tile[0]), roundUp(tiled[1], s.tile[1])}
	s.in = newLaneGrid(s.source.channels, down.reach(s.band), cols, vector)
	s.out = newLaneGrid(s.target.channels, places[0]*down.step, places[1]*along.step, vector)
	s.taps = newLaneGrid(s.filter.channels, window[0], window[1], vector)
}

func (s *laneStep) bind(int) {
	down := &s.down
	s.chunk = evenly(s.samples, laneBytes/(s.in.sample+s.out.sample), 1)
	s.perTask = evenly(s.samples, max(laneTask*s.Size, 8*s.taps.sample)/max(s.in.sample, s.out.sample), s.chunk)
	s.blocks, s.parts = ceilDiv(s.groups, s.Lanes), ceilDiv(s.samples, s.perTask)
	s.weights = s.newLaneMove(&s.filter, s.filter.size[0], s.taps, 0, 1, s.Op == ir.ConvFilter)
	s.bands = s.bands[:0]
	for first := 0; first < down.places; first += s.band {
		read := span{first*down.stride + down.low, down.reach(min(s.band, down.places-first))}
		inside, rows := read.overlap(span{0, down.source}), span{0, down.target}.overlap(span{first * down.step, s.band * down.step})
		next := laneBand{shape: [3]int{inside.first - read.first, inside.count, rows.count}}
		if before := len(s.bands) - 1; before >= 0 && s.bands[before].shape == next.shape {
			next = s.bands[before]
		} else {
			next.source = s.newLaneMove(&s.source, inside.count, s.in, s.in.at(0, 0, next.shape[0], -s.along.low), s.chunk, false)
			next.target = s.newLaneMove(&s.target, rows.count, s.out, 0, s.chunk, s.Op != ir.ConvFilter)
			next.pixels = s.listPixels(rows.count)
		}
		next.first = [2]int{min(inside.first, down.source-1) * s.along.source * s.Size, rows.first * s.along.target * s.Size}
		s.bands = append(s.bands, next)
	}
	s.tiles, s.phases = s.tiles[:0], s.phases[:0]
	spec := kernel.Lanewise{Rows: s.tile[0], Cols: s.tile[1]}
	if s.Op == ir.ConvFilter {
		s.listWeights(&spec)
	} else {
		s.listPlaces(&spec)
	}
	var err error
	s.product, err = s.LaneProduct(spec)
	s.note(err)
	s.startWorkers(s.machine, s.tasks(), s.stack*s.batch*area(s.Window.Result)*(s.filter.channels*area(s.Window.Size)+2*moveCost))
	s.args = make([]laneArgs, len(s.workers))
	for _, w := range s.workers {
		w.packedA.reserve(s.taps.sample)
		w.packedB.reserve(s.chunk*s.in.sample + spec.Rows*spec.BRow + spec.Cols*spec.BCol) // a tile may overhang
		w.turned.reserve(s.chunk * s.out.sample)
	}
}

// listPlaces makes tiles of the target's pixels, which sum over the channels and the window.
func (s *laneStep) listPlaces(k *kernel.Lanewise) {
	down, along := &s.down, &s.along
	k.BRow, k.BCol, k.CRow, k.CCol = down.stride*s.in.row, along.stride*s.in.vector, down.step*s.out.row, along.step*s.out.vector
	perSource, perTarget := 1, s.Channels // planes of the filter
	if s.Op == ir.ConvImage {
		perSource, perTarget = perTarget, perSource
	}
	for plane := range s.chunk * s.target.channels {
		for row := 0; row < s.band; row += k.Rows {
			for col := 0; col < along.places; col += k.Cols {
				s.tiles = append(s.tiles, kernel.LaneTile{
					A: plane % s.target.channels * perTarget * s.taps.plane,
					B: plane/s.target.channels*s.in.sample + row*k.BRow + col*k.BCol,
					C: plane*s.out.plane + row*k.CRow + col*k.CCol,
				})
			}
		}
	}
	for row, downs := range down.phases {
		for col, alongs := range along.phases {
			p := lanePhase{first: s.out.at(0, 0, row, col)}
			for channel := range s.source.channels {
				for _, d := range downs {
					for _, a := range alongs {
						p.taps = append(p.taps, kernel.Tap{
							A: s.taps.at(0, channel*perSource, d.index, a.index), B: s.in.at(0, channel, d.offset-down.low, a.offset-along.low),
						})
					}
				}
			}
			s.phases = append(s.phases, p)
		}
	}
}

// listWeights makes tiles of the filter, which sum over the result's pixels.
func (s *laneStep) listWeights(k *kernel.Lanewise) {
	w := &s.Window
	k.BRow, k.BCol, k.CRow, k.CCol, k.Adds = w.Dilation[0]*s.in.row, w.Dilation[1]*s.in.vector, s.taps.row, s.taps.vector, true
	for plane := range s.filter.channels {
		for row := 0; row < w.Size[0]; row += k.Rows {
			for col := 0; col < w.Size[1]; col += k.Cols {
				s.tiles = append(s.tiles, kernel.LaneTile{
					A: plane / s.Channels * s.out.plane, B: plane%s.Channels*s.in.plane + row*k.BRow + col*k.BCol, C: s.taps.at(0, plane, row, col),
				})
			}
		}
	}
	s.partials.reduce = ir.Sum
	s.partials.bind(s.runner, s.parts*len(s.bands), s.bytes(s.Filter)/s.Size)
}

// listPixels returns the terms of a filter's gradient in so many rows of the result.
func (s *laneStep) listPixels(rows int) (pixels []kernel.Tap) {
	for sample := 0; sample < s.chunk && s.Op == ir.ConvFilter; sample++ {
		for i := range rows * s.along.target {
			row, col := i/s.along.target, i%s.along.target
			pixels = append(pixels, kernel.Tap{A: s.out.at(sample, 0, row, col), B: s.in.at(sample, 0, row*s.down.stride, col*s.along.stride)})
		}
	}
	return pixels
}

func (s *laneStep) tasks() int { return s.parts * s.blocks * len(s.bands) }

func (s *laneStep) run() {
	team.run(s, s.tasks(), len(s.workers))
	s.partials.combine(s.buffers[s.Filter])
}

// lanePlace is the work of one task, or what is left of it.
type lanePlace struct {
	part, group, band int
	samples           span
}

func (s *laneStep) place(task int) lanePlace {
	part := task / len(s.bands) / s.blocks
	return lanePlace{part, task / len(s.bands) % s.blocks * s.Lanes, task % len(s.bands), span{0, s.samples}.piece(part, s.perTask)}
}

// offsets returns where a place starts in the source and in the target.
func (s *laneStep) offsets(p lanePlace) (source, target int) {
	return p.group*s.source.group + p.samples.first*s.source.sample + s.bands[p.band].first[0],
		p.group*s.target.group + p.samples.first*s.target.sample + s.bands[p.band].first[1]
}

func (s *laneStep) task(worker, index int) {
	w, turns, t, at := &s.workers[worker], &s.args[worker].turns, &s.args[worker].tiles, s.place(index)
	band, last, filter := &s.bands[at.band], at.group+s.Lanes >= s.groups, at.group*s.filter.group
	taps, in, out := w.packedA.at(0), w.packedB.at(0), w.turned.at(0)
	clear(w.packedB.data[:s.chunk*s.in.sample]) // the padding
	if s.Op == ir.ConvFilter {
		clear(w.packedA.data[:s.taps.sample])
	} else {
		s.weights.run(turns, s.buffers[s.Filter], filter, filter+s.Lanes*s.filter.group, taps, 1, last)
	}
	for at.samples.count > 0 {
		samples := min(s.chunk, at.samples.count)
		source, target := s.offsets(at)
		at.samples = span{at.samples.first + samples, at.samples.count - samples}
		next := at
		if at.samples.count == 0 {
			next = s.place(index + 1)
		}
		nextSource, nextTarget := s.offsets(next)
		band.source.run(turns, s.buffers[s.source.buffer], source, nextSource, in, samples, last)
		if s.Op != ir.ConvFilter {
			t.A, t.B, t.Tiles = taps, in, s.tiles[:len(s.tiles)/s.chunk*samples]
			for _, p := range s.phases {
				t.C, t.Taps = w.turned.at(p.first), p.taps
				s.product.Run(t)
			}
		}
		if band.target.run(turns, s.buffers[s.target.buffer], target, nextTarget, out, samples, last); s.Op == ir.ConvFilter {
			t.A, t.B, t.C, t.Tiles = out, in, taps, s.tiles
			for pixels := band.pixels[:len(band.pixels)/s.chunk*samples]; len(pixels) > 0; pixels = pixels[len(t.Taps):] {
				t.Taps = pixels[:min(len(pixels), laneChain)]
				s.product.Run(t)
			}
		}
	}
	if s.Op == ir.ConvFilter {
		s.weights.run(turns, s.partials.at(s.buffers[s.Filter], at.part*len(s.bands)+at.band, 0, s.Size), filter, filter, taps, 1, last)
	}
}
