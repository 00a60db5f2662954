package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	channelTile   = 32 << 10 // bytes of each array to aim for in a task
	channelAhead  = 512      // bytes to prefetch ahead, along a plane and on into the next channel's
	channelShare  = 16 << 10 // a channel may have so many bytes for each channel, or else they make too few tasks
	widestChannel = 2 << 20  // bytes beyond which a channel stays in no cache
	mostSamples   = 512      // that are added one after another
)

// channelStep takes a few channels through all the stages of a plan.Channelwise, so that only the first pass
// waits for memory, and no worker for another. If the channels are few and large it runs the stages one by one.
type channelStep struct {
	*runner
	*plan.Channelwise
	stages          []channelStage
	whole           []*fusedStep
	samples, pixels int // the rows and the columns of a channel
	channels, tile  int // in all, and in a task; no tile means one stage at a time
	workers         []*workspace
}

type channelStage struct {
	sweeper
	perPixel bool
	last     kernel.Sweep // of a stage that is not, for the last task's channels
	moves    []int        // for each array, the bytes between channels
	passing  []int        // and its place in a worker's memory, or -1
}

func newChannelStep(r *runner, c *plan.Channelwise) *channelStep {
	s := &channelStep{runner: r, Channelwise: c}
	for _, f := range c.Stages {
		s.stages = append(s.stages, channelStage{sweeper: planeSweeper(r, f, min(1-c.Axis, len(f.Outer))), perPixel: len(f.Outer) > 0})
	}
	return s
}

func (s *channelStep) bind(rows int) {
	s.samples, s.channels, s.pixels = s.Shape[1-s.Axis].At(rows), s.Shape[s.Axis].At(rows), s.Shape[2].At(rows)
	bytes := s.samples * s.pixels * s.Size
	if s.tile = 0; bytes > min(s.channels*channelShare, widestChannel) || s.samples > mostSamples {
		for i, f := range s.Stages {
			if i == len(s.whole) {
				s.whole = append(s.whole, newFusedStep(s.runner, f))
			}
			s.whole[i].bind(rows)
		}
		return
	}
	work := 0
	for _, f := range s.Stages {
		work += len(f.Outer) * (len(f.Code) + len(f.Stores) + moveCost) * s.channels * s.samples * roundUp(s.pixels, s.Lanes)
	}
	// No sum depends on the tile, so it may follow the threads.
	s.tile = evenly(s.channels, min(channelTile/bytes, s.channels/max(4*s.workersWorth(work), 1)), 1)
	s.workers = s.workersFor(ceilDiv(s.channels, s.tile), work)
	for i := range s.stages {
		s.bindStage(&s.stages[i], roundUp(s.tile*bytes, line)+line)
	}
}

// bindStage gives each passing array so many bytes of a worker's memory.
func (s *channelStep) bindStage(stage *channelStage, room int) {
	var err error
	if stage.perPixel {
		stage.place(s.samples, s.pixels)
		stage.sweep, err = s.Stacked(stage.formula, s.pixels, kernel.Strided)
	} else {
		stage.shape(1, s.tile, kernel.Cached)
		stage.last, err = s.Sweep(stage.formula, (s.channels-1)%s.tile+1, kernel.Cached)
	}
	s.note(err)
	stage.moves, stage.passing = stage.moves[:0], stage.passing[:0]
	for i, w := range stage.walks {
		move, at := stage.strides[i].col, slices.Index(s.Passing, w.buffer)
		if at >= 0 {
			at, move, stage.strides[i].row = at*room, s.samples*s.pixels*s.Size, s.pixels*s.Size
		} else if stage.perPixel {
			move = w.along(s.Axis).At(s.rows) * s.Size
		}
		stage.moves, stage.passing = append(stage.moves, move), append(stage.passing, at)
	}
	stage.reserveFor(s.workers)
	for _, w := range s.workers {
		w.temps.reserve(stage.last.Scratch)
		w.produced.reserve(len(s.Passing) * room)
	}
}

func (s *channelStep) run() {
	if s.tile > 0 {
		team.run(s, ceilDiv(s.channels, s.tile), len(s.workers))
		return
	}
	for _, stage := range s.whole {
		stage.run()
	}
}

func (s *channelStep) task(worker, index int) {
	w, channels := s.workers[worker], span{0, s.channels}.piece(index, s.tile)
	for i := range s.stages {
		stage, r := &s.stages[i], &w.region
		for j, a := range stage.strides {
			w.cursors[j] = kernel.Cursor{At: unsafe.Add(s.buffers[a.buffer], a.offset+channels.first*stage.moves[j]), Row: a.row}
			if stage.passing[j] >= 0 {
				w.cursors[j].At = w.produced.at(stage.passing[j])
			}
		}
		r.Cursors, r.Rows, r.Cols, r.Ahead = w.cursors, 1, channels.count, channelAhead
		switch {
		case stage.perPixel:
			r.Rows, r.Cols, r.Planes, r.Moves = s.samples, s.pixels, channels.count, stage.moves
			stage.finish(w)
		case channels.count == s.tile:
			stage.finish(w)
		default:
			stage.last.Run(r, w.temps.at(0))
		}
	}
}
