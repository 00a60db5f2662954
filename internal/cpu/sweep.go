package cpu

import (
	"math/bits"
	"unsafe"

	"github.com/violin/violin/internal/kernel"
	"github.com/violin/violin/internal/plan"
)

// tileBudget is the part of a core's first cache that a chain's tiles may fill.
const tileBudget = 32 << 10

// sweeper runs a fused step over regions of its domain, a tile at a time.
type sweeper struct {
	*runner
	*plan.Fused
	variants   [2]*chainCode // for part of a row, and for several rows
	immediates scratch

	chain      *chainCode
	rows, cols int
	tile       int // the most elements in one
	tileRows   int
	lanes      []*lane
}

// lane is one worker's view of the step.
type lane struct {
	*workspace
	slots   []kernel.Slot
	cursors []cursor
	temps   unsafe.Pointer // what the private slots were last pointed at
}

// cursor keeps a slot at the right place in an array.
type cursor struct {
	slot     int
	origin   unsafe.Pointer // the region's first element
	row, col int            // strides in bytes
}

// region is a rectangle of the domain.
type region struct{ row, col, rows, cols int }

func newSweeper(r *runner, f *plan.Fused) *sweeper {
	s := &sweeper{runner: r, Fused: f}
	s.immediates.reserve(len(f.Loads) * kernel.SplatBytes)
	for i, load := range f.Loads {
		if load.Access == plan.Immediate {
			s.Fill(s.immediates.at(i*kernel.SplatBytes), load.Value, kernel.SplatBytes/s.Size)
		}
	}
	return s
}

// shape sets the domain, and the tiles for regions that are width columns wide.
func (s *sweeper) shape(rows, cols, width int) {
	s.rows, s.cols = rows, cols
	for variant := 1; variant >= 0; variant-- {
		if s.variants[variant] == nil {
			s.variants[variant] = compileChain(s.Fused, variant == 1)
		}
		s.chain = s.variants[variant]
		fit := max(tileBudget/max(s.chain.tiles, 2), 1024) / s.Size
		s.tile, s.tileRows = 1<<(bits.Len(uint(fit))-1), 1
		if variant == 1 && rows > 1 && width == cols && 2*cols <= min(s.tile, 256) {
			s.tileRows = s.tile / cols
			return
		}
	}
}

// staff gives each worker a lane.
func (s *sweeper) staff(crew []*workspace) {
	for i, w := range crew {
		if i == len(s.lanes) {
			s.lanes = append(s.lanes, &lane{workspace: w})
		}
		w.temps.reserve(len(s.chain.private) * s.pitch())
		s.lanes[i].temps = nil
	}
}

// pitch is the distance between private slots.
func (s *sweeper) pitch() int {
	return max(roundUp(min(s.tile, s.rows*s.cols)*s.Size, line), kernel.SplatBytes) + line
}

// furnish points a lane's fixed slots at its workspace, which may have grown.
func (s *sweeper) furnish(l *lane) {
	l.temps, l.slots, l.cursors = l.workspace.temps.at(0), l.slots[:0], l.cursors[:0]
	track := func(access plan.Access) {
		c := cursor{slot: len(l.slots)}
		switch access {
		case plan.Each, plan.Produced:
			c.row, c.col = s.cols*s.Size, s.Size
		case plan.PerRow:
			c.row = s.Size
		case plan.PerCol:
			c.col = s.Size
		}
		l.slots, l.cursors = append(l.slots, kernel.Slot{Moves: -1}), append(l.cursors, c)
	}
	for i, load := range s.Loads {
		if load.Access == plan.Immediate {
			l.slots = append(l.slots, kernel.Slot{At: s.immediates.at(i * kernel.SplatBytes)})
		} else {
			track(load.Access)
		}
	}
	for _, store := range s.Stores {
		track(store.Access)
	}
	for i, tile := range s.chain.private {
		slot := kernel.Slot{At: unsafe.Add(l.temps, i*s.pitch())}
		if tile {
			slot.Moves = -1
		}
		l.slots = append(l.slots, slot)
	}
}

// aim sets a worker's cursors to the start of a region. produced holds the
// region's part of an enclosing product, densely.
func (s *sweeper) aim(worker int, r region, produced unsafe.Pointer) *lane {
	l := s.lanes[worker]
	if l.temps != l.workspace.temps.at(0) || len(l.slots) == 0 {
		s.furnish(l)
	}
	for i := range l.cursors {
		c := &l.cursors[i]
		var buffer int
		switch {
		case c.slot >= len(s.Loads):
			buffer = s.Stores[c.slot-len(s.Loads)].Buffer
		case s.Loads[c.slot].Access == plan.Produced:
			c.origin, c.row = produced, r.cols*s.Size
			continue
		default:
			buffer = s.Loads[c.slot].Buffer
		}
		c.origin = unsafe.Add(s.buffers[buffer], r.row*c.row+r.col*c.col)
	}
	return l
}

// sweep runs the chain over a region that the lane has been aimed at.
func (s *sweeper) sweep(l *lane, r region) {
	chain := &l.chain
	chain.Code, chain.Slots = s.chain.code, l.slots
	for row := 0; row < r.rows; row += s.tileRows {
		for col := 0; col < r.cols; col += s.tile {
			for i := range l.cursors {
				c := &l.cursors[i]
				l.slots[c.slot].At = unsafe.Add(c.origin, row*c.row+col*c.col)
			}
			chain.Rows, chain.Cols = min(s.tileRows, r.rows-row), min(s.tile, r.cols-col)
			s.Set.Run(chain)
		}
	}
}
