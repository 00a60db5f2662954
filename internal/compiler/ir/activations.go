package ir

// GELU returns x times the standard normal distribution function.
func (b *Builder) GELU(x *Node) *Node {
	const saturation = 40 // beyond which the normal density underflows in float64
	return b.gated(x, NormalCDF, saturation)
}

// SiLU returns x times its sigmoid.
func (b *Builder) SiLU(x *Node) *Node {
	const saturation = 750 // beyond which exp(-x) underflows in float64
	return b.gated(x, Sigmoid, saturation)
}

// gated is x times a gate that rises from 0 to 1. Where the gate is saturated it is
// ReLU, which keeps 0 times infinity out of the value and of every derivative.
func (b *Builder) gated(x *Node, gate Op, saturation float64) *Node {
	above := b.Apply(Less, b.Scalar(saturation), x)
	near := b.Apply(Select, b.Apply(Less, b.Scalar(saturation), b.Apply(Abs, x)), b.Scalar(0), x)
	return b.Apply(Select, above, x, b.Mul(near, b.Apply(gate, near)))
}

// LeakyReLU returns x where that is positive, and slope times x elsewhere.
func (b *Builder) LeakyReLU(x *Node, slope float64) *Node {
	below := b.Scalar(0)
	if slope != 0 {
		below = b.Scale(slope, x)
	}
	return b.Apply(Select, b.Apply(LessEqual, x, b.Scalar(0)), below, x)
}
