package ptx

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// formulaRegisters may hold a site's loads and results. A thread has 255 in all.
const formulaRegisters = 96

// argumentBytes returns those of a formula: the Domain, the table of Buffers, and the numbers of AppendWalks.
func argumentBytes(f *plan.Fused) int {
	return int(unsafe.Sizeof(Domain{})) + 8*(Buffers(f)+walkAt(f, len(f.Loads)))
}

// CanBeFormula reports whether a step's arguments fit in the 4,096 bytes that a kernel may have.
func CanBeFormula(f *plan.Fused) bool { return argumentBytes(f) <= 4096 }

// Source is the text of a kernel, as kernels.Link takes it.
type Source struct {
	Entry string // equal only for equal texts
	Text  string
}

// Domain is the start of a formula's argument, and the table of Buffers follows it. The
// warps' tasks and their partial results are those of kernels.FusedArgs, but that a lane's
// elements are neighbours.
type Domain struct {
	Rows, Cols, Elements int
	Shift, BandRows      int
	Bands, Strips        int
	Aligned              int // 1 if every row of every matrix starts at a multiple of kernels.SlotBytes
}

// Width returns how many elements a thread of a step's formula takes at a time.
func Width(f *plan.Fused, dtype ir.DType) int {
	if held(f) > formulaRegisters {
		return 1
	}
	return kernels.SlotBytes / dtype.Size()
}

// formula writes a kernel in which each warp has one task.
type formula struct {
	body
	site
	rows, cols                    reg
	lane, side, band, strip, task reg
	totals                        [][]reg // for each store that reduces
}

// Formula compiles a fused step to a kernel with blocks of kernels.FusedWarps. All axes before the last
// make its rows, and no store may be strided.
func Formula(f *plan.Fused, dtype ir.DType) (Source, error) {
	const unnamed = "formula_NAME"
	w := &writer{dtype: dtype, param: unnamed + "_param_0"}
	k := &formula{body: body{writer: w, Fused: f, width: Width(f, dtype), table: unsafe.Sizeof(Domain{})}}
	k.reduce = k.accumulate
	k.sweep()
	// Unless it is told that one block on a multiprocessor will do, ptxas may spill to fit more.
	text := fmt.Sprintf(".visible .entry %s(\n\t.param .align 8 .b8 %s[%d]\n)\n.maxntid %d, 1, 1\n.minnctapersm 1\n{\n%s\tret;\n}\n",
		unnamed, w.param, argumentBytes(f), kernels.FusedWarps*kernels.Warp, w.text())
	digest := sha256.Sum256([]byte(text))
	name := fmt.Sprintf("formula_%x", digest[:16])
	return Source{name, strings.ReplaceAll(text, unnamed, name)}, w.err
}

func (k *formula) sweep() {
	var d Domain
	k.rows, k.cols = k.argument(unsafe.Offsetof(d.Rows)), k.argument(unsafe.Offsetof(d.Cols))
	elements, bandRows := k.argument(unsafe.Offsetof(d.Elements)), k.argument(unsafe.Offsetof(d.BandRows))
	shift, strips := k.narrowed(k.argument(unsafe.Offsetof(d.Shift))), k.narrowed(k.argument(unsafe.Offsetof(d.Strips)))
	k.aligned = k.result(predicate, "setp.ne.s64", k.argument(unsafe.Offsetof(d.Aligned)), "0")

	thread := k.result(word, "mov.u32", "%tid.x")
	warp := k.result(word, "div.u32", thread, integer(kernels.Warp))
	task := k.result(word, "mad.lo.s32", k.result(word, "mov.u32", "%ctaid.x"), integer(kernels.FusedWarps), warp)
	k.task, k.band, k.strip = k.widened(task), k.widened(k.result(word, "div.u32", task, strips)), k.widened(k.result(word, "rem.u32", task, strips))
	done := k.label()
	k.emitIf(k.result(predicate, "setp.ge.s64", k.band, k.argument(unsafe.Offsetof(d.Bands))), "bra", done)

	k.lane, k.side = k.result(word, "rem.u32", thread, integer(kernels.Warp)), k.result(word, "shl.b32", "1", shift)
	across := k.result(word, "and.b32", k.lane, k.result(word, "sub.s32", k.side, "1"))
	down, step := k.widened(k.result(word, "shr.u32", k.lane, shift)), k.widened(k.result(word, "shr.u32", integer(kernels.Warp), shift))
	k.col = k.result(long, "mul.lo.s64", k.result(long, "mad.lo.s64", k.strip, k.widened(k.side), k.widened(across)), integer(k.width))
	room := k.result(long, "min.s64", k.result(long, "sub.s64", k.cols, k.col), integer(k.width))
	first := k.result(long, "mul.lo.s64", k.band, bandRows)
	end := k.result(long, "min.s64", k.result(long, "add.s64", first, bandRows), k.rows)

	k.totals = make([][]reg, len(k.Stores))
	k.clear(plan.PerCol, k.width)
	k.clear(plan.Once, 1)
	k.repeat(func() reg {
		k.row = k.result(long, "add.s64", first, down)
		k.element = k.result(long, "mad.lo.s64", k.row, k.cols, k.col)
		k.count = k.narrowed(k.result(long, "max.s64", k.result(long, "min.s64", room, k.result(long, "sub.s64", elements, k.element)), "0"))
		k.indices = k.unravel(k.row)
		k.clear(plan.PerRow, 1)
		k.write(k.site)
		k.storeRows(across)
		k.emit("add.s64", first, first, step)
		return k.result(predicate, "setp.lt.s64", first, end)
	})
	k.storeCols(down)
	k.storeTotals()
	k.mark(done)
}

// storesOf yields the stores with one kind of access.
func (k *formula) storesOf(access plan.Access) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for number, store := range k.Stores {
			if store.Access == access && !yield(number) {
				return
			}
		}
	}
}

func (k *formula) clear(access plan.Access, count int) {
	for store := range k.storesOf(access) {
		identity := 0.0
		if k.Stores[store].Reduce == ir.ReduceMax {
			identity = math.Inf(-1)
		}
		for range count {
			k.totals[store] = append(k.totals[store], k.result(element, "mov.T", k.number(identity)))
		}
	}
}

// joinIf takes a value into a store's total where a predicate holds.
func (k *formula) joinIf(holds reg, store int, total, value reg) {
	op := ir.Add
	if k.Stores[store].Reduce == ir.ReduceMax {
		op = ir.Max
	}
	k.emitIf(holds, "mov.T", total, k.apply(op, total, value))
}

func (k *formula) accumulate(store, lane int, value reg) {
	totals := k.totals[store]
	k.joinIf(k.inside(k.site, lane), store, totals[lane%len(totals)], value)
}

// joinLanes combines the lanes whose numbers differ by the bits that compare so with a limit.
func (k *formula) joinLanes(store int, total reg, comparison string, limit reg) {
	for bit := 1; bit < kernels.Warp; bit *= 2 {
		k.joinIf(k.result(predicate, "setp."+comparison+".s32", integer(bit), limit), store, total, k.exchange(total, bit))
	}
}

// exchange returns the value in the lane whose number differs by one bit.
func (k *formula) exchange(x reg, bit int) reg {
	shuffle := func(c class, x reg) reg {
		return k.result(c, "shfl.sync.bfly.b32", x, integer(bit), integer(kernels.Warp-1), "0xffffffff")
	}
	if k.dtype == ir.Float32 {
		return shuffle(element, x)
	}
	low, high := k.fresh(word), k.fresh(word)
	k.emit("mov.b64", "{"+low+", "+high+"}", x)
	return k.result(element, "mov.b64", "{"+shuffle(word, low)+", "+shuffle(word, high)+"}")
}

func (k *formula) storeRows(across reg) {
	for store := range k.storesOf(plan.PerRow) {
		k.joinLanes(store, k.totals[store][0], "lt", k.side)
		writes := k.result(predicate, "and.pred", k.result(predicate, "setp.eq.s32", across, "0"), k.result(predicate, "setp.lt.s64", k.row, k.rows))
		to := k.storeAddress(store, k.result(long, "mad.lo.s64", k.strip, k.rows, k.row))
		k.emitIf(writes, "st.global.T", at(to, 0), k.totals[store][0])
	}
}

func (k *formula) storeCols(down reg) {
	for store := range k.storesOf(plan.PerCol) {
		to := k.storeAddress(store, k.result(long, "mad.lo.s64", k.band, k.cols, k.col))
		room := k.result(long, "selp.s64", k.result(long, "sub.s64", k.cols, k.col), "0", k.result(predicate, "setp.eq.s64", down, "0"))
		for lane, total := range k.totals[store] {
			k.joinLanes(store, total, "ge", k.side)
			k.emitIf(k.result(predicate, "setp.gt.s64", room, integer(lane)), "st.global.T", at(to, lane*k.size()), total)
		}
	}
}

func (k *formula) storeTotals() {
	for store := range k.storesOf(plan.Once) {
		k.joinLanes(store, k.totals[store][0], "lt", integer(kernels.Warp))
		k.emitIf(k.result(predicate, "setp.eq.s32", k.lane, "0"), "st.global.T", at(k.storeAddress(store, k.task), 0), k.totals[store][0])
	}
}
