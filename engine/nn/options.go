package nn

import (
	"slices"

	"github.com/violin/violin/engine/expr"
)

// Option changes a layer from PyTorch's default. One that a layer does not take is an error.
type Option struct {
	name string
	set  func(*options)
}

type options struct {
	noBias, noAffine, causal, bidirectional bool
	init                                    expr.Init
	window                                  expr.Window
	kernel, outputPad                       []int
	epsilon, momentum, dropout, rotary      float64
	smoothing                               float64
	axes, layers, keyHeads, ignore          int
	padding                                 *int
	projections                             *[4]string
	mask, lengths, weights                  *expr.Value
	initial                                 *State
}

// configure applies the options that a layer takes.
func configure(g *expr.Graph, layer string, given []Option, takes ...string) options {
	o := options{epsilon: 1e-5, momentum: 0.1, axes: 1, layers: 1, ignore: -100}
	for _, option := range given {
		if !slices.Contains(takes, option.name) {
			failf(g, "%s has no option %q; it has %q", layer, option.name, takes)
			continue
		}
		option.set(&o)
	}
	for _, share := range []float64{o.momentum, o.dropout, o.smoothing} {
		if !(share >= 0 && share <= 1) {
			failf(g, "%s needs a momentum, a dropout rate or a smoothing from 0 to 1, not %v", layer, share)
		}
	}
	if !(o.epsilon >= 0 && o.rotary >= 0) || o.axes < 1 || o.layers < 1 || o.keyHeads < 0 {
		failf(g, "%s needs positive counts, and no negative epsilon or base", layer)
	}
	return o
}

// The options that take no value.
var (
	// NoBias leaves out a layer's biases.
	NoBias = Option{"NoBias", func(o *options) { o.noBias = true }}
	// NoAffine leaves out a norm's weight and bias.
	NoAffine = Option{"NoAffine", func(o *options) { o.noAffine = true }}
	// Causal lets a position attend only to itself and to those before it.
	Causal = Option{"Causal", func(o *options) { o.causal = true }}
	// Bidirectional runs a recurrent layer both ways, and joins the two outputs.
	Bidirectional = Option{"Bidirectional", func(o *options) { o.bidirectional = true }}
)

// Init replaces the initialisation of a layer's weight.
func Init(init expr.Init) Option {
	if init == nil {
		init = expr.Constant(0)
	}
	return Option{"Init", func(o *options) { o.init = init }}
}

// PaddingIndex names a row of an embedding that starts at zero and has no gradient.
func PaddingIndex(row int) Option {
	return Option{"PaddingIndex", func(o *options) { o.padding = &row }}
}

// Kernel gives a convolution or a pool a window that is not square, in place of its size.
func Kernel(height, width int) Option {
	return Option{"Kernel", func(o *options) { o.kernel = []int{height, width} }}
}

// Stride is that of a window: one number, or one for each axis.
func Stride(steps ...int) Option {
	return Option{"Stride", func(o *options) { o.window.Stride = steps }}
}

// Pad is the padding on each side of a window's image.
func Pad(widths ...int) Option { return Option{"Pad", func(o *options) { o.window.Pad = widths }} }

// Dilation is the distance between a filter's taps.
func Dilation(steps ...int) Option {
	return Option{"Dilation", func(o *options) { o.window.Dilation = steps }}
}

// Groups parts a convolution's channels and filters into so many separate convolutions.
func Groups(count int) Option { return Option{"Groups", func(o *options) { o.window.Groups = count }} }

// OutputPad lengthens the result of a transposed convolution.
func OutputPad(widths ...int) Option {
	return Option{"OutputPad", func(o *options) { o.outputPad = widths }}
}

// Epsilon is added to a norm's variance.
func Epsilon(epsilon float64) Option {
	return Option{"Epsilon", func(o *options) { o.epsilon = epsilon }}
}

// Momentum is the weight of each batch in BatchNorm's running statistics.
func Momentum(weight float64) Option {
	return Option{"Momentum", func(o *options) { o.momentum = weight }}
}

// LastAxes has LayerNorm or RMSNorm normalise over so many axes.
func LastAxes(count int) Option { return Option{"LastAxes", func(o *options) { o.axes = count }} }

// DropoutRate drops attention weights, or the outputs of each recurrent layer but the last.
func DropoutRate(rate float64) Option {
	return Option{"DropoutRate", func(o *options) { o.dropout = rate }}
}

// Mask limits attention, and broadcasts against (rows, heads, queries, keys). A boolean or integer
// mask is true or 1 where a query may see a key. A real one is added to the scores.
func Mask(mask expr.Value) Option { return Option{"Mask", func(o *options) { o.mask = &mask }} }

// KeyHeads gives attention fewer heads of keys and values than of queries (Ainslie et al., 2023).
func KeyHeads(count int) Option { return Option{"KeyHeads", func(o *options) { o.keyHeads = count }} }

// Rotary applies [Rotate] to the queries and keys. The usual base is 10000.
func Rotary(base float64) Option { return Option{"Rotary", func(o *options) { o.rotary = base }} }

// Projections gives attention four Linear layers of these names, such as Llama's "q_proj",
// "k_proj", "v_proj" and "o_proj", in place of PyTorch's packed weights.
func Projections(query, key, value, output string) Option {
	return Option{"Projections", func(o *options) { o.projections = &[4]string{query, key, value, output} }}
}

// Layers stacks so many recurrent layers.
func Layers(count int) Option { return Option{"Layers", func(o *options) { o.layers = count }} }

// Initial starts a recurrent layer from a state, and not from zeros.
func Initial(state State) Option { return Option{"Initial", func(o *options) { o.initial = &state }} }

// Lengths gives each row's number of positions. The rest is padding, which attention does not
// see and a recurrent layer skips, as it does in a packed sequence.
func Lengths(lengths expr.Value) Option {
	return Option{"Lengths", func(o *options) { o.lengths = &lengths }}
}

// Ignore replaces -100 as the label that CrossEntropy leaves out.
func Ignore(label int) Option { return Option{"Ignore", func(o *options) { o.ignore = label }} }

// Smoothing spreads a share of each label evenly over the classes.
func Smoothing(share float64) Option {
	return Option{"Smoothing", func(o *options) { o.smoothing = share }}
}

// ClassWeights weighs each class of CrossEntropy.
func ClassWeights(weights expr.Value) Option {
	return Option{"ClassWeights", func(o *options) { o.weights = &weights }}
}
