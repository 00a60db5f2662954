package contract

import "github.com/violin/violin/internal/compiler/ir"

// cost is a size or a time at each of sampleRows. The unit of time is one multiply-add of a large matrix product.
type cost [3]float64

// A plan serves any number of rows. An order is chosen for the usual number, and must hold up at the extremes.
const (
	fewest = iota
	usual
	most
)

var sampleRows = [...]int{fewest: 1, usual: 256, most: 1 << 16}

const (
	// The time of an element that a fused step visits, and of one that goes to or comes from memory.
	visitCost, memoryCost = 4, 8
	// stepCost is that of starting a step.
	stepCost = 1 << 11
	// leastCost is a few microseconds, below which nothing is worth reordering.
	leastCost = 1 << 16
	// The estimates are rough, so an order must win by this factor, and may lose by the other at the extremes.
	leastGain, mostLoss = 2, 1.5
)

func sizeOf(d ir.Dim) (c cost) {
	for i, rows := range sampleRows {
		c[i] = float64(d.At(1))
		if d < 0 {
			c[i] *= float64(rows)
		}
	}
	return c
}

func (c cost) plus(d cost) cost      { return cost{c[0] + d[0], c[1] + d[1], c[2] + d[2]} }
func (c cost) times(d cost) cost     { return cost{c[0] * d[0], c[1] * d[1], c[2] * d[2]} }
func (c cost) scaled(x float64) cost { return c.times(cost{x, x, x}) }

func (c cost) beats(written cost) bool {
	return leastGain*c[usual] <= written[usual] && c[fewest] <= mostLoss*written[fewest]+leastCost && c[most] <= mostLoss*written[most]
}

var step = cost{stepCost, stepCost, stepCost}

// sweepCost is the time of a fused step.
func sweepCost(domain, result cost) cost {
	return step.plus(domain.scaled(visitCost)).plus(result.scaled(memoryCost))
}

// productCost is the time of a matrix product.
func productCost(domain, left, right, result cost) cost {
	return step.plus(domain).plus(left.plus(right).plus(result).scaled(memoryCost))
}

// ownCost is the time of a node as it is written. A pointwise one is taken to be fused into its reader.
func ownCost(n *ir.Node) cost {
	result := sizeOf(n.Shape.Size())
	switch n.Op {
	case ir.Sum:
		return sweepCost(sizeOf(n.In[0].Shape.Size()), result)
	case ir.MatMul:
		rows, cols := n.Shape.Matrix(false)
		domain := result.times(sizeOf(inner(n)))
		if rows == 1 || cols == 1 || inner(n) == 1 {
			return sweepCost(domain, result)
		}
		return productCost(domain, sizeOf(n.In[0].Shape.Size()), sizeOf(n.In[1].Shape.Size()), result)
	}
	return cost{}
}

// inner returns the length that a MatMul sums over.
func inner(n *ir.Node) ir.Dim {
	_, k := n.In[0].Shape.Matrix(n.Transposes().A)
	return k
}
