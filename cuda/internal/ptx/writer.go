// Package ptx compiles fused steps to PTX, which the driver compiles in turn: as kernels
// of their own, or as the epilogues of products. Sizes are arguments, so one text serves
// every shape. All arithmetic names its rounding, which forbids ptxas to contract it,
// and so a value that two steps compute is the same in both.
package ptx

import (
	"fmt"
	"math"
	"strings"

	"github.com/violin/violin/internal/compiler/ir"
)

// reg is a register, or a literal.
type reg string

// class is a kind of register.
type class int

const (
	predicate class = iota
	word            // 32 bits
	long            // 64 bits
	element         // the step's floating-point type
	classes
)

// These prefixes differ from nvcc's, since an epilogue lies inside its code.
var prefixes = [classes]string{"%vp", "%vw", "%vl", "%ve"}

// writer collects instructions. In their names, "T" stands for the element type.
type writer struct {
	dtype  ir.DType
	param  string // the kernel's struct
	code   strings.Builder
	used   [classes]int
	labels int
	err    error
}

func (w *writer) size() int { return w.dtype.Size() }

func (w *writer) typeName() string { return fmt.Sprint("f", 8*w.size()) }

func (w *writer) fresh(c class) reg {
	w.used[c]++
	return reg(fmt.Sprint(prefixes[c], w.used[c]-1))
}

func (w *writer) emit(name string, operands ...reg) {
	fmt.Fprintf(&w.code, "\t%s %s;\n", strings.ReplaceAll(name, ".T", "."+w.typeName()), join(operands))
}

// emitIf writes an instruction that takes effect only where a predicate holds.
func (w *writer) emitIf(holds reg, name string, operands ...reg) {
	w.emit("@"+string(holds)+" "+name, operands...)
}

// result writes an instruction whose result goes to a new register.
func (w *writer) result(c class, name string, operands ...reg) reg {
	r := w.fresh(c)
	w.emit(name, append([]reg{r}, operands...)...)
	return r
}

func (w *writer) label() reg {
	w.labels++
	return reg(fmt.Sprint("V_", w.labels))
}

func (w *writer) mark(label reg) { fmt.Fprintf(&w.code, "%s:\n", label) }

// branch writes two ways, of which a thread takes the first if a predicate holds.
func (w *writer) branch(holds reg, then, otherwise func()) {
	other, end := w.label(), w.label()
	w.emitIf("!"+holds, "bra", other)
	then()
	w.emit("bra", end)
	w.mark(other)
	otherwise()
	w.mark(end)
}

// repeat runs body at least once, and for as long as the predicate that it returns holds.
func (w *writer) repeat(body func() reg) {
	start := w.label()
	w.mark(start)
	w.emitIf(body(), "bra", start)
}

// argument loads 8 bytes of the kernel's struct.
func (w *writer) argument(offset uintptr) reg {
	return w.result(long, "ld.param.u64", reg(fmt.Sprintf("[%s+%d]", w.param, offset)))
}

func (w *writer) narrowed(x reg) reg { return w.result(word, "cvt.u32.u64", x) }
func (w *writer) widened(x reg) reg  { return w.result(long, "cvt.u64.u32", x) }

// number returns an exact literal of the element type.
func (w *writer) number(x float64) reg {
	if w.dtype == ir.Float32 {
		return reg(fmt.Sprintf("0f%08X", math.Float32bits(float32(x))))
	}
	return reg(fmt.Sprintf("0d%016X", math.Float64bits(x)))
}

// text returns the declarations and the code.
func (w *writer) text() string {
	var text strings.Builder
	for c, name := range [classes]string{"pred", "b32", "b64", w.typeName()} {
		fmt.Fprintf(&text, "\t.reg .%s %s<%d>;\n", name, prefixes[c], w.used[c]+1)
	}
	return text.String() + w.code.String()
}

func integer(n int) reg { return reg(fmt.Sprint(n)) }

func at(address reg, offset int) reg { return reg(fmt.Sprintf("[%s+%d]", address, offset)) }

func join(regs []reg) string {
	texts := make([]string, len(regs))
	for i, r := range regs {
		texts[i] = string(r)
	}
	return strings.Join(texts, ", ")
}

// vector returns the suffix and the operand of an access to neighbouring elements.
func vector(regs []reg) (suffix string, operand reg) {
	if len(regs) == 1 {
		return ".T", regs[0]
	}
	return fmt.Sprintf(".v%d.T", len(regs)), reg("{" + join(regs) + "}")
}
