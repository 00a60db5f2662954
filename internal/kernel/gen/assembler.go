package main

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	op      = operand.Op
	mem     = operand.Mem
	vector  = reg.VecVirtual
	integer = reg.GPVirtual
)

// assembler writes the kernels of one instruction set and element type.
type assembler struct {
	*build.Context
	wide        bool // AVX-512, not AVX2
	size, lanes int
	bytes       int // in a vector
	suffix      string
	stubs       strings.Builder
	constants   []uint64
	labels      int
	savedMode   mem
}

func newAssembler(wide bool, size int) *assembler {
	a := &assembler{Context: build.NewContext(), wide: wide, size: size, bytes: 32, suffix: fmt.Sprintf("AVX2F%d", 8*size)}
	if wide {
		a.bytes, a.suffix = 64, fmt.Sprintf("AVX512F%d", 8*size)
	}
	a.lanes = a.bytes / size
	a.ConstraintExpr("!purego")
	return a
}

// byType returns the float32 or the float64 choice.
func byType[T int | float64 | string](a *assembler, single, double T) T {
	if a.size == 4 {
		return single
	}
	return double
}

// emit adds an instruction. In its name, * stands for the letter of the
// floating-point type and # for that of the integer of the same size.
func (a *assembler) emit(name string, operands ...op) {
	name = strings.NewReplacer("*", byType(a, "S", "D"), "#", byType(a, "D", "Q")).Replace(name)
	args := make([]reflect.Value, len(operands))
	for i, o := range operands {
		args[i] = reflect.ValueOf(o)
	}
	reflect.ValueOf(a.Context).MethodByName(name).Call(args)
}

// begin starts a function of one argument, and returns its name and that argument.
func (a *assembler) begin(name, goType, results string) (string, integer) {
	name += a.suffix
	fmt.Fprintf(&a.stubs, "\n//go:noescape\nfunc %s(arg %s) %s\n", name, goType, results)
	a.Function(name)
	a.Attributes(attr.NOSPLIT)
	a.SignatureExpr("func(arg uint64) " + results)
	a.savedMode = mem{}
	arg := a.GP64()
	a.Load(a.Param("arg"), arg)
	return name, arg
}

// flushSubnormals sets the flush-to-zero and denormals-are-zero modes until end.
func (a *assembler) flushSubnormals() {
	a.savedMode = a.AllocLocal(8)
	mode := a.GP32()
	a.VSTMXCSR(a.savedMode)
	a.MOVL(a.savedMode, mode)
	a.ORL(operand.U32(0x8040), mode)
	a.MOVL(mode, a.savedMode.Offset(4))
	a.VLDMXCSR(a.savedMode.Offset(4))
}

func (a *assembler) end() {
	if a.savedMode.Base != nil {
		a.VLDMXCSR(a.savedMode)
	}
	a.VZEROUPPER()
	a.RET()
}

func imm(n int) op { return operand.I32(n) }

func at(base reg.Register, offset int) mem { return mem{Base: base, Disp: offset} }

// field returns a field of the struct at base.
func field(base reg.Register, offset uintptr) mem { return at(base, int(offset)) }

// fetch returns a new register that holds the integer o.
func (a *assembler) fetch(o op) integer {
	r := a.GP64()
	a.MOVQ(o, r)
	return r
}

// local returns a stack slot that holds the integer o.
func (a *assembler) local(o op) mem {
	slot := a.AllocLocal(8)
	a.MOVQ(a.fetch(o), slot)
	return slot
}

// advance adds one integer in memory to another.
func (a *assembler) advance(slot, by mem) { a.ADDQ(a.fetch(by), slot) }

func (a *assembler) newLabel() operand.LabelRef {
	a.labels++
	return operand.LabelRef(fmt.Sprint("l", a.labels))
}

// while runs body, and takes step from count, for as long as count >= step.
func (a *assembler) while(count op, step int, body func()) {
	top, done := a.newLabel(), a.newLabel()
	a.SUBQ(imm(step), count)
	a.JL(done)
	a.Label(string(top))
	body()
	a.SUBQ(imm(step), count)
	a.JGE(top)
	a.Label(string(done))
	a.ADDQ(imm(step), count)
}

// ifPositive runs body if count > 0.
func (a *assembler) ifPositive(count op, body func()) {
	done := a.newLabel()
	a.CMPQ(count, imm(0))
	a.JLE(done)
	body()
	a.Label(string(done))
	a.NOP()
}

// ifSet runs body if the bool at flag is true.
func (a *assembler) ifSet(flag mem, body func()) {
	value := a.GP64()
	a.MOVBQZX(flag, value)
	a.ifPositive(value, body)
}

func (a *assembler) data(name string) mem {
	return operand.NewDataAddr(operand.NewStaticSymbol(name), 0)
}

// bits returns a vector that repeats a bit pattern.
func (a *assembler) bits(pattern uint64) vector {
	index := slices.Index(a.constants, pattern)
	if index < 0 {
		index, a.constants = len(a.constants), append(a.constants, pattern)
	}
	return a.broadcast(a.data("constants").Offset(8 * index))
}

func (a *assembler) bitsOf(value float64) uint64 {
	if a.size == 4 {
		return uint64(math.Float32bits(float32(value)))
	}
	return math.Float64bits(value)
}

func (a *assembler) constant(value float64) vector { return a.bits(a.bitsOf(value)) }

func (a *assembler) emitData() {
	a.StaticGlobal("constants")
	a.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, pattern := range a.constants {
		a.AppendDatum(operand.U64(pattern))
	}
	if !a.wide {
		a.StaticGlobal("masks")
		a.DataAttributes(attr.RODATA | attr.NOPTR)
		for _, word := range []uint64{math.MaxUint64, 0} {
			for range 4 {
				a.AppendDatum(operand.U64(word))
			}
		}
	}
}
