package plan

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// leastPixels is the smallest plane that is worth taking as a row.
const leastPixels = 4

// course is how an operand's elements lie along the axes of a layout.
type course struct {
	offset  ir.Dim
	strides [3]ir.Dim
}

// layout is how a norm sees a domain. A batch norm sees samples x channels x pixels. For a group norm each
// group of each sample is one "channel", and it sees those x the planes of a group x pixels.
type layout struct {
	axes [3]ir.Dim
	axis int // of the channels

	dense, perChannel, perPlane course
}

func newLayout(axes [3]ir.Dim, axis int) layout {
	l := layout{axes: axes, axis: axis}
	l.perChannel.strides[axis] = 1
	l.dense.strides, l.perPlane.strides = [3]ir.Dim{axes[1] * axes[2], axes[2], 1}, [3]ir.Dim{axes[1], 1, 0}
	if axes[1] == 1 { // views give such an axis no stride
		l.dense.strides[1], l.perPlane.strides[1] = 0, 0
	}
	return l
}

func (l *layout) size() ir.Dim { return l.axes[0] * l.axes[1] * l.axes[2] }

func (l *layout) channels() ir.Dim { return l.axes[l.axis] }

// acrossSamples reports whether v has an element for each channel of a batch of images.
func (v view) acrossSamples() bool {
	r := v.runs
	return r[0].stride == 0 && r[0].length >= leastPixels && r[1].stride == 1 && r[1].length > 0 && r[2].stride == 0 && r[2].length != 0 && r[3].length == 0
}

// groupOf returns the elements in each sum, if n sums several trailing axes of images, and else 0.
func groupOf(n *ir.Node) ir.Dim {
	v, images := resultOf(n), n.In[0].Storage().Shape
	if length := v.runs[0].length; v.access() == PerRow && length >= leastRun && len(images) >= 4 && length > images[len(images)-1] {
		return length
	}
	return 0
}

// follow returns the array in which a node finds an operand that has an element for each pixel, or for
// each channel. It fails if no kernel could follow the way there.
func (l *layout) follow(in *ir.Node) (*ir.Node, course, bool) {
	axes, own := ir.Shape(l.axes[:]), l.dense
	if in.Shape.Size() != l.size() {
		axes, own = ir.Ones(3).With(l.axis, l.channels()), l.perChannel
	}
	source, offset, strides := seenThrough(in)
	if v, ok := newView(offset, in.Shape, strides); ok && v.strides(axes) != nil {
		c := course{offset, [3]ir.Dim(v.strides(axes))}
		if c == own || c == (course{}) || own == l.dense && (c.strides[2] == 0 || c.strides[2] == 1) {
			return source.Storage(), c, true
		}
	}
	return in.Storage(), own, false
}

// read is follow, and has the operand itself stored where that fails.
func (l *layout) read(in *ir.Node) (*ir.Node, course) {
	source, c, _ := l.follow(in)
	return source, c
}

// result returns the course of the sum n, if it is over each channel or over each plane.
func (l *layout) result(n *ir.Node) (c course, ok bool) {
	if strides := resultOf(n).strides(l.axes[:]); strides != nil {
		c.strides = [3]ir.Dim(strides)
	}
	return c, c == l.perChannel || c == l.perPlane
}

// coefficient reports whether an operand is a pointwise formula with a value for each channel.
func (l *layout) coefficient(source *ir.Node, c course) bool {
	return c == l.perChannel && source.Op.Pointwise() && source.Shape.Size() == l.channels()
}

// family is the sums and the pointwise arrays of one layout that are connected.
type family struct {
	layout
	members []*ir.Node
}

// families holds those of a function in which some array uses some sum.
type families struct {
	f       *ir.Func
	all     []*family
	family  ir.Table[*family]
	readers ir.Table[[]*ir.Node]
	// planes has the pixels of a plane for each group's first layout, which takes it for one plane. It is nil while those are sought.
	planes map[layout]ir.Dim
}

// sources visits what the member n is computed from, through any formula of the channels alone.
func (s *families) sources(n *ir.Node, visit func(source *ir.Node, c course)) {
	l, seen := s.family[n.ID], map[*ir.Node]bool{}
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

// inOrder reports whether an operand is a whole array or a sum for each channel, read in its own order.
func (l *layout) inOrder(source *ir.Node, c course) bool {
	if source.Op == ir.Sum {
		return c == l.perChannel && source.Shape.Size() == l.channels()
	}
	return c == l.dense
}

// within reports whether an operand is a member of a family that is read in its own order.
func (s *families) within(f *family, source *ir.Node, c course) bool {
	return s.family[source.ID] == f && f.inOrder(source, c)
}

// join adds n to a family if it fits.
func (s *families) join(f *family, n *ir.Node) {
	if s.family[n.ID] != nil || !fusable(n) || n.Op == ir.ReduceMax || domain(n) != f.size() {
		return
	}
	if n.Op == ir.Sum {
		if _, ok := f.result(n); !ok {
			return
		}
	}
	for _, in := range n.In {
		if _, _, ok := f.follow(in); !ok && in.Storage().Op == ir.Broadcast && (f.axis == 1 || s.planes != nil) {
			return
		}
	}
	s.family[n.ID], f.members = f, append(f.members, n)
}

// spread grows a family from a sum, and reports whether some array uses one of its sums.
func (s *families) spread(f *family, seed *ir.Node) (normalises bool) {
	s.join(f, seed)
	for i := 0; i < len(f.members); i++ {
		n := f.members[i]
		s.sources(n, func(source *ir.Node, c course) {
			if f.inOrder(source, c) {
				s.join(f, source)
				normalises = normalises || source.Op == ir.Sum && s.family[source.ID] == f
			}
		})
		// The readers of an array's operands are its siblings, as the mean and the centred array are.
		for _, array := range append(slices.Clone(n.In), n) {
			if array = array.Storage(); array.Op != ir.Broadcast && array.Op != ir.Fill {
				for _, reader := range s.readers[array.ID] {
					s.join(f, reader)
				}
			}
		}
	}
	return normalises
}

// seedLayout returns the layout in which n could be a norm's sum, with the channels along an axis.
func (s *families) seedLayout(n *ir.Node, axis int) (layout, bool) {
	runs := resultOf(n).runs
	if axis == 1 {
		return newLayout([3]ir.Dim{runs[2].length, runs[1].length, runs[0].length}, axis), resultOf(n).acrossSamples()
	}
	group := groupOf(n)
	if group == 0 {
		return layout{}, false
	}
	pixels := cmp.Or(s.planes[newLayout([3]ir.Dim{runs[1].length, 1, group}, axis)], group)
	return newLayout([3]ir.Dim{runs[1].length, group / pixels, pixels}, axis), true
}

func findFamilies(f *ir.Func, planes map[layout]ir.Dim) *families {
	s := &families{f: f, family: ir.NewTable[*family](f), readers: ir.NewTable[[]*ir.Node](f), planes: planes}
	for _, n := range f.Nodes() {
		for _, in := range n.In {
			s.readers[in.Storage().ID] = append(s.readers[in.Storage().ID], n)
		}
	}
	for _, axis := range [...]int{1, 0} {
		tried := ir.NewTable[bool](f)
		for _, seed := range f.Nodes() {
			if seed.Op != ir.Sum || tried[seed.ID] || s.family[seed.ID] != nil {
				continue
			}
			l, ok := s.seedLayout(seed, axis)
			next := &family{layout: l}
			if ok && s.spread(next, seed) {
				s.all = append(s.all, next)
				continue
			}
			for _, n := range next.members {
				s.family[n.ID], tried[n.ID] = nil, true
			}
		}
	}
	return s
}

// findNorms returns nil if f has no norm. The families may be those of an equivalent function.
//
// A group norm's scale and bias are shared by the samples, and their gradients sum over those. Each such
// broadcast or sum is first cut in two, so that the norm sees only a value for each plane of each sample.
func findNorms(f *ir.Func) (*families, error) {
	seeds := func(n *ir.Node) bool { return n.Op == ir.Sum && (resultOf(n).acrossSamples() || groupOf(n) > 0) }
	if !slices.ContainsFunc(f.Nodes(), seeds) {
		return nil, nil
	}
	found, planes, cut := findFamilies(f, nil), map[layout]ir.Dim{}, ir.NewTable[view](f)
	for _, family := range found.all {
		for _, member := range family.members {
			for _, n := range slices.Concat(member.In, found.readers[member.ID]) {
				notePlanes(family, n.Storage(), planes, cut)
			}
		}
	}
	if len(found.all) == 0 {
		return nil, nil
	} else if !slices.ContainsFunc(found.all, func(f *family) bool { return f.axis == 0 }) {
		return found, nil
	}
	f, err := rewritten(f, func(b *ir.Builder, n *ir.Node, in []*ir.Node) *ir.Node {
		runs := cut[n.ID].runs
		table, rows := ir.Shape{runs[2].length, runs[1].length}, ir.Shape{runs[2].length * runs[1].length, runs[0].length}
		switch {
		case !cut[n.ID].acrossSamples():
			return b.Like(n, in...)
		case n.Op == ir.Sum:
			return b.Reshape(b.ReduceAxes(ir.Sum, b.Reshape(b.ReduceAxes(ir.Sum, b.Reshape(in[0], rows), 1), table), 0), n.Shape)
		default:
			column := b.Reshape(b.Broadcast(b.Reshape(in[0], table.With(0, 1)), table), rows.With(1, 1))
			return b.Reshape(b.Broadcast(column, rows), n.Shape)
		}
	})
	if err != nil {
		return nil, err
	}
	return findFamilies(f, planes), nil
}

// notePlanes learns the planes of a group norm from n, if that is a broadcast or a sum with a value for each.
func notePlanes(f *family, n *ir.Node, planes map[layout]ir.Dim, cut ir.Table[view]) {
	var v view
	switch {
	case f.axis != 0:
	case n.Op == ir.Sum && domain(n) == f.size():
		v = resultOf(n)
	case n.Op == ir.Broadcast && n.Shape.Size() == f.size():
		v, _ = repeated(n.In[0].Shape, n.Shape)
	}
	if pixels := v.runs[0].length; (v.acrossSamples() || v.access() == PerRow) && pixels >= leastPixels && f.axes[2]%pixels == 0 {
		planes[f.layout], cut[n.ID] = min(cmp.Or(planes[f.layout], pixels), pixels), v
	}
}
