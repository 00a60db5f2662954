package trainer

import (
	"math"

	"github.com/violin/violin/internal/compiler/ir"
)

// afterRefusals returns a scalar 1 that follows from every factorisation and solve behind the results.
// A matrix that one of those refuses ends the run. An update that reads this scalar has then not begun.
func afterRefusals(b *ir.Builder, results []*ir.Node) *ir.Node {
	one, seen := b.Scalar(1), map[*ir.Node]bool{}
	for pending := results; len(pending) > 0; {
		n := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[n] {
			continue
		}
		seen[n], pending = true, append(pending, n.In...)
		if n.Op == ir.Factor || n.Op == ir.Solve || n.Op == ir.Result && n.In[0].Scan().Body.Has(ir.Factor, ir.Solve) {
			one = b.Sub(one, b.Apply(ir.Less, b.Total(n), b.Scalar(math.Inf(-1))))
		}
	}
	return one
}
