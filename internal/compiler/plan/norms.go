package plan

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A norm of images, and each of its derivatives, sums over the pixels and then uses the sums at each
// pixel. That takes several passes, but no channel needs another. This file finds such regions of a
// function, with the pointwise work around them. Each becomes one Channelwise step.

// maxRegion bounds the arrays that a region computes, and maxRepeated those that it computes again for one value.
const maxRegion, maxRepeated = 2 * maxFused, 48

// region is the members of a family that can run together.
type region struct {
	*family
	merged  *region
	level   int
	count   int // of its members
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
	*families
	home    ir.Table[*region]
	stored  ir.Table[bool] // the members that reach memory in any case
	needed  ir.Table[bool]
	regions []*region
}

// findRegions gives each member a level: the most times that a path to it leaves a family. Members of one
// level that are connected or read the same array make a region, and no path can leave that and come back.
func (o *outliner) findRegions() {
	after := ir.NewTable[int](o.f) // the level of a reader outside the family
	type reading struct {
		*family
		array *ir.Node
		level int
	}
	siblings := map[reading]*region{}
	for _, n := range o.f.Nodes() {
		f := o.family[n.ID]
		if f == nil {
			for _, in := range n.In {
				after[n.ID] = max(after[n.ID], after[in.ID])
				o.stored[in.Storage().ID] = o.stored[in.Storage().ID] || n.Op != ir.Reshape
			}
			continue
		}
		r := &region{family: f, count: 1}
		var near []*region
		var arrays []*ir.Node
		o.sources(n, func(source *ir.Node, c course) {
			level := after[source.ID]
			if o.within(f, source, c) {
				level, near = level-1, append(near, o.home[source.ID])
			}
			if r.level = max(r.level, level); c == f.dense {
				arrays = append(arrays, source)
			}
		})
		for _, array := range arrays {
			key := reading{f, array, r.level}
			near, siblings[key] = append(near, cmp.Or(siblings[key], r)), r
		}
		for _, other := range near {
			if other = other.root(); other != r && other.level == r.level {
				other.merged, r.count = r, r.count+other.count
			}
		}
		o.home[n.ID], after[n.ID], o.regions = r, r.level+1, append(o.regions, r)
	}
	for id, r := range o.home {
		if r != nil {
			if o.home[id] = r.root(); o.home[id].count > maxRegion {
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
	if !t.Channelwise {
		return f, nil, nil
	}
	found, err := findNorms(f)
	if err != nil || found == nil {
		return f, nil, err
	}
	f = found.f
	o := &outliner{families: found, home: ir.NewTable[*region](f), stored: ir.NewTable[bool](f), needed: ir.NewTable[bool](f)}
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
