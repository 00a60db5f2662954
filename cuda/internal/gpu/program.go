package gpu

import (
	"math"
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// program is a fused step as the interpreter takes it. Its table of buffers has
// an entry for each load that is not immediate, and then one for each store.
type program struct {
	code         []kernels.Instr
	body, finish int // where those parts start
	slots        int
}

// action is an instruction of the body, with values for slots.
type action struct {
	kernels.Instr
	reads []int
	makes int // a value, or -1
}

var (
	loadOps  = [...]uint8{plan.Each: kernels.LoadEach, plan.PerRow: kernels.LoadRow, plan.PerCol: kernels.LoadCol, plan.Once: kernels.LoadOnce, plan.Immediate: kernels.LoadImmediate, plan.Produced: kernels.LoadEach, plan.Strided: kernels.LoadEach}
	storeOps = [...]uint8{plan.Each: kernels.StoreEach, plan.PerRow: kernels.StoreRow, plan.PerCol: kernels.StoreCol, plan.Once: kernels.StoreOnce}
)

// assemble translates a fused step. All loads come first, so they see the old
// elements, and each value is stored as soon as it is made.
func assemble(f *plan.Fused) program {
	var p program
	entries := 0
	for i, load := range f.Loads {
		in := kernels.Instr{Op: loadOps[load.Access], To: uint16(i), Word: math.Float64bits(load.Value)}
		if load.Access != plan.Immediate {
			in.Word, entries = uint64(entries), entries+1
		}
		p.code = append(p.code, in)
	}
	p.body, p.slots = len(p.code), len(f.Loads)
	var finishes []kernels.Instr
	stores := make([][]action, len(f.Loads)+len(f.Code))
	for i, store := range f.Stores {
		in := kernels.Instr{Op: storeOps[store.Access], Max: uint8(flag(store.Reduce == ir.ReduceMax)), Word: uint64(entries + i)}
		if store.Access == plan.PerCol || store.Access == plan.Once {
			in.X, p.slots = uint16(p.slots), p.slots+1
			finishes, in = append(finishes, in), kernels.Instr{Op: kernels.Accumulate, Max: in.Max, To: in.X}
		}
		stores[store.Value] = append(stores[store.Value], action{in, []int{store.Value}, -1})
	}
	actions := slices.Concat(stores[:len(f.Loads)]...)
	for i, instr := range f.Code {
		value := len(f.Loads) + i
		actions = append(append(actions, action{kernels.Instr{Op: uint8(instr.Op)}, instr.Args, value}), stores[value]...)
	}
	p.place(actions, len(stores))
	p.finish, p.code = len(p.code), append(p.code, finishes...)
	return p
}

// place appends the actions with slots for their values. A result that is read
// only until the next op stays in registers. Load i is in slot i.
func (p *program) place(actions []action, values int) {
	lastRead, previous := slices.Repeat([]int{-1}, values), -1 // counting only reads from a slot
	for i, a := range actions {
		for _, value := range a.reads {
			if value != previous {
				lastRead[value] = i
			}
		}
		previous = max(previous, a.makes)
	}
	slot, free := make([]uint16, values), []uint16(nil)
	for i := range p.body {
		slot[i] = uint16(i)
	}
	previous = -1
	for i, a := range actions {
		from := [3]uint16{kernels.Previous, kernels.Previous, kernels.Previous}
		for j, value := range a.reads {
			if value != previous {
				from[j] = slot[value]
			}
			if lastRead[value] == i {
				lastRead[value], free = -1, append(free, slot[value])
			}
		}
		a.X, a.Y = from[0], from[1]
		if a.makes >= 0 {
			switch last := len(free) - 1; {
			case lastRead[a.makes] < 0:
				a.To = kernels.Previous
			case last >= 0:
				a.To, free = free[last], free[:last]
			default:
				a.To, p.slots = uint16(p.slots), p.slots+1
			}
			a.Word, slot[a.makes], previous = uint64(from[2]), a.To, a.makes
		}
		p.code = append(p.code, a.Instr)
	}
}
