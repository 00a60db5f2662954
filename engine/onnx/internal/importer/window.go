package importer

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// slide is a window along one axis.
type slide struct {
	size, stride, dilation, before, after int
	overhang                              int // padding beyond after, for a last window that ceil_mode admits
}

func (w slide) extent() int { return (w.size-1)*w.dilation + 1 }

// slides reads the attributes of a window, with explicit padding.
func (n *node) slides(sizes []int) []slide {
	rank := n.ranked(0, 3, anyRank).Rank() - 2
	if given := n.ints("kernel_shape"); len(sizes) != rank || given != nil && !slices.Equal(given, sizes) || slices.Min(sizes) < 1 {
		n.fail("its kernel does not fit its input, %v, or its kernel_shape", n.x(0))
	}
	strides, dilations, pads := n.perAxis("strides", rank, 1), n.perAxis("dilations", rank, 1), n.perAxis("pads", 2*rank, 0)
	slides := make([]slide, rank)
	for i := range slides {
		slides[i] = slide{size: sizes[i], stride: strides[i], dilation: dilations[i], before: pads[i], after: pads[rank+i]}
	}
	return slides
}

// share parts a total padding between the ends, as auto_pad says.
func (n *node) share(w *slide, total int) {
	if w.before = total - total>>1; n.text("auto_pad", "") == "SAME_UPPER" {
		w.before = total >> 1
	}
	w.after = total - w.before
}

// forwardSlides is slides with auto_pad and ceil_mode resolved.
func (n *node) forwardSlides(sizes []int) []slide {
	slides, mode := n.slides(sizes), n.text("auto_pad", "NOTSET")
	for i := range slides {
		w, length := &slides[i], n.in(0).shape[i+2]
		switch {
		case mode == "VALID":
			w.before, w.after = 0, 0
		case mode == "NOTSET":
		case w.stride == 1:
			n.share(w, w.extent()-1)
		default:
			n.share(w, max((n.fixed(length)-1)/w.stride*w.stride+w.extent()-length, 0))
		}
		if n.flag("ceil_mode") && w.stride > 1 {
			room := n.fixed(length) + w.before + w.after - w.extent()
			if last := (room + w.stride - 1) / w.stride * w.stride; last < length+w.before { // it must start before the padding
				w.overhang = max(last-room, 0)
			}
		}
	}
	return slides
}

func windowOf(slides []slide) (w expr.Window) {
	for _, s := range slides {
		w.Stride, w.Dilation = append(w.Stride, s.stride), append(w.Dilation, s.dilation)
		w.Pad, w.PadEnd = append(w.Pad, s.before), append(w.PadEnd, s.after+s.overhang)
	}
	return w
}

func poolOf(slides []slide) expr.Window {
	w := windowOf(slides)
	for _, s := range slides {
		w.Size = append(w.Size, s.size)
	}
	return w
}

// native reports whether the engine's own windows can slide over x.
func native(x expr.Value) bool {
	return x.Rank() <= 4 && !slices.ContainsFunc(x.Shape()[2:], expr.Varies)
}

// taps returns what each tap of a window sees as it slides along an axis.
func (c *converter) taps(x expr.Value, axis int, w slide, filler float64) (taps []expr.Value) {
	if w.size > mostFolded {
		c.fail("a window of size %d is too large", w.size)
	}
	padded := c.wrap(x.Pad(axis, w.before, w.after+w.overhang, filler), pb.Tensor_FLOAT)
	count := c.count(0, c.Plus(padded.shape[axis], 1-w.extent()), w.stride)
	for tap := range w.size {
		taps = append(taps, c.build(c.stride(padded, axis, tap*w.dilation, w.stride, count)))
	}
	return taps
}

func (c *converter) combineTaps(x expr.Value, axis int, w slide, filler float64, combine func(x, y expr.Value) expr.Value) expr.Value {
	taps := c.taps(x, axis, w, filler)
	for _, tap := range taps[1:] {
		taps[0] = combine(taps[0], tap)
	}
	return taps[0]
}

func sum(x, y expr.Value) expr.Value { return x.Add(y) }

func conv(n *node) {
	slides := n.forwardSlides(n.ranked(1, 3, anyRank).Shape()[2:])
	n.biased(n.convolve(n.x(0), n.x(1), slides, n.groups()))
}

func (n *node) groups() int {
	if n.attributes["group"] == nil {
		return 1
	}
	return n.positive("group")
}

func (n *node) biased(y expr.Value) {
	if n.has(2) {
		y = y.Add(along(n.x(2).Reshape(y.Len(1)), 1, y.Rank()))
	}
	n.result(y)
}

// convolve rids itself of axes until the engine can do the rest. The taps along
// the first become channels, and its positions become rows.
func (c *converter) convolve(x, filters expr.Value, slides []slide, groups int) expr.Value {
	if len(slides) == 0 {
		return x.Unsqueeze(2).Conv(filters.Unsqueeze(2), expr.Window{Groups: groups}).Squeeze(2)
	}
	if native(x) {
		w := windowOf(slides)
		w.Groups = groups
		return x.Conv(filters, w)
	}
	taps := c.taps(x, 2, slides[0], 0)
	stacked := expr.Stack(2, taps[0], taps[1:]...).MoveAxis(3, 1) // rows, positions, channels, taps, ...
	rows := stacked.Reshape(slices.Concat([]int{c.Times(x.Len(0), stacked.Len(1)), -1}, x.Shape()[3:])...)
	filters = filters.Reshape(slices.Concat([]int{filters.Len(0), -1}, filters.Shape()[3:])...)
	return c.convolve(rows, filters, slides[1:], groups).Unflatten(0, x.Len(0), stacked.Len(1)).MoveAxis(1, 2)
}

func convTranspose(n *node) {
	x, filters, groups := n.x(0), n.ranked(1, 3, anyRank), n.groups()
	slides := n.slides(filters.Shape()[2:])
	extra, wanted := n.perAxis("output_padding", len(slides), 0), n.ints("output_shape")
	mode, plain := n.text("auto_pad", "NOTSET"), native(x)
	for i := range slides {
		w := &slides[i]
		switch {
		case wanted != nil:
			total := (n.fixed(x.Len(i+2))-1)*w.stride + w.extent() + extra[i] - wanted[len(wanted)-len(slides)+i]
			n.share(w, max(total, 0))
			extra[i] -= min(total, 0)
		case mode == "VALID":
			w.before, w.after = 0, 0
		case mode != "NOTSET":
			n.share(w, max(w.extent()+extra[i]-w.stride, 0))
		}
		plain = plain && extra[i] < w.stride
	}
	if plain {
		w := windowOf(slides)
		w.Groups = groups
		n.biased(x.ConvTranspose(filters, w, extra...))
		return
	}
	// Otherwise it is a convolution of the input, spread out among zeros, with the filters reversed.
	filters = filters.Unflatten(0, groups, -1).Transpose(1, 2)
	filters = filters.Reshape(append([]int{-1}, filters.Shape()[2:]...)...)
	for i, w := range slides {
		axis := i + 2
		spread := x.Unsqueeze(axis+1).Pad(axis+1, 0, w.stride-1, 0).Reshape(with(x.Shape(), axis, -1)...)
		x = n.build(n.padded(n.wrap(spread, pb.Tensor_FLOAT), axis, w.extent()-1-w.before, w.extent()-w.stride-w.after+extra[i],
			func(x expr.Value, before, after int) expr.Value { return x.Pad(axis, before, after, 0) }))
		filters, slides[i] = filters.Flip(axis), slide{size: w.size, stride: 1, dilation: w.dilation}
	}
	n.biased(n.convolve(x, filters, slides, groups))
}

func (n *node) poolSlides() []slide { return n.forwardSlides(n.ints("kernel_shape")) }

func maxPool(n *node) {
	x, slides := n.x(0), n.poolSlides()
	dense := !slices.ContainsFunc(slides, func(w slide) bool { return w.dilation != 1 || max(w.before, w.after) >= w.size })
	if native(x) && dense && !n.wants(1) {
		n.result(x.MaxPool(poolOf(slides)))
		return
	}
	places := n.Zeros(x.Shape()...)
	if n.wants(1) {
		places = n.places(x)
	}
	for i, w := range slices.Backward(slides) { // so that the first in row-major order wins a tie
		values, sources := n.taps(x, i+2, w, minusInfinity), n.taps(places, i+2, w, -1)
		x, places = values[0], sources[0]
		for tap, next := range values {
			wins := next.Greater(x).Or(next.NotEqual(next)).Or(places.Less(0))
			x, places = expr.Select(wins, next, x), expr.Select(wins, sources[tap], places)
		}
	}
	n.result(x)
	n.give(n.typed(places, pb.Tensor_INT64))
}

// places numbers the elements of x, in MaxPool's storage order.
func (n *node) places(x expr.Value) expr.Value {
	shape, order := x.Shape(), span(0, x.Rank())
	if n.flag("storage_order") {
		slices.Reverse(shape[2:])
		slices.Reverse(order[2:])
	}
	return n.Arange(n.product(shape)).Reshape(shape...).Permute(order...)
}

// windowMeans counts padding as zeros.
func (c *converter) windowMeans(x expr.Value, slides []slide) expr.Value {
	if native(x) {
		return x.AvgPool(poolOf(slides))
	}
	for i, w := range slides {
		x = c.combineTaps(x, i+2, w, 0, sum).Div(w.size)
	}
	return x
}

func averagePool(n *node) {
	x, slides := n.x(0), n.poolSlides()
	y := n.windowMeans(x, slides)
	for i, w := range slides { // divide by the share of each window that counts
		length := x.Len(i + 2)
		if n.flag("count_include_pad") {
			length, w.before, w.after = n.Plus(length, w.before+w.after), 0, 0
		}
		if w.before+w.after+w.overhang > 0 {
			y = y.Mul(along(n.combineTaps(n.Full(1.0, length), 0, w, 0, sum).Reciprocal().Mul(w.size), i+2, x.Rank()))
		}
	}
	n.result(y)
}

func lpPool(n *node) {
	slides := n.poolSlides()
	n.lp(func(x expr.Value) expr.Value { return n.windowMeans(x, slides).Mul(size(poolOf(slides).Size)) })
}

func globalLpPool(n *node) {
	n.lp(func(x expr.Value) expr.Value { return x.Sum(n.spatial()...) })
}

func (n *node) lp(total func(expr.Value) expr.Value) {
	p := math.Max(float64(n.int("p", 2)), 0)
	if p == 0 {
		n.fail("its p must be positive")
	}
	sums := total(n.x(0).Abs().Pow(p))
	n.result(expr.Where(sums.Equal(0), 0.0, sums.Pow(1/p)))
}

// spatial lists the axes after the channels, to be reduced and kept.
func (n *node) spatial() []int { return kept(span(2, n.ranked(0, 3, anyRank).Rank())) }

func globalAveragePool(n *node) { n.result(n.x(0).Mean(n.spatial()...)) }
func globalMaxPool(n *node)     { n.result(n.x(0).Max(n.spatial()...)) }
