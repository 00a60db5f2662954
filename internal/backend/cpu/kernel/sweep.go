package kernel

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// Cursor is an array's part of a region.
type Cursor struct {
	At  unsafe.Pointer
	Row int
}

const (
	cursorBytes = int(unsafe.Sizeof(Cursor{}))
	cursorRow   = int(unsafe.Offsetof(Cursor{}.Row))
)

// Region is a rectangle of a fused step's domain, with a cursor for each of the formula's arrays.
type Region struct {
	Cursors    []Cursor
	Rows, Cols int
	// Ahead is the bytes to what a sweep with Strided rows prefetches in the arrays that have each element.
	Ahead int
	// A stacked sweep takes the rectangle in so many Planes, and moves each cursor by its Moves between them.
	Planes int
	Moves  []int

	groups, firstRows int   // only the first group may be short
	chain             chain // the prebuilt kernels' state
}

// GroupRows is the most rows that a Grouped sweep adds one after another. A chain of n additions
// can be off by n/4 units in the last place, and each group costs one addition more.
const GroupRows = 64

// A row of longRow vectors or more is summed in stretches of so many passes of its loop. Each starts
// from zero and is then added to the earlier ones, so that no chain is as long as the region.
const longRow, stretch = 16, 64

// shortRow is the most vectors in a row that a stacked sweep takes without a loop.
const shortRow = 8

// Groups returns the number of groups in so many rows.
func Groups(rows int) int { return (rows + GroupRows - 1) / GroupRows }

// Sweep runs a formula over a region. Its reductions are over that region alone.
type Sweep struct {
	// Scratch is the bytes of 64-byte aligned memory that a run needs.
	Scratch int
	// Grouped gives a reduction down the rows one result for each group of rows. They follow
	// one another in memory, and the cursor's Row must say so.
	Grouped bool

	set     *Set
	formula *Formula
	routine *simd.Routine
	tiling  tiling
	stacked bool
}

// sweepSpec is what a compiled sweep depends on.
type sweepSpec struct {
	formula string
	vectors int // the most whole vectors to take at once
	tail    int // the elements after the last whole vector
	strided bool
	long    bool // sums along the rows are taken a stretch at a time
	stacked int  // in a stacked sweep, the whole vectors in a row, plus 1
}

// Layout says how the regions of a sweep lie in their arrays.
type Layout int

// The layouts.
const (
	Dense   Layout = iota // whole rows, which follow one another in all arrays
	Cached                // anything else that is at hand
	Strided               // pieces of rows, each of which is worth prefetching
)

var sweeps cache[sweepSpec]

// Sweep returns the kernel for a domain with so many columns. A region must start at
// a multiple of Lanes, and end at one or at the last column.
func (s *Set) Sweep(f *Formula, cols int, layout Layout) (Sweep, error) {
	return s.sweep(f, cols, layout, false)
}

// Stacked is Sweep for regions of whole rows in several planes. No reduction may be PerCol.
func (s *Set) Stacked(f *Formula, cols int, layout Layout) (Sweep, error) {
	return s.sweep(f, cols, layout, true)
}

func (s *Set) sweep(f *Formula, cols int, layout Layout, stacked bool) (sweep Sweep, err error) {
	sweep = Sweep{set: s, formula: f, stacked: stacked}
	if !s.Compiled() {
		sweep.tiling = s.tile(f, cols, layout == Dense)
		sweep.Scratch = sweep.tiling.scratch
		return sweep, nil
	}
	spec := sweepSpec{f.key, min(cols/s.Lanes, simd.MaxCopies), cols % s.Lanes, layout == Strided, cols >= longRow*s.Lanes && slices.ContainsFunc(f.Arrays, Array.sumsAlong), 0}
	if stacked {
		spec.stacked = cols/s.Lanes + 1
	}
	if sweep.routine, err = sweeps.get(s.target, spec, func(w *simd.Writer) { spec.write(w, f) }); err == nil {
		sweep.Scratch = sweep.routine.Scratch
	}
	return sweep, err
}

// Run sweeps a region that is not empty.
func (s *Sweep) Run(r *Region, scratch unsafe.Pointer) {
	if r.groups, r.firstRows = 1, r.Rows; s.Grouped {
		r.groups, r.firstRows = Groups(r.Rows), (r.Rows-1)%GroupRows+1
	}
	for i, a := range s.formula.Arrays {
		if a.Reduce != 0 && a.Access == plan.PerCol {
			for group := range r.groups {
				s.set.Fill(unsafe.Add(r.Cursors[i].At, group*r.Cursors[i].Row), a.identity(), r.Cols)
			}
		}
	}
	if s.routine != nil {
		s.routine.Run(unsafe.Pointer(r), scratch)
		return
	}
	s.interpret(r, scratch)
	for plane := 1; s.stacked && plane < r.Planes; plane++ {
		for i, move := range r.Moves {
			r.Cursors[i].At = unsafe.Add(r.Cursors[i].At, move)
		}
		s.interpret(r, scratch)
	}
}

func (spec sweepSpec) write(w *simd.Writer, f *Formula) {
	if spec.stacked == 0 {
		spec.writePlane(w, f)
		return
	}
	var r Region
	planes := w.Reserve(8)
	w.Through(w.Move, planes, argument(unsafe.Offsetof(r.Planes)))
	w.RepeatOnceOrMore(planes, func() {
		spec.writePlane(w, f)
		last := w.NewLabel() // no pointer may leave its array
		w.Compare(planes, 1)
		w.JumpIf(x86.Zero, last)
		w.Move(x86.CX.Direct(), argument(unsafe.Offsetof(r.Cursors)))
		w.Move(x86.BX.Direct(), argument(unsafe.Offsetof(r.Moves)))
		for i := range f.Arrays {
			w.Through(w.Add, x86.CX.At(i*cursorBytes), x86.BX.At(8*i))
		}
		w.Place(last)
	})
}

func (spec sweepSpec) writePlane(w *simd.Writer, f *Formula) {
	var r Region
	left, rows := x86.CX.Direct(), x86.BX.Direct()
	k := startWalk(w, f, argument(unsafe.Offsetof(r.Cursors)), x86.R8, x86.R9, x86.R10, x86.R11, x86.R12, x86.R13, x86.R14, x86.R15)
	pass := func(b *simd.Block, copies int) {
		if spec.strided {
			k.prefetch(argument(unsafe.Offsetof(r.Ahead)), copies*w.Bytes)
		}
		b.Emit()
		w.Advance(column.Direct(), copies*w.Bytes)
	}
	earlier := map[int]x86.Operand{} // for each array that is summed in stretches, the total of those that are done
	for i, a := range f.Arrays {
		if spec.long && a.sumsAlong() {
			earlier[i] = w.Reserve(w.Bytes)
		}
	}
	row := func() {
		if vectors := spec.stacked - 1; vectors >= 0 && vectors <= shortRow {
			for copies := copiesOf(k.block(1, w.Lanes())); vectors > 0; vectors -= copies {
				pass(k.block(min(copies, vectors), w.Lanes()), min(copies, vectors))
			}
			if spec.tail > 0 {
				pass(k.block(1, spec.tail), 1)
			}
			return
		}
		w.Move(left, argument(unsafe.Offsetof(r.Cols)))
		if spec.vectors > 0 {
			one := k.block(1, w.Lanes())
			widest, copies := one, min(spec.vectors, copiesOf(one))
			if copies > 1 {
				widest = k.block(copies, w.Lanes())
			}
			if spec.long {
				k.stretches(left, copies*w.Lanes(), earlier, func() { pass(widest, copies) })
			} else {
				w.While(left, copies*w.Lanes(), func() { pass(widest, copies) })
			}
			if copies > 1 {
				w.While(left, w.Lanes(), func() { pass(one, 1) })
			}
		}
		if spec.tail > 0 {
			w.If(left, func() { k.block(1, spec.tail).Emit() })
		}
	}
	groups := w.Reserve(8)
	w.Through(w.Move, groups, argument(unsafe.Offsetof(r.groups)))
	w.Move(rows, argument(unsafe.Offsetof(r.firstRows)))
	w.RepeatOnceOrMore(groups, func() {
		k.reducing(plan.Once, earlier, func() {
			w.RepeatOnceOrMore(rows, func() {
				k.reducing(plan.PerRow, earlier, row)
				k.nextRow()
			})
		})
		k.nextGroup()
		w.Set(rows, GroupRows)
	})
}

// copiesOf returns how many vectors to take at once: enough to hide latencies,
// while their values fit the registers and their code the instruction cache.
func copiesOf(one *simd.Block) int {
	const longest = 600
	copies := simd.MaxCopies
	for copies > 1 && (copies*one.Pressure() > 2*one.Registers() || copies*one.Len() > longest) {
		copies /= 2
	}
	return copies
}

// stretches runs pass, which takes step columns, while so many are left. After each
// stretch it moves the running sums to the earlier ones.
func (k *walk) stretches(left x86.Operand, step int, earlier map[int]x86.Operand, pass func()) {
	add, restart := k.NewBlock(1, k.Lanes()), k.NewBlock(1, k.Lanes())
	for i := range k.Arrays {
		if total, ok := earlier[i]; ok {
			add.Keep(total, add.Apply(ir.Add, add.Slot(total), add.Slot(k.vectors[i])))
			restart.Keep(k.vectors[i], restart.Number(0))
		}
	}
	beyond := k.Reserve(8) // the columns after this stretch, or minus those that it lacks
	top := k.NewLabel()
	k.Place(top)
	k.Move(beyond, left)
	k.Advance(beyond, -stretch*step)
	k.If(beyond, func() { k.Set(left, stretch*step) })
	k.While(left, step, pass)
	add.Emit()
	restart.Emit()
	k.If(beyond, func() {
		k.Move(left, beyond)
		k.JumpIf(x86.Positive, top) // always, since a move keeps the flags
	})
}

// reducing starts the reductions with an access, runs body, and stores their results.
func (k *walk) reducing(access plan.Access, earlier map[int]x86.Operand, body func()) {
	before, after := k.NewBlock(1, k.Lanes()), k.NewBlock(1, 1)
	for i, a := range k.Arrays {
		if a.Reduce != 0 && a.Access == access {
			before.Keep(k.vectors[i], before.Number(a.identity()))
			result := after.Slot(k.vectors[i])
			if total, ok := earlier[i]; ok {
				before.Keep(total, before.Number(0))
				result = after.Apply(ir.Add, result, after.Slot(total))
			}
			after.Write(k.place(i), after.Fold(a.combiner(), result))
		}
	}
	before.Emit()
	body()
	after.Emit()
}
