package ir

import (
	"errors"
	"slices"

	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/raw"
)

// Exchange describes an AllReduce. That op is its own adjoint, so each rank's gradient is that
// of the total of all ranks' outputs in its own inputs.
type Exchange struct {
	Group *comm.Group
	// Turn, unless it is 0, is its place in the order in which every rank must start its sums.
	Turn int
}

func (Exchange) detail() string { return "" }

// Exchange returns the attributes of an AllReduce.
func (n *Node) Exchange() Exchange { return attributes[Exchange](n) }

// AllReduce returns the sum of x over the ranks.
func (b *Builder) AllReduce(x *Node, e Exchange) *Node {
	return b.add(Node{Op: AllReduce, In: []*Node{x}, Attributes: e, Shape: x.Shape})
}

func allReduceShape(b *Builder, n *Node, in []*Node) *Node { return b.AllReduce(in[0], n.Exchange()) }

func allReduceValue(n *Node, in [][]float64, out []float64) error {
	copy(out, in[0])
	return n.Exchange().Group.Sum(raw.Bytes(out), Float64)
}

func allReduceAdjoint(a applied, _ int, bar *Node) *Node { return a.Like(a.n, bar) }

// Ranks returns the group that f sums over, or nil.
func (f *Func) Ranks() (g *comm.Group) {
	f.has(func(n *Node) bool {
		g = n.Exchange().Group
		return g != nil
	})
	return g
}

// ErrExchange refuses to take a sum over ranks out of the job that it belongs to.
var ErrExchange = errors.New("a sum over ranks exists only while its job runs")

// Numbered returns f with a turn for each sum, in the order that they were made.
func (f *Func) Numbered() (*Func, error) {
	if !f.has(func(n *Node) bool { return n.Op == AllReduce && n.Exchange().Turn == 0 }) {
		return f, nil
	}
	turn := 0
	return f.rewrite(f.dtype, func(n Node) Node {
		if n.Op == AllReduce {
			turn++
			n.Attributes = Exchange{n.Exchange().Group, turn}
		}
		return n
	})
}

// Turn returns that of a sum, the first of those within a loop, or 0.
func (n *Node) Turn() (turn int) {
	if n.Op != Loop {
		return n.Exchange().Turn
	}
	for _, inner := range n.Scan().Body.nodes {
		if t := inner.Turn(); t > 0 && (turn == 0 || t < turn) {
			turn = t
		}
	}
	return turn
}

// InTurns returns f with its nodes in an order in which the sums, and the loops that hold any, come by their turns.
func (f *Func) InTurns() (*Func, error) {
	sums := slices.DeleteFunc(slices.Clone(f.nodes), func(n *Node) bool { return n.Turn() == 0 })
	if len(sums) < 2 {
		return f, nil
	}
	slices.SortStableFunc(sums, func(x, y *Node) int { return x.Turn() - y.Turn() })
	due := NewTable[int](f) // how many sums need a node, directly or by coming after one that does
	for i, n := range sums {
		due[n.ID] = len(sums) - i
	}
	for _, n := range slices.Backward(f.nodes) {
		for _, in := range n.In {
			due[in.ID] = max(due[in.ID], due[n.ID])
		}
	}
	b := NewBuilder(f.dtype)
	inputs, order := b.InputsLike(f.inputs, ""), slices.Clone(f.nodes)
	slices.SortStableFunc(order, func(x, y *Node) int { return due[y.ID] - due[x.ID] })
	values := Bind(f, inputs)
	b.Walk(order, func(n *Node) { values[n.ID] = b.Like(n, values.Of(n.In)...) })
	return b.Func(inputs, values.Of(f.outputs))
}
