package ptx

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/plan"
)

// site is a run of neighbouring elements of one row, which one thread computes.
type site struct {
	row, col, element reg   // of the first
	count             reg   // how many lie in the domain, if that is fewer than all
	indices           []reg // of the row along each axis before the last, if some load is strided
	produced          reg   // where they lie in shared memory, in an epilogue
}

// stages reports whether a load is from shared memory.
func (s site) stages(load plan.Load) bool { return load.Access == plan.Produced && s.produced != "" }

// body writes a fused step's loads, code and stores for some sites.
type body struct {
	*writer
	*plan.Fused
	width   int     // the elements in a site
	table   uintptr // the offset in the kernel's struct of the addresses that Buffers counts
	aligned reg     // whether whole sites may be moved in one access
	// reduce takes a value for a store that is not element by element.
	reduce func(store, lane int, value reg)
}

// Buffers returns the length of a step's table of addresses. That has an entry for
// each load that is not immediate, and then one for each store.
func Buffers(f *plan.Fused) int { return entryOf(f, len(f.Loads)) + len(f.Stores) }

func entryOf(f *plan.Fused, load int) (entry int) {
	for _, earlier := range f.Loads[:load] {
		if earlier.Access != plan.Immediate {
			entry++
		}
	}
	return entry
}

// held returns the registers that a whole site takes from its loads to its stores. Results take the places of what they replace.
func held(f *plan.Fused) int {
	buffers, totals := map[int]bool{}, 0
	for _, load := range f.Loads {
		if load.Access == plan.Strided {
			totals++
		} else if load.InMemory() && load.Access != plan.Once {
			buffers[load.Buffer] = true
		}
	}
	for _, store := range f.Stores {
		if store.Access == plan.Each {
			buffers[store.Buffer] = true
		} else {
			totals++
		}
	}
	return (len(buffers) + totals) * kernels.SlotBytes / 4
}

// address returns where an element of one of the table's buffers lies.
func (b *body) address(entry int, index reg) reg {
	start := b.result(long, "cvta.to.global.u64", b.argument(b.table+8*uintptr(entry)))
	return b.result(long, "mad.lo.s64", index, integer(b.size()), start)
}

func (b *body) storeAddress(store int, index reg) reg {
	return b.address(entryOf(b.Fused, len(b.Loads))+store, index)
}

func (b *body) inside(s site, lane int) reg {
	return b.result(predicate, "setp.gt.s32", s.count, integer(lane))
}

// lanes returns registers for a load at a site. Neighbours share one if they share the value.
func (b *body) lanes(load plan.Load) []reg {
	regs := make([]reg, b.width)
	for i := range regs {
		if regs[i] = regs[0]; i == 0 || Varies(load) {
			regs[i] = b.fresh(element)
		}
	}
	return regs
}

// Varies reports whether neighbours in a row get different values of a load.
func Varies(load plan.Load) bool {
	if load.Access == plan.Strided {
		return load.Walk.Strides[len(load.Walk.Strides)-1] != 0
	}
	return load.Access == plan.Each || load.Access == plan.PerCol || load.Access == plan.Produced
}

// load fills the registers of a load at a site, which is known to be whole and aligned, or not.
func (b *body) load(number int, s site, to []reg, whole bool) {
	load := b.Loads[number]
	if !Varies(load) {
		to = to[:1]
	}
	suffix, all := vector(to)
	switch {
	case load.Access == plan.Immediate:
		b.emit("mov.T", all, b.number(load.Value))
		return
	case s.stages(load):
		b.emit("ld.shared"+suffix, all, at(s.produced, 0))
		return
	}
	index := map[plan.Access]reg{plan.Each: s.element, plan.Produced: s.element, plan.PerRow: s.row, plan.PerCol: s.col, plan.Once: "0"}[load.Access]
	if load.Access == plan.Strided {
		index = b.walk(number, s)
	}
	from := b.address(entryOf(b.Fused, number), index)
	if whole || load.Access == plan.Once {
		b.emit("ld.global"+suffix, all, at(from, 0))
		return
	}
	for lane, r := range to {
		b.emit("mov.T", r, b.number(1)) // on which no op takes a slow path
		b.emitIf(b.inside(s, lane), "ld.global.T", r, at(from, lane*b.size()))
	}
}

func (b *body) store(number int, s site, from []reg, whole bool) {
	to := b.storeAddress(number, s.element)
	if suffix, all := vector(from); whole {
		b.emit("st.global"+suffix, at(to, 0), all)
		return
	}
	for lane, r := range from {
		b.emitIf(b.inside(s, lane), "st.global.T", at(to, lane*b.size()), r)
	}
}

// write covers sites, of which the last is whole only if all are.
func (b *body) write(sites ...site) {
	if b.width == 1 {
		b.writeFrugally(sites[0])
		return
	}
	whole := b.result(predicate, "and.pred", b.aligned, b.inside(sites[len(sites)-1], b.width-1))
	bothWays := func(move func(i int, whole bool)) {
		way := func(whole bool) func() {
			return func() {
				for i := range sites {
					move(i, whole)
				}
			}
		}
		b.branch(whole, way(true), way(false))
	}
	values := b.loadAll(sites, bothWays)
	for i, s := range sites {
		b.compute(s, values[i])
	}
	bothWays(func(i int, whole bool) {
		for number, store := range b.Stores {
			if store.Access == plan.Each {
				b.store(number, sites[i], values[i][store.Value], whole)
			}
		}
	})
}

// loadAll starts every load from global memory, so that they wait for it together.
// It returns registers by site, value and lane.
func (b *body) loadAll(sites []site, bothWays func(move func(i int, whole bool))) [][][]reg {
	values := make([][][]reg, len(sites))
	shared := func(load plan.Load) bool { return load.Access == plan.Once || load.Access == plan.Immediate }
	for i := range sites {
		values[i] = make([][]reg, len(b.Loads)+len(b.Code))
		for number, load := range b.Loads {
			if values[i][number] = values[0][number]; i == 0 || !shared(load) {
				values[i][number] = b.lanes(load)
			}
			if i == 0 && shared(load) {
				b.load(number, sites[0], values[0][number], true)
			}
		}
	}
	bothWays(func(i int, whole bool) {
		for number, load := range b.Loads {
			if !sites[i].stages(load) && !shared(load) {
				b.load(number, sites[i], values[i][number], whole)
			}
		}
	})
	return values
}

// compute finishes each element before the next, which keeps few values alive.
func (b *body) compute(s site, values [][]reg) {
	for number, load := range b.Loads {
		if s.stages(load) {
			b.load(number, s, values[number], true)
		}
	}
	for lane := range b.width {
		for value := range values {
			if value >= len(b.Loads) {
				values[value] = append(values[value], b.instruction(value, func(arg int) reg { return values[arg][lane] }))
			}
			for number, store := range b.Stores {
				if store.Value == value && store.Access != plan.Each {
					b.reduce(number, lane, values[value][lane])
				}
			}
		}
	}
}

func (b *body) instruction(value int, operand func(arg int) reg) reg {
	instr := b.Code[value-len(b.Loads)]
	args := make([]reg, len(instr.Args))
	for i, arg := range instr.Args {
		args[i] = operand(arg)
	}
	return b.apply(instr.Op, args...)
}

// writeFrugally is for a step with too many buffers to hold at once. It takes one
// element, loads as late as it can and stores as early.
func (b *body) writeFrugally(s site) {
	values := make([]reg, len(b.Loads)+len(b.Code))
	get := func(value int) reg {
		if values[value] == "" {
			values[value] = b.fresh(element)
			b.load(value, s, values[value:value+1], false)
		}
		return values[value]
	}
	for value := range values {
		if value >= len(b.Loads) {
			values[value] = b.instruction(value, get)
		}
		for number, store := range b.Stores {
			switch {
			case store.Value != value:
			case store.Access != plan.Each:
				b.reduce(number, 0, get(value))
			default:
				for earlier, load := range b.Loads {
					if load.InMemory() && load.Buffer == store.Buffer {
						get(earlier) // before it is overwritten
					}
				}
				b.store(number, s, []reg{get(value)}, false)
			}
		}
	}
}
