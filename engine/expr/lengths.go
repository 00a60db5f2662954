package expr

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Token i is firstToken + i*tokenGap. Tokens lie far below any position that counts from
// the end, and a multiple, a fraction or a product of some is again huge, and near no other.
const (
	tokenGap   = 1 << 32
	firstToken = -0x17f35a91c2e74d
	huge       = 1 << 44
)

// Axis returns the length of a varying axis, which the inputs decide at each run. The rows vary
// at no cost: they are the axis "rows", or else the first to lead an input. A program compiles
// once for each length of any other, and of the rows if it cuts, joins or pairs them.
func (g *Graph) Axis(name string) int {
	return g.length(func() ir.Dim {
		if name == "" {
			g.fail("an axis needs a name")
		}
		return ir.Axis(name)
	})
}

// Plus returns the sum of two lengths, which may vary.
func (g *Graph) Plus(m, n int) int { return g.length(func() ir.Dim { return g.dim(m).Plus(g.dim(n)) }) }

// Times returns the product of two lengths, which may vary.
func (g *Graph) Times(m, n int) int {
	return g.length(func() ir.Dim { return g.dim(m).Times(g.dim(n)) })
}

// Over returns the quotient of two lengths, which must be whole whatever the varying axes are.
func (g *Graph) Over(m, n int) int {
	return g.length(func() ir.Dim {
		quotient, ok := g.dim(m).Over(g.dim(n))
		if !ok {
			g.fail("the length %v is no multiple of %v", g.dim(m), g.dim(n))
		}
		return quotient
	})
}

// Divides reports whether [Graph.Over] can divide m by n.
func (g *Graph) Divides(n, m int) (whole bool) {
	g.build(func() Value {
		_, whole = g.dim(m).Over(g.dim(n))
		return Value{}
	})
	return whole && n != 0
}

// AtLeast reports whether m >= n is plain whatever the varying axes are. Each of those is at least 1.
func (g *Graph) AtLeast(m, n int) (always bool) {
	g.build(func() Value {
		lack, shifted := g.dim(n).Minus(g.dim(m)), ir.Lengths{}
		for _, name := range lack.Axes() {
			shifted[name] = ir.Axis(name).Plus(1)
		}
		always = lack == 0 || shifted.Of(lack).Negative()
		return Value{}
	})
	return always
}

// Varies reports whether a length is a token, and not a number.
func Varies(length int) bool { return length < -huge }

// length returns the number or the token of a Dim, or 1 after an error.
func (g *Graph) length(dim func() ir.Dim) int {
	length := 1
	g.build(func() Value {
		length = g.token(dim())
		return Value{}
	})
	return length
}

func (g *Graph) token(d ir.Dim) int {
	switch negated := ir.Dim(0).Minus(d); {
	case d.Fixed():
		return int(d)
	case negated.Fixed():
		return -int(negated)
	case !slices.Contains(g.lengths, d):
		g.lengths = append(g.lengths, d)
	}
	return firstToken + slices.Index(g.lengths, d)*tokenGap
}

// nearToken reports whether x is a token, give or take a length.
func (g *Graph) nearToken(x float64) bool {
	return x > firstToken-tokenGap/2 && x < firstToken+(float64(len(g.lengths))-0.5)*tokenGap
}

// fromToken reports whether n is a token, or what arithmetic has made of some.
func (g *Graph) fromToken(n int) bool { return len(g.lengths) > 0 && (n < -huge || n > huge) }

// dim undoes token, for any whole number.
func (g *Graph) dim(n int) ir.Dim {
	if !g.fromToken(n) {
		return ir.Whole(n)
	}
	if !g.nearToken(float64(n)) {
		g.fail("a varying length was multiplied or divided as if it were a number; use -1 in Reshape, or Graph.Times, Plus and Over")
	}
	at := (n - firstToken + tokenGap/2) / tokenGap
	return g.lengths[at].Plus(ir.Whole(n - firstToken - at*tokenGap))
}

func (g *Graph) shape(lengths []int) ir.Shape {
	shape := make(ir.Shape, len(lengths))
	for i, length := range lengths {
		shape[i] = g.dim(length)
	}
	if slices.ContainsFunc(shape, func(d ir.Dim) bool { return d == 0 || d.Negative() }) {
		g.fail("the lengths of shape %v must be at least 1; for one that varies, use Graph.Axis and Graph.Times", shape)
	}
	return shape
}

// Rank returns the number of axes.
func (x Value) Rank() int {
	if x.n == nil {
		return 0
	}
	return len(x.n.Shape)
}

// Len returns the length of an axis, which is a token if it varies. After an error it is 1.
func (x Value) Len(axis int) int {
	return x.g.length(func() ir.Dim { return x.node().Shape[x.axis(axis)] })
}

// Shape returns the length of each axis.
func (x Value) Shape() []int {
	shape := make([]int, x.Rank())
	for axis := range shape {
		shape[axis] = x.g.token(x.n.Shape[axis])
	}
	return shape
}

// axis counts a negative axis from the end.
func (x Value) axis(axis int) int { return x.axisOf(axis, len(x.node().Shape)) }

func (x Value) axisOf(axis, rank int) int {
	if axis < -rank || axis >= rank {
		x.g.fail("shape %v has no axis %d", x.n.Shape, axis)
	}
	return (axis + rank) % rank
}

// axes is axis for a list, which must not repeat one.
func (x Value) axes(listed []int) (axes []int) {
	for _, axis := range listed {
		if slices.Contains(axes, x.axis(axis)) {
			x.g.fail("the axes %v of shape %v name one twice", listed, x.n.Shape)
		}
		axes = append(axes, x.axis(axis))
	}
	return axes
}
