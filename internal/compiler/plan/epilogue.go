package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// An epilogue is a fused step that reads the result of a product or a convolution element by element,
// and has become part of that step. The result still has a buffer, which the epilogue may write over. A
// device can then run the epilogue on each piece while that is in cache, or on the whole afterwards.

const (
	// leastPlane is the fewest elements in each of several planes for which starting on one costs little.
	leastPlane = 256
	// longRun is the length from which a part-filled vector at the end of each row costs little.
	longRun = 64
)

// producer is a step that can take an epilogue.
type producer struct {
	result int
	axes   ir.Shape // of the epilogue's domain
	take   func(*Fused)
}

// producerOf returns nil if a step can take no epilogue. Products that share a factor stay stacked, and take none.
func (t Target) producerOf(step Step) *producer {
	switch s := step.(type) {
	case *Product:
		if !t.ProductEpilogues || s.Then != nil || len(s.Blocks) > 1 {
			return nil
		}
		axes := ir.Shape{s.Batch, s.Blocks[0].M, s.N}
		if s.Batch == 1 {
			axes = axes[1:]
		}
		return &producer{s.Blocks[0].Out, axes, func(f *Fused) { s.Then, s.Stored = f, true }}
	case *Conv:
		if !t.ConvEpilogues || s.Then != nil || s.Op == ir.ConvFilter || s.Stack != 1 {
			return nil
		}
		result, planes, size := s.Result, s.Filters, s.Window.Result
		if s.Op == ir.ConvImage {
			result, planes, size = s.Image, s.Channels, s.Window.Image
		}
		return &producer{result, ir.Shape{s.Batch, ir.Dim(planes), ir.Dim(size[0] * size[1])}, func(f *Fused) { s.Then = f }}
	}
	return nil
}

// attachEpilogues joins each fused step to the latest producer that it reads, if the steps between
// let one of the two move. No update of the state moves or is passed, since it could then not be in place.
func (e *emitter) attachEpilogues(state int) {
	updates := map[int]bool{}
	for _, out := range e.f.Outputs()[:state] {
		updates[e.bufferOf(out)] = true
	}
	made := map[int]int{} // the step that last wrote a buffer
	for at, step := range e.steps {
		if f, fused := step.(*Fused); fused && !slices.ContainsFunc(f.Stores, func(s Store) bool { return updates[s.Buffer] }) {
			at = e.attach(f, at, made, updates)
		}
		e.steps[at].each(func(buffer *int, how use) {
			if how >= writes {
				made[*buffer] = at
			}
		})
	}
	e.steps = slices.DeleteFunc(e.steps, func(s Step) bool { return s == nil })
}

// attach returns the place of the step that does the work of f, and leaves nil in any that is given up.
func (e *emitter) attach(f *Fused, at int, made map[int]int, updates map[int]bool) int {
	var sources []int
	for _, load := range f.Loads {
		if from, ok := made[load.Buffer]; ok && load.Access == Each {
			sources = append(sources, from)
		}
	}
	slices.Sort(sources)
	for _, from := range slices.Backward(sources) {
		p := e.producerOf(e.steps[from])
		if p == nil || updates[p.result] || slices.ContainsFunc(f.Loads, func(l Load) bool { return l.InMemory() && l.Access != Each && l.Buffer == p.result }) {
			continue
		}
		then, step, between, place := f.over(p.axes), e.steps[from], e.steps[from+1:at], at
		if then == nil {
			continue
		}
		if !passes(step, between, updates) {
			if place = from; !passes(f, between, updates) {
				continue
			}
		}
		p.take(then)
		e.labels[step] = slices.Concat(e.labels[step], e.labels[f])
		e.steps[from], e.steps[at] = nil, nil
		e.steps[place] = step
		return place
	}
	return at
}

// passes reports whether a step may change places with others.
func passes(step Step, others []Step, updates map[int]bool) bool {
	written, free := map[int]bool{}, true
	step.each(func(buffer *int, how use) { written[*buffer] = written[*buffer] || how >= writes })
	for _, other := range others {
		if other == nil {
			continue
		}
		other.each(func(buffer *int, how use) {
			if ours, shared := written[*buffer]; ours || how >= writes && (shared || updates[*buffer]) {
				free = false
			}
		})
		if !free {
			return false
		}
	}
	return true
}

// over returns f with other axes for its domain, or nil if it cannot have them or they would slow it.
func (f *Fused) over(axes ir.Shape) *Fused {
	old, last := slices.Concat(f.Outer, ir.Shape{f.Rows, f.Cols}), len(axes)-1
	rows, cols := axes[last-1], axes[last]
	switch plane := rows * cols; {
	case old.Size() != axes.Size():
		return nil
	case cols != f.Cols && cols < longRun && (cols < 0 || cols%leastRun != 0):
		return nil
	case last > 1 && (rows != f.Rows || cols != f.Cols) && plane > 0 && plane < leastPlane:
		return nil
	}
	fits := true
	move := func(access Access, walk *Walk) (Access, *Walk) {
		switch access {
		case PerRow:
			walk = &Walk{Strides: ir.Shape{1, 0}}
		case PerCol:
			walk = &Walk{Strides: ir.Shape{0, 1}}
		case Strided:
		default:
			return access, nil
		}
		v, ok := newView(walk.Offset, old, walk.Strides)
		fits = fits && ok && v.strides(axes) != nil
		return v.along(axes, v.access())
	}
	then := *f
	then.Outer, then.Rows, then.Cols = axes[:last-1], rows, cols
	then.Loads, then.Stores = slices.Clone(f.Loads), slices.Clone(f.Stores)
	for i, load := range f.Loads {
		then.Loads[i].Access, then.Loads[i].Walk = move(load.Access, load.Walk)
	}
	for i, store := range f.Stores {
		then.Stores[i].Access, then.Stores[i].Walk = move(store.Access, store.Walk)
	}
	if !fits {
		return nil
	}
	return &then
}

// eachWith visits the buffers of a step's result and of its epilogue, which may be nil.
func (f *Fused) eachWith(result *int, visit func(*int, use)) {
	if f == nil {
		visit(result, writes)
		return
	}
	visit(result, feeds)
	f.each(visit)
}
