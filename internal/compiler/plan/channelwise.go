package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Channelwise is a series of fused steps in which no channel needs another. A device may take a few channels
// through all of them while those are in cache. A stage's domain is Shape, or else one row of the channels.
type Channelwise struct {
	Shape  [3]ir.Dim // the pixels last
	Axis   int       // of the channels
	Stages []*Fused
	// Passing lists the buffers of the whole domain that only the stages use.
	Passing []int

	sizes []ir.Dim // of the buffers after the arguments, until the step has its place in a plan
}

func (c *Channelwise) each(visit func(*int, use)) {
	for i := range c.Passing {
		visit(&c.Passing[i], writes)
	}
	for i, stage := range c.Stages {
		stage.each(func(buffer *int, how use) {
			if how == writesEach && i < len(c.Stages)-1 { // a later stage may read what this would write over
				how = writes
			}
			visit(buffer, how)
		})
	}
}

// channelwise gives the step for the loop n its buffers.
func (e *emitter) channelwise(n *ir.Node) *Channelwise {
	c := e.regions[n.Scan().Body]
	var places []int
	for _, in := range n.In {
		places = append(places, e.bufferOf(in))
	}
	for _, out := range n.Scan().Body.Outputs() { // in case nothing reads it
		places = append(places, e.newBuffer(Buffer{Size: out.Shape.Size()}))
	}
	for _, r := range e.readers[n.ID] {
		places[len(n.In)+r.node.Index()] = e.bufferOf(r.node)
	}
	for _, size := range c.sizes {
		places = append(places, e.newBuffer(Buffer{Size: size}))
	}
	c.each(func(buffer *int, _ use) { *buffer = places[*buffer] })
	return c
}

// formula is a value of a region: an Input, a Fill, a Sum or a pointwise op.
type formula struct {
	op     ir.Op
	args   [3]*formula
	source *ir.Node // of an Input or a Fill
	course course   // of an Input or a Sum
	array  bool     // has a value for each pixel, and not one for each channel
	sums   int      // how many must be taken, one after another, before it is known
}

func (f *formula) operands() []*formula {
	return slices.DeleteFunc(slices.Clone(f.args[:]), func(arg *formula) bool { return arg == nil })
}

// stage returns the number of the first that can compute f. The odd ones are the passes over the pixels.
func (f *formula) stage() int {
	switch {
	case f.op == ir.Sum:
		return 2*f.sums - 1
	case f.array:
		return 2*f.sums + 1
	}
	return 2 * f.sums
}

// stager turns a region into stages.
type stager struct {
	*outliner
	*region
	Channelwise
	shared   map[formula]*formula
	ofNode   map[*ir.Node]*formula
	summable map[*formula]int
	buffer   map[*formula]int
	stages   []draft
}

// draft is a stage that numbers its loads -1, -2, ... and its code 0, 1, ... until it is finished.
type draft struct {
	*Fused
	values map[*formula]int
}

func (s *stager) intern(f formula) *formula {
	if s.shared[f] == nil {
		s.shared[f] = &f
	}
	return s.shared[f]
}

func (s *stager) apply(op ir.Op, args ...*formula) *formula {
	f := formula{op: op}
	for i, arg := range args {
		f.args[i], f.array, f.sums = arg, f.array || arg.array, max(f.sums, arg.sums)
	}
	return s.intern(f)
}

// computed returns the formula of a member or a coefficient.
func (s *stager) computed(n *ir.Node) *formula {
	if s.ofNode[n] != nil {
		return s.ofNode[n]
	}
	var args []*formula
	for _, in := range n.In {
		args = append(args, s.operand(s.read(in)))
	}
	switch {
	case n.Op != ir.Sum:
		f := *s.apply(n.Op, args...)
		f.array = n.Shape.Size() != s.channels()
		s.ofNode[n] = s.intern(f)
	case n.Shape.Size() == s.channels():
		s.ofNode[n] = s.sum(args[0])
	default:
		s.ofNode[n] = s.intern(formula{op: ir.Sum, args: [3]*formula{args[0]}, course: s.perPlane, sums: args[0].sums + 1})
	}
	return s.ofNode[n]
}

func (s *stager) operand(source *ir.Node, c course) *formula {
	switch {
	case source.Op == ir.Fill:
		return s.intern(formula{op: ir.Fill, source: source})
	case s.coefficient(source, c),
		s.within(s.family, source, c) && (s.home[source.ID] == s.region || source.Op != ir.Sum && !s.stored[source.ID]):
		return s.computed(source)
	case !slices.Contains(s.inputs, source):
		s.inputs = append(s.inputs, source)
	}
	return s.intern(formula{op: ir.Input, source: source, course: c, array: c != s.perChannel && c != course{}})
}

// linearIn returns the arrays in which f is linear, with coefficients for each channel.
func linearIn(f *formula) []*formula {
	switch x, y := f.args[0], f.args[1]; {
	case !f.array:
	case (f.op == ir.Add || f.op == ir.Sub) && x.array && y.array:
		return []*formula{x, y}
	case f.op == ir.Neg && x.array, (f.op == ir.Mul || f.op == ir.Div) && x.array && !y.array:
		return []*formula{x}
	case f.op == ir.Mul && !x.array && y.array:
		return []*formula{y}
	}
	return nil
}

// waits returns how many sums must come before that of f, if its coefficients are applied afterwards.
func (s *stager) waits(f *formula) int {
	sums, known := s.summable[f]
	if terms := linearIn(f); terms == nil {
		return f.sums
	} else if !known {
		for _, term := range terms {
			sums = max(sums, s.waits(term))
		}
		s.summable[f] = sums
	}
	return sums
}

// sum takes coefficients out of a sum where that saves a pass. A difference from the mean is never taken apart,
// which would lose digits when the mean is large.
func (s *stager) sum(f *formula) *formula {
	key := formula{op: ir.Sum, args: [3]*formula{f}, course: s.perChannel, sums: f.sums + 1}
	if s.shared[key] == nil && s.waits(f) < f.sums {
		args := f.operands()
		for i, arg := range args {
			if arg.array {
				args[i] = s.sum(arg)
			}
		}
		s.shared[key] = s.apply(f.op, args...)
	}
	return s.intern(key)
}

// stages lists the region's inputs, and returns its step. Buffers count through those, the outputs and the step's own.
func (o *outliner) stages(r *region) *Channelwise {
	s := &stager{
		outliner: o, region: r, Channelwise: Channelwise{Shape: r.axes, Axis: r.axis},
		shared: map[formula]*formula{}, ofNode: map[*ir.Node]*formula{}, summable: map[*formula]int{}, buffer: map[*formula]int{},
	}
	type goal struct {
		*formula
		buffer int
	}
	var goals []goal
	for _, out := range r.outputs {
		goals = append(goals, goal{formula: s.computed(out)})
	}
	seen := map[*formula]bool{}
	for i := range goals {
		goals[i].buffer, seen[goals[i].formula] = len(r.inputs)+i, true
	}
	var findSums func(f *formula)
	findSums = func(f *formula) {
		for _, arg := range f.operands() {
			if !seen[arg] {
				if seen[arg] = true; arg.op == ir.Sum {
					goals = append(goals, goal{arg, s.newBuffer(arg)})
				}
				findSums(arg)
			}
		}
	}
	for _, g := range goals[:len(r.outputs)] {
		findSums(g.formula)
	}
	slices.SortStableFunc(goals, func(x, y goal) int { return x.stage() - y.stage() })
	for i := range goals[len(goals)-1].stage() + 1 {
		f := &Fused{Rows: 1, Cols: s.channels()}
		if i%2 == 1 {
			f = &Fused{Outer: ir.Shape{s.axes[0]}, Rows: s.axes[1], Cols: s.axes[2]}
		}
		s.stages = append(s.stages, draft{f, map[*formula]int{}})
	}
	for _, g := range goals {
		s.store(g.stage(), g.formula, g.buffer)
	}
	for _, stage := range s.stages {
		if len(stage.Stores) > 0 {
			s.Stages = append(s.Stages, stage.finish())
		}
	}
	step := s.Channelwise
	return &step
}

func (s *stager) newBuffer(f *formula) int {
	buffer, size := len(s.inputs)+len(s.outputs)+len(s.sizes), s.channels()
	if f.array {
		size, s.Passing = s.size(), append(s.Passing, buffer)
	}
	s.sizes = append(s.sizes, size)
	return buffer
}

func (s *stager) store(at int, f *formula, buffer int) {
	store := Store{Access: Each, Buffer: buffer}
	if f.op == ir.Sum {
		store.Access, store.Reduce, store.Walk, store.Value = Strided, ir.Sum, f.course.walk(), s.value(at, f.args[0])
	} else {
		store.Value = s.value(at, f)
	}
	s.stages[at].Stores, s.buffer[f] = append(s.stages[at].Stores, store), buffer
}

func (c course) walk() *Walk { return &Walk{c.offset, c.strides[:]} }

// value returns the number of f in a stage, which loads it or computes it.
func (s *stager) value(at int, f *formula) int {
	stage := s.stages[at]
	if number, ok := stage.values[f]; ok {
		return number
	}
	if load, ok := s.load(at, f); ok {
		stage.Loads = append(stage.Loads, load)
		stage.values[f] = -len(stage.Loads)
		return stage.values[f]
	}
	instr := Instr{Op: f.op}
	for _, arg := range f.operands() {
		instr.Args = append(instr.Args, s.value(at, arg))
	}
	stage.values[f], stage.Code = len(stage.Code), append(stage.Code, instr)
	return stage.values[f]
}

// load has an earlier stage store f if need be. It fails if the stage is to compute f.
func (s *stager) load(at int, f *formula) (Load, bool) {
	buffer, stored := s.buffer[f]
	c := s.perChannel
	if f.array {
		c = s.dense
	}
	switch {
	case f.op == ir.Fill:
		return Load{Access: Immediate, Value: f.source.Value()}, true
	case f.op == ir.Input:
		buffer, c = slices.Index(s.inputs, f.source), f.course
	case f.stage() == at:
		return Load{}, false
	case !stored:
		maker := f.stage()
		if f.array {
			maker = slices.IndexFunc(s.stages[:at], func(earlier draft) bool { _, has := earlier.values[f]; return has })
		}
		if maker < 0 || f.array && s.cheap(f, 2) {
			return Load{}, false
		}
		buffer = s.newBuffer(f)
		s.store(maker, f, buffer)
	}
	switch {
	case c == course{}:
		return Load{Access: Once, Buffer: buffer}, true
	case at%2 == 0 || c == s.dense:
		return Load{Access: Each, Buffer: buffer}, true
	}
	return Load{Access: Strided, Buffer: buffer, Walk: c.walk()}, true
}

// cheap reports whether f is so many instructions at most from one array in memory.
func (s *stager) cheap(f *formula, instructions int) bool {
	if _, stored := s.buffer[f]; stored || f.op == ir.Input {
		return true
	}
	arrays := slices.Compact(slices.DeleteFunc(f.operands(), func(arg *formula) bool { return !arg.array }))
	return instructions > 0 && slices.Contains(cheapOps, f.op) && len(arrays) == 1 && s.cheap(arrays[0], instructions-1)
}

func (s draft) finish() *Fused {
	renumber := func(value *int) {
		if *value < 0 {
			*value = -*value - 1
		} else {
			*value += len(s.Loads)
		}
	}
	for _, instr := range s.Code {
		for i := range instr.Args {
			renumber(&instr.Args[i])
		}
	}
	for i := range s.Stores {
		renumber(&s.Stores[i].Value)
	}
	return s.Fused
}
