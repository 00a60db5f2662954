package kernel

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// Formula is a fused step, apart from its sizes and from where its arrays lie.
type Formula struct {
	// Arrays lists what the step reads and writes. One that it updates is there once.
	Arrays []Array

	fused         *plan.Fused
	loads, stores []int  // the array of each
	key           string // equal for steps that can share their code
	chains        [2]*chainCode
}

// Array is a buffer, and the way that a step walks it.
type Array struct {
	Access plan.Access
	Buffer int
	// Reduce is ir.Sum or ir.ReduceMax for the result of a reduction, and else 0.
	Reduce ir.Op
}

// NewFormula describes a fused step.
func NewFormula(f *plan.Fused) *Formula {
	formula := &Formula{fused: f}
	var key []byte
	note := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	find := func(a Array) int {
		i := slices.Index(formula.Arrays, a)
		if i < 0 && a.Access != plan.Immediate {
			i, formula.Arrays = len(formula.Arrays), append(formula.Arrays, a)
		}
		note(i, int(a.Access), int(a.Reduce))
		return i
	}
	note(len(f.Loads), len(f.Code), len(f.Stores))
	for _, load := range f.Loads {
		formula.loads = append(formula.loads, find(Array{Access: load.Access, Buffer: load.Buffer}))
		key = binary.AppendUvarint(key, math.Float64bits(load.Value))
	}
	for _, instr := range f.Code {
		note(int(instr.Op))
		note(instr.Args...)
	}
	for _, store := range f.Stores {
		formula.stores = append(formula.stores, find(Array{store.Access, store.Buffer, store.Reduce}))
		note(store.Value)
	}
	formula.key = string(key)
	return formula
}

// ReducesDown reports whether the array is the result of a reduction over several rows.
func (a Array) ReducesDown() bool { return a.Reduce != 0 && a.Access != plan.PerRow }

// sumsAlong reports whether the array is the result of a sum over several columns.
func (a Array) sumsAlong() bool { return a.Reduce == ir.Sum && a.Access != plan.PerCol }

// combiner returns the pointwise op behind a reduction.
func (a Array) combiner() ir.Op {
	if a.Reduce == ir.ReduceMax {
		return ir.Max
	}
	return ir.Add
}

// identity returns the result of a reduction over nothing.
func (a Array) identity() float64 {
	if a.Reduce == ir.ReduceMax {
		return math.Inf(-1)
	}
	return 0
}

// column is the register that holds the bytes from a row's start to its current vector.
const column = x86.DX

// walk is a formula inside a routine.
type walk struct {
	*simd.Writer
	*Formula
	cursors  x86.Operand   // holds the address of the first Cursor
	pointers []x86.Operand // to each array's current row
	vectors  []x86.Operand // for each array, its one value repeated or its running reduction
}

// startWalk reads the cursors. The arrays that move along a row get the registers first. It changes CX.
func startWalk(w *simd.Writer, f *Formula, cursors x86.Operand, registers ...x86.Reg) *walk {
	k := &walk{w, f, cursors, make([]x86.Operand, len(f.Arrays)), make([]x86.Operand, len(f.Arrays))}
	w.Move(x86.CX.Direct(), cursors)
	for i, a := range f.Arrays {
		if k.pointers[i] = w.Reserve(8); a.Access != plan.Once && a.Access != plan.PerRow && len(registers) > 0 {
			k.pointers[i], registers = registers[0].Direct(), registers[1:]
		}
		w.Through(w.Move, k.pointers[i], x86.CX.At(i*cursorBytes))
		if a.Access == plan.Once || a.Access == plan.PerRow && a.Reduce != 0 {
			k.vectors[i] = w.Reserve(w.Bytes)
		}
		if a.Access == plan.Once && a.Reduce == 0 {
			last := x86.Vec(w.Registers() - 1)
			w.Do(x86.Broadcast, last, 0, w.Address(k.place(i)))
			w.Do(x86.Store, last, 0, k.vectors[i])
		}
	}
	w.Set(column.Direct(), 0)
	return k
}

func (k *walk) place(array int) simd.Place {
	if access := k.Arrays[array].Access; access == plan.Once || access == plan.PerRow {
		return simd.Place{Pointer: k.pointers[array]}
	}
	return simd.Place{Pointer: k.pointers[array], Index: column}
}

// nextRow goes to the start of the next row. It changes CX.
func (k *walk) nextRow() {
	k.Move(x86.CX.Direct(), k.cursors)
	for i, a := range k.Arrays {
		if a.Access != plan.Once && a.Access != plan.PerCol {
			k.Through(k.Add, k.pointers[i], x86.CX.At(i*cursorBytes+cursorRow))
		}
	}
	k.Set(column.Direct(), 0)
}

// nextGroup moves the reductions down the rows on to their next results. It changes CX.
func (k *walk) nextGroup() {
	k.Move(x86.CX.Direct(), k.cursors)
	for i, a := range k.Arrays {
		if a.ReducesDown() {
			k.Through(k.Add, k.pointers[i], x86.CX.At(i*cursorBytes+cursorRow))
		}
	}
}

// prefetch fetches so many bytes, some way ahead, of the arrays whose pointers are in registers.
func (k *walk) prefetch(ahead x86.Operand, bytes int) {
	k.Move(x86.AX.Direct(), ahead)
	k.Add(x86.AX.Direct(), column.Direct())
	for i, a := range k.Arrays {
		hint := x86.ToRead
		if slices.Contains(k.stores, i) {
			hint = x86.ToWrite
		}
		for at := 0; a.Access == plan.Each && !k.pointers[i].InMemory() && at < bytes; at += line {
			pointer, _ := k.pointers[i].Register()
			k.Prefetch(hint, pointer.Indexed(x86.AX).Plus(at))
		}
	}
}

// block returns the formula over so many vectors from the current one on, with count lanes in each.
func (k *walk) block(copies, count int) *simd.Block {
	f := k.fused
	t := translation{walk: k, block: k.NewBlock(copies, count), values: map[int]simd.Value{}, uses: usesOf(f)}
	for value := range t.uses {
		if i := value - len(f.Loads); i >= 0 {
			t.values[value] = t.compute(f.Code[i])
		}
		for i, store := range f.Stores {
			if store.Value == value {
				t.store(k.stores[i], t.value(value))
			}
		}
	}
	return t.block
}

// usesOf counts the readers of each value.
func usesOf(f *plan.Fused) []int {
	uses := make([]int, len(f.Loads)+len(f.Code))
	for _, instr := range f.Code {
		for _, arg := range instr.Args {
			uses[arg]++
		}
	}
	for _, store := range f.Stores {
		uses[store.Value]++
	}
	return uses
}

// translation turns a formula into a block.
type translation struct {
	*walk
	block  *simd.Block
	values map[int]simd.Value
	uses   []int
}

// value returns a computed value, or else loads it at its first use.
func (t translation) value(number int) simd.Value {
	v, ok := t.values[number]
	if ok {
		return v
	}
	switch load, array := t.fused.Loads[number], t.loads[number]; load.Access {
	case plan.Immediate:
		v = t.block.Number(load.Value)
	case plan.Once:
		v = t.block.Slot(t.vectors[array])
	case plan.PerRow:
		v = t.block.ReadOne(t.place(array))
	default:
		v = t.block.Read(t.place(array))
	}
	t.values[number] = v
	return v
}

// compute joins a sum or a difference with a product that nothing else reads.
func (t translation) compute(instr plan.Instr) simd.Value {
	for side := 1; side >= 0 && (instr.Op == ir.Add || instr.Op == ir.Sub); side-- {
		i := instr.Args[side] - len(t.fused.Loads)
		if i < 0 || t.fused.Code[i].Op != ir.Mul || t.uses[instr.Args[side]] > 1 {
			continue
		}
		signs, factors := x86.MulAdd, t.fused.Code[i].Args
		if instr.Op == ir.Sub {
			signs = [...]x86.Signs{x86.MulSub, x86.NegMulAdd}[side]
		}
		return t.block.MulAdd(signs, t.value(factors[0]), t.value(factors[1]), t.value(instr.Args[1-side]))
	}
	var operands []simd.Value
	for _, arg := range instr.Args {
		operands = append(operands, t.value(arg))
	}
	return t.block.Apply(instr.Op, operands...)
}

func (t translation) store(array int, v simd.Value) {
	switch a, place := t.Arrays[array], t.place(array); a.Access {
	case plan.Each:
		if old := slices.Index(t.loads, array); old >= 0 {
			t.value(old) // read before it is replaced
		}
		t.block.Write(place, v)
	case plan.PerCol:
		t.block.Write(place, t.block.Apply(a.combiner(), v, t.block.Read(place)))
	default:
		t.block.Gather(t.vectors[array], a.combiner(), v)
	}
}
