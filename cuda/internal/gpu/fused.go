package gpu

import (
	"fmt"
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// busyWarps fill the largest cards. Beyond that, each takes more rows, up to maxPasses
	// groups. That also bounds the runs of additions, and so their rounding.
	busyWarps = 8192
	maxPasses = 32
	// fewPasses of one warp take less time than another launch to combine several warps' results.
	fewPasses = 4
)

// fusedStep runs a fused step as a formula or in the interpreter, and combines its partial results.
type fusedStep struct {
	*runner
	*plan.Fused
	formula     formula
	interpreter *interpreter // if the formula has not been in use for some binding
	compiled    bool
	domain      ptx.Domain
	partials    []partial         // for each store
	table       []kernels.Address // as ptx.Buffers describes it
	args        []uint64
}

// partial says where a store leaves its parts, if it has more than one.
type partial struct {
	offset, parts, length int
	reduced, kept         kernels.Axes // if they are not a matrix of parts x length
}

func newFusedStep(r *runner, f *plan.Fused) (*fusedStep, error) {
	for _, store := range f.Stores {
		if store.Access != plan.Each && store.Reduce != ir.Sum && store.Reduce != ir.ReduceMax {
			return nil, fmt.Errorf("the cuda back end has no lowering for %v", store.Reduce)
		}
	}
	for _, instr := range f.Code {
		if err := ptx.Check(instr.Op); err != nil {
			return nil, err
		}
	}
	return &fusedStep{runner: r, Fused: withPlainStores(f), partials: make([]partial, len(f.Stores))}, nil
}

func (s *fusedStep) stores(accesses ...plan.Access) bool {
	return slices.ContainsFunc(s.Stores, func(store plan.Store) bool { return slices.Contains(accesses, store.Access) })
}

// flat reports whether nothing depends on where a row ends.
func (s *fusedStep) flat() bool {
	return !s.stores(plan.PerRow, plan.PerCol) && !ptx.Strided(s.Fused) &&
		!slices.ContainsFunc(s.Loads, func(load plan.Load) bool { return load.Access == plan.PerRow || load.Access == plan.PerCol })
}

// divide cuts the domain into the warps' tasks, for lanes that take so many elements at a time.
func (s *fusedStep) divide(rows, width int) {
	d := &s.domain
	if d.Rows, d.Cols = (s.Outer.Size() * s.Rows).At(rows), s.Cols.At(rows); ptx.Strided(s.Fused) {
		s.limit(d.Rows)
	}
	if d.Elements = d.Rows * d.Cols; s.flat() {
		d.Cols = min(d.Elements, kernels.Warp*width)
		d.Rows = ceilDiv(d.Elements, d.Cols)
	}
	d.Shift = log2(min(kernels.Warp, ceilDiv(d.Cols, width)))
	d.Strips = ceilDiv(d.Cols, width<<d.Shift)
	groupRows := kernels.Warp >> d.Shift
	groups := ceilDiv(d.Rows, groupRows)
	passes := min(ceilDiv(groups*d.Strips, busyWarps), maxPasses)
	switch accumulates := s.stores(plan.PerCol, plan.Once); {
	case accumulates && groups <= fewPasses:
		passes = groups
	case !accumulates && s.compiled: // a formula starts at no cost, and short tasks end together
		passes = 1
	}
	d.BandRows, d.Bands = passes*groupRows, ceilDiv(groups, passes)
}

func (s *fusedStep) bind(rows int) {
	var l layout
	if s.compiled = s.options.has(Formulas) && ptx.CanBeFormula(s.Fused); s.compiled {
		if s.formula.Entry == "" {
			var err error
			s.formula.Source, err = ptx.Formula(s.Fused, s.dtype)
			s.refuse(err)
		}
		s.divide(rows, ptx.Width(s.Fused, s.dtype))
		s.formulas = append(s.formulas, &s.formula)
	} else {
		if s.interpreter == nil {
			s.interpreter = &interpreter{program: assemble(s.Fused)}
		}
		s.divide(rows, kernels.SlotBytes/s.size)
		s.interpreter.bind(s, &l)
	}
	d := &s.domain
	for i, store := range s.Stores {
		p := &s.partials[i]
		switch access := store.Access; {
		case store.Walk != nil && (access == plan.PerRow || access == plan.Each):
			*p = s.scattered(store)
		case access == plan.PerRow:
			p.parts, p.length = d.Strips, d.Rows
		case access == plan.PerCol:
			p.parts, p.length = d.Bands, d.Cols
		case access == plan.Once:
			p.parts, p.length = d.Bands*d.Strips, 1
		}
		if p.parts > 1 {
			p.offset = l.take(p.parts * p.length * s.size)
		}
	}
	s.need(&s.temporary, l.bytes)
}

// locate fills the table, and reports whether a domain's rows can be moved 16 bytes at a time.
// An epilogue takes the product from shared memory, and ignores its entry.
func (s *fusedStep) locate(rows, cols int, isEpilogue bool) (aligned bool) {
	var bits kernels.Address
	s.table = s.table[:0]
	add := func(at kernels.Address, wide bool) {
		if s.table = append(s.table, at); wide {
			bits |= at
		}
	}
	for i, load := range s.Loads {
		if load.Access == plan.Strided {
			at, strides := s.gathered(i)
			add(at, ptx.Varies(load))
			bits |= kernels.Address(strides)
		} else if load.InMemory() {
			add(s.address(load.Buffer), load.Access == plan.Each || load.Access == plan.PerCol)
		} else if load.Access == plan.Produced {
			add(s.produced.at, !isEpilogue)
		}
	}
	for i, store := range s.Stores {
		if p := s.partials[i]; p.parts > 1 {
			add(s.temporary.at.Plus(p.offset), store.Access == plan.Each)
		} else {
			add(s.address(store.Buffer), store.Access == plan.Each)
		}
	}
	return bits%kernels.SlotBytes == 0 && (rows == 1 || cols*s.size%kernels.SlotBytes == 0)
}

func (s *fusedStep) run() {
	d := &s.domain
	if d.Aligned = flag(s.locate(d.Rows, d.Cols, false)); s.compiled {
		s.args = append(s.args[:0], wordsOf(d)...)
		for _, at := range s.table {
			s.args = append(s.args, uint64(at))
		}
		s.args = ptx.AppendWalks(s.args, s.Fused, s.rows)
		s.launchFunction(s.formula.function, Formulas, Grid{X: ceilDiv(d.Bands*d.Strips, kernels.FusedWarps), Y: 1, Threads: kernels.FusedWarps * kernels.Warp}, s.args)
	} else {
		s.flushMoves()
		s.interpreter.run(s)
	}
	for i, store := range s.Stores {
		if p := s.partials[i]; p.parts > 1 {
			s.combine(s.address(store.Buffer), p, store.Reduce == ir.ReduceMax)
		}
	}
	s.flushCombines()
}
