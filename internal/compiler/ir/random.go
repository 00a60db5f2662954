package ir

import (
	"fmt"
	"slices"
)

// Random values are a pure function of a key, which is a list of whole numbers, and
// a counter. The generator is SplitMix64 (Steele, Lea and Flood, 2014), whose state
// is a counter already.
//
// A node starts with a key of its own. Whatever repeats a function (a batch, a loop,
// a call) extends the keys with [Func.Subkeyed], so that each use has its own draws.
// [Func.Keyed] extends them for the last time.

const (
	// RandomIncrement is SplitMix64's increment.
	RandomIncrement = 0x9e3779b97f4a7c15
	// RandomBits is the precision of a draw: the most at which float32 holds the
	// middle of every interval, so that both types draw the same values.
	RandomBits = 23
	// SubkeyWords is the length of a key from Subkeys. Two words make 46 bits,
	// so a million rows are unlikely to hold one pair with the same key.
	SubkeyWords = 2
)

// The shift and the factor of each of SplitMix64's two rounds, and its last shift.
const (
	RandomShift1, RandomFactor1 = 30, 0xbf58476d1ce4e5b9
	RandomShift2, RandomFactor2 = 27, 0x94d049bb133111eb
	RandomShift3                = 31
)

func mix(z uint64) uint64 {
	z = (z ^ z>>RandomShift1) * RandomFactor1
	z = (z ^ z>>RandomShift2) * RandomFactor2
	return z ^ z>>RandomShift3
}

// Seed hashes a key.
func Seed[T float32 | float64](key []T) (seed uint64) {
	for _, word := range key {
		seed = mix(seed + RandomIncrement + uint64(int64(word)))
	}
	return seed
}

// Uniform returns the draw of a seed at a counter. It lies strictly between 0 and 1.
func Uniform(seed uint64, counter int) float64 {
	return (float64(int32(mix(seed+uint64(counter+1)*RandomIncrement)>>(64-RandomBits))) + 0.5) / (1 << RandomBits)
}

// Random returns uniform values between 0 and 1. Different streams are independent.
func (b *Builder) Random(stream int, shape Shape) *Node {
	return b.Reshape(b.random(b.Fill(float64(stream), Shape{1, 1}), shape.Size(), nil), shape)
}

// random returns a row of draws for each row of keys.
func (b *Builder) random(keys *Node, draws Dim, final Attributes) *Node {
	if len(keys.Shape) != 2 {
		return b.Fail(fmt.Errorf("keys of shape %v are no matrix", keys.Shape))
	}
	return b.add(Node{Op: Random, In: []*Node{keys}, Attributes: final, Shape: keys.Shape.With(1, draws)})
}

// Subkeys returns count different keys, as rows.
func (b *Builder) Subkeys(count Dim) *Node {
	const stream = -1 // no imported node has it
	return b.Apply(Floor, b.Scale(1<<RandomBits, b.Random(stream, Shape{count, SubkeyWords})))
}

func randomShape(b *Builder, n *Node, in []*Node) *Node {
	return b.random(in[0], n.Shape[1], n.Attributes)
}

func randomValue(n *Node, in [][]float64, out []float64) error {
	words, draws := int(n.In[0].Shape[1]), int(n.Shape[1])
	for i := range out {
		out[i] = Uniform(Seed(in[0][i/draws*words:][:words]), n.Skipped()+i%draws)
	}
	return nil
}

// Draws reports whether f has random nodes whose keys are not final.
func (f *Func) Draws() bool { return slices.ContainsFunc(f.nodes, (*Node).Draws) }

// Draws is the same for one node.
func (n *Node) Draws() bool {
	_, final := n.Attributes.(keyed)
	return n.Op == Random && !final || n.Op == Loop && n.Scan().Body.Draws()
}

// Skipped returns the counter of a Random's first draw.
func (n *Node) Skipped() int { return attributes[keyed](n).skipped }

// LaterDraws returns count draws of each of the final keys, from a counter on.
func (b *Builder) LaterDraws(keys *Node, first int, count Dim) *Node {
	return b.random(keys, count, keyed{first})
}

// Subkeyed returns f with a further input of whole numbers, which extend every key
// that is not final.
func (f *Func) Subkeyed(shape Shape) (*Func, error) { return f.extendKeys(shape, false) }

// Keyed is Subkeyed, and makes those keys final.
func (f *Func) Keyed(shape Shape) (*Func, error) { return f.extendKeys(shape, true) }

// SubkeyedAt returns f with an input at the given place, for a row of [Builder.Subkeys].
func (f *Func) SubkeyedAt(place int) (*Func, error) {
	f, err := f.Subkeyed(Shape{SubkeyWords})
	if err != nil {
		return nil, err
	}
	last := len(f.inputs) - 1
	return f.WithInputs(slices.Insert(Axes(last), place, last)...), nil
}

// WithSubkey returns f with draws of its own for each number.
func (f *Func) WithSubkey(number int) (*Func, error) {
	keyed, err := f.Subkeyed(nil)
	if err != nil {
		return nil, err
	}
	b := NewBuilder(f.dtype)
	inputs := b.InputsLike(f.inputs, "")
	return b.Func(inputs, b.Call(keyed, append(inputs, b.Scalar(float64(number)))...))
}

func (f *Func) extendKeys(shape Shape, final bool) (*Func, error) {
	b := NewBuilder(f.dtype)
	inputs, key := b.InputsLike(f.inputs, ""), b.InputFrom(Source{Kind: Integer}, "key", shape)
	values := Bind(f, inputs)
	b.Walk(f.nodes, func(n *Node) {
		extended, in := *n, values.Of(n.In)
		switch {
		case n.Draws() && n.Op == Random:
			words := b.Broadcast(b.Reshape(key, Shape{shape.Size()}), n.Shape.With(1, shape.Size()))
			if in[0] = b.Concat(1, in[0], words); final {
				extended.Attributes = keyed{}
			}
		case n.Draws():
			scan := *n.Scan()
			var err error
			if scan.Body, err = scan.Body.extendKeys(shape, final); err != nil {
				b.Fail(err)
				return
			}
			in, extended.Attributes = append(in, key), scan
		}
		values[n.ID] = b.Like(&extended, in...)
	})
	return b.Func(append(inputs, key), values.Of(f.outputs))
}
