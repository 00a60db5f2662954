package ptx

import (
	"slices"

	"github.com/violin/violin/internal/compiler/plan"
)

// A formula's strided loads have their offsets in their addresses. Their other numbers follow the table of
// Buffers: the lengths of the axes before the last, and then each such load's strides along those.

func isStrided(load plan.Load) bool { return load.Access == plan.Strided }

// Strided reports whether some load of a step is.
func Strided(f *plan.Fused) bool { return slices.ContainsFunc(f.Loads, isStrided) }

// walkAt returns how many of those numbers come before a load's.
func walkAt(f *plan.Fused, load int) int {
	if !Strided(f) {
		return 0
	}
	lists := 1
	for _, earlier := range f.Loads[:load] {
		if isStrided(earlier) {
			lists++
		}
	}
	return lists * (len(f.Outer) + 1)
}

// AppendWalks appends those numbers, for so many rows of a batch.
func AppendWalks(args []uint64, f *plan.Fused, rows int) []uint64 {
	if !Strided(f) {
		return args
	}
	for _, length := range f.Outer {
		args = append(args, uint64(length.At(rows)))
	}
	args = append(args, uint64(f.Rows.At(rows)))
	for _, load := range f.Loads {
		for axis := 0; isStrided(load) && axis <= len(f.Outer); axis++ {
			args = append(args, uint64(load.Walk.Strides[axis].At(rows)))
		}
	}
	return args
}

func (b *body) walkNumber(i int) reg { return b.argument(b.table + 8*uintptr(Buffers(b.Fused)+i)) }

// unravel returns the indices of a row below 2^32, if some load needs them.
func (b *body) unravel(row reg) []reg {
	if !Strided(b.Fused) {
		return nil
	}
	indices, rest := make([]reg, len(b.Outer)+1), b.narrowed(row)
	for axis := len(b.Outer); axis > 0; axis-- {
		length := b.narrowed(b.walkNumber(axis))
		indices[axis], rest = b.widened(b.result(word, "rem.u32", rest, length)), b.result(word, "div.u32", rest, length)
	}
	indices[0] = b.widened(rest)
	return indices
}

// walk returns the element at which a strided load finds a site.
func (b *body) walk(load int, s site) reg {
	element := reg("0")
	if Varies(b.Loads[load]) {
		element = s.col
	}
	for axis, index := range s.indices {
		if b.Loads[load].Walk.Strides[axis] != 0 {
			element = b.result(long, "mad.lo.s64", index, b.walkNumber(walkAt(b.Fused, load)+axis), element)
		}
	}
	return element
}
