package ir

import (
	"fmt"
	"math"
	"slices"
)

// Threshold returns, for each row of a matrix, the amount by which every
// magnitude must shrink to bring the row's L1 norm within the radius.
func (b *Builder) Threshold(x *Node, radius float64) *Node {
	if len(x.Shape) != 2 || !(radius > 0) {
		return b.Fail(fmt.Errorf("cannot project shape %v onto an L1 ball of radius %v", x.Shape, radius))
	}
	return b.add(Node{Op: Threshold, In: []*Node{x}, Attributes: numberOf(radius), Shape: x.Shape.With(1, 1)})
}

func thresholdShape(b *Builder, n *Node, in []*Node) *Node { return b.Threshold(in[0], n.Value()) }

// thresholdValue is the sorting method: the level is the greatest (sum of the j
// largest magnitudes - radius) / j.
func thresholdValue(n *Node, in [][]float64, out []float64) error {
	negated := make([]float64, len(in[0])/len(out))
	for row := range out {
		for i := range negated {
			negated[i] = -math.Abs(in[0][row*len(negated)+i])
		}
		slices.Sort(negated)
		sum := 0.0
		for j, x := range negated {
			sum -= x
			out[row] = max(out[row], (sum-n.Value())/float64(j+1))
		}
	}
	return nil
}

// thresholdShares has a positive level move as the mean of the magnitudes above it.
func thresholdShares(b *Builder, x, level *Node) *Node {
	above := b.Mul(b.Apply(Less, level, b.Apply(Abs, x)), b.Apply(Less, b.Scalar(0), level))
	return b.Div(b.Mul(above, b.Apply(Sign, x)), b.Apply(Max, b.Reduce(Sum, above, level.Shape), b.Scalar(1)))
}
