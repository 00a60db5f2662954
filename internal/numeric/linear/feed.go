package linear

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// The default cache holds as much as this many vectors, or leastCache bytes. It then adds
// little to what the solvers hold.
const cacheVectors, leastCache = 4, 4 << 20

// feed brings each batch to the device, and does the work on it that no vector affects.
type feed struct {
	*Space
	sum     Sum
	forms   *ir.Variants[*form]
	current *form // the only one that has work buffers
	runners [programs]backend.Runner
	owned   []*backend.Array
	fixed   []backend.View
	kept    []stage // one for each batch, or one for all
}

// stage is memory for some values of one batch.
type stage struct {
	array *backend.Array
	views []backend.View
	holds int // the batch, counted from 1
}

func newFeed(s *Space, sum Sum) *feed {
	f := &feed{Space: s, sum: sum}
	f.forms = ir.NewVariants(sum.Term, func(term *ir.Func) (*form, error) { return newForm(s.device, term, f.sum) })
	f.sum.Fixed = make([][]byte, len(sum.Fixed)) // the caller's memory is not held
	var all, kept int
	for batch := range sum.Batches {
		form, rows := f.formOf(batch)
		if f.err != nil {
			return f
		}
		length := stageLength(form.kept, rows)
		all, kept = all+length, max(kept, length)
	}
	size := int64(s.dtype.Size())
	cached := int64(all)*size <= cmp.Or(sum.Cache, max(cacheVectors*s.Bytes(), leastCache))
	if cached {
		kept = all
	}
	f.note(f.device.Reserve(int64(kept) * size))
	for batch := 0; cached && batch < sum.Batches && f.err == nil; batch++ {
		form, rows := f.formOf(batch)
		f.kept = append(f.kept, stage{array: f.own(stageLength(form.kept, rows))})
	}
	if !cached {
		f.kept = []stage{{array: f.own(kept)}}
	}
	f.fixed = f.views(0, sum.Live...)
	for _, data := range sum.Fixed[len(sum.Live):] {
		f.fixed = append(f.fixed, f.views(0, f.own(len(data)/s.dtype.Size()))[0])
		f.upload(f.fixed[len(f.fixed)-1], data)
	}
	return f
}

func (f *feed) formOf(batch int) (_ *form, rows int) {
	var lengths ir.Lengths
	if f.sum.Lengths != nil {
		lengths = f.sum.Lengths(batch)
	}
	form, err := f.forms.For(lengths)
	f.note(err)
	return form, max(1, int(lengths[ir.RowsName]))
}

// padded returns the elements that a value takes in a stage, where each starts on a cache line.
func padded(n *ir.Node, rows int) int {
	const line = 16
	return (n.Shape.Size().At(rows) + line - 1) / line * line
}

func stageLength(values []*ir.Node, rows int) (length int) {
	for _, n := range values {
		length += padded(n, rows)
	}
	return length
}

func (f *feed) own(length int) *backend.Array {
	f.owned = append(f.owned, f.allocate(max(length, 1)))
	return f.owned[len(f.owned)-1]
}

func (f *feed) upload(to backend.View, data []byte) {
	if f.err == nil {
		f.note(to.Memory.Write(to.Offset, data))
	}
}

// use gives a form the work buffers.
func (f *feed) use(form *form) {
	if form == f.current {
		return
	}
	f.release()
	for i, compiled := range form.compiled {
		if compiled != nil && f.err == nil {
			f.runners[i], f.err = compiled.NewRunner()
		}
	}
	if f.err == nil {
		f.current = form
	}
}

func (f *feed) release() {
	for _, runner := range f.runners {
		free(runner)
	}
	f.current, f.runners = nil, [programs]backend.Runner{}
}

// load returns the rows of a batch, and its inputs: the fixed ones, its arrays, and the shared results.
func (f *feed) load(batch int) (rows int, inputs []backend.View) {
	form, rows := f.formOf(batch)
	if f.err != nil {
		return 0, nil
	}
	f.use(form)
	kept := &f.kept[batch%len(f.kept)]
	if kept.arrange(batch, form.kept, rows) && f.sum.Read != nil {
		arrays, err := f.sum.Read(batch)
		f.note(err)
		for i, data := range arrays {
			f.upload(kept.views[i], data)
		}
	}
	f.fill(kept, batch, rows, f.runners[costly], f.fixed)
	return rows, slices.Concat(f.fixed, kept.views)
}

// arrange makes room for a batch's values and returns true, unless the stage holds them already.
func (st *stage) arrange(batch int, values []*ir.Node, rows int) bool {
	if st.holds == batch+1 {
		return false
	}
	st.views = st.views[:0]
	start := 0
	for _, n := range values {
		st.views, start = append(st.views, st.array.From(start)), start+padded(n, rows)
	}
	return true
}

// fill runs the program whose last arguments are a stage, unless that holds the batch already.
func (f *feed) fill(st *stage, batch, rows int, program backend.Runner, inputs []backend.View) {
	if st.holds != batch+1 && program != nil && f.err == nil {
		f.note(program.Run(rows, slices.Concat(inputs, st.views)))
	}
	if st.holds = batch + 1; f.err != nil {
		st.holds = 0
	}
}

func (f *feed) free() {
	f.release()
	for _, array := range f.owned {
		array.Free()
	}
}
