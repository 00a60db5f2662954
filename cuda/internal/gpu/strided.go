package gpu

import (
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// The kernels see a fused step as a matrix, whose rows are all the axes before the last. A reduction along
// other axes is taken in two parts: the kernel does what it can in that matrix, and Combine the rest.

// withPlainStores returns f with the access of each strided store replaced by the kernel's part of it.
// Each stands for no part at all.
func withPlainStores(f *plan.Fused) *plan.Fused {
	plain := *f
	plain.Stores = slices.Clone(f.Stores)
	for i, store := range f.Stores {
		if store.Access != plan.Strided {
			continue
		}
		last := len(store.Walk.Strides) - 1
		keepsRows := slices.ContainsFunc(store.Walk.Strides[:last], func(stride ir.Dim) bool { return stride != 0 })
		plain.Stores[i].Access = [2][2]plan.Access{{plan.Once, plan.PerCol}, {plan.PerRow, plan.Each}}[flag(keepsRows)][flag(store.Walk.Strides[last] != 0)]
	}
	return &plain
}

// length returns that of one of the domain's axes.
func (s *fusedStep) length(axis int) int {
	switch axis - len(s.Outer) {
	case 0:
		return s.Rows.At(s.rows)
	case 1:
		return s.Cols.At(s.rows)
	}
	return s.Outer[axis].At(s.rows)
}

// extend gives axes a slower one.
func extend(a *kernels.Axes, length, stride int) {
	switch last := a.Rank - 1; {
	case last >= 0 && length == 1:
	case last == 0 && a.Shape[0] == 1:
		a.Shape[0], a.Strides[0] = length, stride
	case last >= 0 && a.Shape[last]*a.Strides[last] == stride:
		a.Shape[last] *= length
	default:
		a.Shape[a.Rank], a.Strides[a.Rank], a.Rank = length, stride, a.Rank+1
	}
}

// scattered describes what the kernel leaves of a strided store: each element, or each row's result in each strip.
func (s *fusedStep) scattered(store plan.Store) partial {
	p, stride, strips, last := partial{parts: 1, length: 1}, 1, 1, len(s.Outer)+1
	if store.Access == plan.PerRow {
		strips, last = s.domain.Strips, last-1
	}
	for axis := last; axis >= 0; axis-- {
		axes, count := &p.kept, &p.length
		if store.Walk.Strides[axis] == 0 {
			axes, count = &p.reduced, &p.parts
		}
		extend(axes, s.length(axis), stride)
		*count, stride = *count*s.length(axis), stride*s.length(axis)
	}
	extend(&p.reduced, strips, stride)
	p.parts *= strips
	return p
}

// gathered returns where a kernel finds a strided load. For the interpreter it makes a dense copy. It also
// returns the bytes of its strides, joined by or.
func (s *fusedStep) gathered(number int) (at kernels.Address, strides int) {
	load := s.Loads[number]
	at = s.address(load.Buffer).Plus(load.Walk.Offset.At(s.rows) * s.size)
	if s.compiled {
		for axis := 0; ptx.Varies(load) && axis <= len(s.Outer); axis++ {
			strides |= load.Walk.Strides[axis].At(s.rows) * s.size
		}
		return at, strides
	}
	m, dense := kernels.Move{From: at, To: s.temporary.at.Plus(s.interpreter.copies[number])}, 1
	for axis, stride := range slices.Backward(load.Walk.Strides) {
		addAxis(&m, s.length(axis), stride.At(s.rows), dense)
		dense *= s.length(axis)
	}
	s.move(m)
	return m.To, 0
}
