package expr

import (
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// SumRanks returns the sum of the x of all the ranks of a job, which must have one shape. A gradient through it is
// that of the total of all ranks' outputs, in this rank's own inputs.
//
// It is for parallel programs of your own. A back end from package ranks adds the sums that it needs by itself.
func (x Value) SumRanks(group *ranks.Group) Value {
	return x.g.build(func() Value {
		if x.g.own(x); group.Size() == 1 {
			return x
		}
		return Value{x.g, x.g.b.AllReduce(x.n, ir.Exchange{Group: (*comm.Group)(group)}), widest(x.kind, ir.Integer)}
	})
}
