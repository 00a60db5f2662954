package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A norm over a batch of images, and each of its derivatives, sums over the samples and the pixels and
// then uses the sums at each pixel. That takes several passes, but no channel needs another. This file
// finds such regions of a function, with the pointwise work around them. Each becomes one Channelwise step.

const (
	// leastPixels is the smallest plane that is worth taking as a row.
	leastPixels = 4
	// maxRegion bounds the arrays that a region computes, and maxRepeated those that it computes again for one value.
	maxRegion, maxRepeated = 2 * maxFused, 48
)

// layout is the samples, channels and pixels of a domain.
type layout [3]ir.Dim

func (l layout) shape() ir.Shape { return l[:] }

// course is how an operand's elements lie along a layout.
type course struct {
	offset  ir.Dim
	strides layout
}

var perChannel = course{strides: layout{0, 1, 0}}

func (l layout) dense() course { return course{strides: layout{l[1] * l[2], l[2], 1}} }

// layoutOf returns that of a sum over samples and pixels, or the zero layout.
func layoutOf(n *ir.Node) layout {
	if n.Op != ir.Sum {
		return layout{}
	}
	runs := resultOf(n).runs
	if runs[0].stride != 0 || runs[0].length < leastPixels || runs[1].length <= 0 || runs[2].length == 0 || runs[3].length != 0 {
		return layout{}
	}
	return layout{runs[2].length, runs[1].length, runs[0].length}
}

// read returns the array in which a node of layout l finds an operand, which has an element for each pixel or
// for each channel. That is the operand itself unless a kernel can follow the way to another.
func (l layout) read(in *ir.Node) (*ir.Node, course) {
	axes, own := l.shape(), l.dense()
	if in.Shape.Size() != axes.Size() {
		axes, own = ir.Shape{1, l[1], 1}, perChannel
	}
	source, offset, strides := seenThrough(in)
	if v, ok := newView(offset, in.Shape, strides); ok && v.strides(axes) != nil {
		c := course{offset, layout(v.strides(axes))}
		if c == own || c == (course{}) || own != perChannel && (c.strides[2] == 0 || c.strides[2] == 1) {
			return source.Storage(), c
		}
	}
	return in.Storage(), own
}

// family is the sums and the pointwise arrays of one layout that are connected.
type family struct {
	layout
	normalises bool // some array uses some sum
}

// region is the members of a family that can run together.
type region struct {
	*family
	merged  *region
	level   int
	size    int
	outputs []*ir.Node
	inputs  []*ir.Node
	step    *Channelwise
}

func (r *region) root() *region {
	for r.merged != nil {
		r = r.merged
	}
	return r
}

// outliner parts a function into regions and the rest.
type outliner struct {
	f       *ir.Func
	family  ir.Table[*family]
	home    ir.Table[*region]
	stored  ir.Table[bool] // the members that reach memory in any case
	needed  ir.Table[bool]
	regions []*region
}

// sources visits what the member n is computed from, through any formula of the channels alone.
// It says whether n reads each element by element, or a channel's for each channel.
func (o *outliner) sources(n *ir.Node, visit func(source *ir.Node, c course)) {
	l, seen := o.family[n.ID].layout, map[*ir.Node]bool{}
	var descend func(n *ir.Node)
	descend = func(n *ir.Node) {
		for _, in := range n.In {
			switch source, c := l.read(in); {
			case source.Op == ir.Fill:
			case !l.coefficient(source, c):
				visit(source, c)
			case !seen[source]:
				seen[source] = true
				descend(source)
			}
		}
	}
	descend(n)
}

// coefficient reports whether an operand is a pointwise formula with a value for each channel.
func (l layout) coefficient(source *ir.Node, c course) bool {
	return c == perChannel && source.Op.Pointwise() && source.Shape.Size() == l[1]
}

// within reports whether an operand is a member of a family that is read in its own order.
func (o *outliner) within(f *family, source *ir.Node, c course) bool {
	return o.family[source.ID] == f && (source.Op == ir.Sum && c == perChannel || source.Op != ir.Sum && c == f.dense())
}

// findFamilies spreads each sum's layout over the pointwise arrays that touch it.
func (o *outliner) findFamilies() {
	readers := ir.NewTable[[]*ir.Node](o.f)
	for _, n := range o.f.Nodes() {
		for _, in := range n.In {
			readers[in.Storage().ID] = append(readers[in.Storage().ID], n)
		}
	}
	for _, seed := range o.f.Nodes() {
		f := &family{layout: layoutOf(seed)}
		if f.layout == (layout{}) || o.family[seed.ID] != nil {
			continue
		}
		var members []*ir.Node
		join := func(n *ir.Node) {
			if o.family[n.ID] == nil && (layoutOf(n) == f.layout || n.Op.Pointwise() && n.Shape.Size() == f.shape().Size()) {
				o.family[n.ID], members = f, append(members, n)
			}
		}
		join(seed)
		for i := 0; i < len(members); i++ {
			n := members[i]
			o.sources(n, func(source *ir.Node, c course) {
				if c == f.dense() && source.Op != ir.Sum || c == perChannel && source.Op == ir.Sum {
					join(source)
					f.normalises = f.normalises || source.Op == ir.Sum && o.family[source.ID] == f
				}
			})
			// The readers of an array's operands are its siblings, as the mean and the centred array are.
			for _, array := range append(storages(n.In), n) {
				for _, reader := range readers[array.ID] {
					if array.Shape.Size() == f.shape().Size() && array.Op != ir.Broadcast && array.Op != ir.Fill {
						join(reader)
					}
				}
			}
		}
	}
	for id, f := range o.family {
		if f != nil && !f.normalises {
			o.family[id] = nil
		}
	}
}

func storages(nodes []*ir.Node) (arrays []*ir.Node) {
	for _, n := range nodes {
		arrays = append(arrays, n.Storage())
	}
	return arrays
}

// findRegions gives each member a level: the most times that a path to it leaves a family. Connected
// members of one level make a region, and no path can leave that and come back.
func (o *outliner) findRegions() {
	after := ir.NewTable[int](o.f) // the level of a reader outside the family
	for _, n := range o.f.Nodes() {
		f := o.family[n.ID]
		if f == nil {
			for _, in := range n.In {
				after[n.ID] = max(after[n.ID], after[in.ID])
				o.stored[in.Storage().ID] = o.stored[in.Storage().ID] || n.Op != ir.Reshape
			}
			continue
		}
		r := &region{family: f, size: 1}
		var near []*region
		o.sources(n, func(source *ir.Node, c course) {
			level := after[source.ID]
			if o.within(f, source, c) {
				level, near = level-1, append(near, o.home[source.ID])
			}
			r.level = max(r.level, level)
		})
		for _, other := range near {
			if other = other.root(); other != r && other.level == r.level {
				other.merged, r.size = r, r.size+other.size
			}
		}
		o.home[n.ID], after[n.ID], o.regions = r, r.level+1, append(o.regions, r)
	}
	for id, r := range o.home {
		if r != nil {
			if o.home[id] = r.root(); o.home[id].size > maxRegion {
				o.home[id] = nil
			}
		}
	}
	slices.SortStableFunc(o.regions, func(x, y *region) int { return y.level - x.level })
}

// need makes n an output of its region, or else keeps it with all that it reads.
func (o *outliner) need(n *ir.Node) {
	if o.needed[n.ID] {
		return
	}
	if o.needed[n.ID], o.stored[n.ID] = true, true; o.home[n.ID] != nil {
		o.home[n.ID].outputs = append(o.home[n.ID].outputs, n)
		return
	}
	for _, in := range n.In {
		o.need(in)
	}
}

// chooseStored decides which arrays of earlier regions r computes again: those that follow from what it
// reads anyway and one array more. A backward pass then needs only the norm's input, and its sums.
func (o *outliner) chooseStored(r *region) {
	read, seen := map[*ir.Node]bool{}, map[*ir.Node]bool{}
	var wanted []*ir.Node
	// trace visits the arrays that n follows from through the members that pass a test.
	var trace func(n *ir.Node, through func(*ir.Node) bool, visit func(*ir.Node))
	trace = func(n *ir.Node, through func(*ir.Node) bool, visit func(*ir.Node)) {
		o.sources(n, func(source *ir.Node, c course) {
			if seen[source] {
				return
			}
			if seen[source] = true; o.within(r.family, source, c) && through(source) {
				trace(source, through, visit)
			} else if c.strides[2] != 0 {
				visit(source)
			}
		})
	}
	repeatable := func(n *ir.Node) bool { return o.family[n.ID] == r.family && n.Op != ir.Sum && !o.stored[n.ID] }
	for _, out := range r.outputs {
		trace(out, func(n *ir.Node) bool { return o.home[n.ID] == r }, func(n *ir.Node) {
			if read[n] = !repeatable(n); !read[n] {
				wanted = append(wanted, n)
			}
		})
	}
	slices.SortFunc(wanted, func(x, y *ir.Node) int { return x.ID - y.ID })
	for _, n := range wanted {
		var fresh []*ir.Node
		clear(seen)
		trace(n, repeatable, func(root *ir.Node) {
			if !read[root] {
				fresh = append(fresh, root)
			}
		})
		if len(fresh) > 1 || len(seen) > maxRepeated {
			o.stored[n.ID], fresh = true, []*ir.Node{n}
		}
		for _, root := range fresh {
			read[root] = true
		}
	}
}

// outlineNorms makes each region a loop of one step, and returns the step that stands for each such loop's body.
func (t Target) outlineNorms(f *ir.Func) (*ir.Func, map[*ir.Func]*Channelwise, error) {
	if !t.Channelwise || !slices.ContainsFunc(f.Nodes(), func(n *ir.Node) bool { return layoutOf(n) != layout{} }) {
		return f, nil, nil
	}
	o := &outliner{f: f, family: ir.NewTable[*family](f), home: ir.NewTable[*region](f), stored: ir.NewTable[bool](f), needed: ir.NewTable[bool](f)}
	o.findFamilies()
	o.findRegions()
	for _, out := range f.Outputs() {
		o.need(out)
	}
	for _, r := range o.regions {
		if len(r.outputs) > 0 {
			o.chooseStored(r)
			r.step = o.stages(r)
			for _, in := range r.inputs {
				o.need(in)
			}
		}
	}
	return o.rebuild()
}

func (o *outliner) rebuild() (*ir.Func, map[*ir.Func]*Channelwise, error) {
	b, steps := ir.NewBuilder(o.f.DType()), map[*ir.Func]*Channelwise{}
	inputs := b.InputsLike(o.f.Inputs(), "")
	values := ir.Bind(o.f, inputs)
	var build func(n *ir.Node)
	operands := func(nodes []*ir.Node) []*ir.Node {
		b.Walk(nodes, build)
		return values.Of(nodes)
	}
	build = func(n *ir.Node) {
		r := o.home[n.ID]
		switch {
		case values[n.ID] != nil || !o.needed[n.ID]:
		case r == nil:
			if in := operands(n.In); b.Err() == nil {
				values[n.ID] = b.Like(n, in...)
			}
		default:
			body, err := r.body(o.f.DType())
			if err != nil {
				b.Fail(err)
			}
			if in := operands(r.inputs); b.Err() == nil {
				for i, result := range b.Loop(&ir.Scan{Body: body, Count: 1}, in...) {
					values[r.outputs[i].ID] = b.Reshape(result, r.outputs[i].Shape)
				}
				steps[body] = r.step
			}
		}
	}
	b.Walk(o.f.Nodes(), build)
	f, err := b.Func(inputs, values.Of(o.f.Outputs()))
	return f, steps, err
}

// body returns the function from the region's inputs to its outputs.
func (r *region) body(dtype ir.DType) (*ir.Func, error) {
	b, values := ir.NewBuilder(dtype), map[*ir.Node]*ir.Node{}
	var copyOf func(nodes []*ir.Node) []*ir.Node
	copyOf = func(nodes []*ir.Node) (copies []*ir.Node) {
		for _, n := range nodes {
			if values[n] == nil {
				values[n] = b.Like(n, copyOf(n.In)...)
			}
			copies = append(copies, values[n])
		}
		return copies
	}
	for _, in := range r.inputs {
		values[in] = b.Input(in.Label, in.Shape)
	}
	return b.Func(copyOf(r.inputs), copyOf(r.outputs))
}
