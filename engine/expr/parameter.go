package expr

import (
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Init gives element i of a parameter, in row-major order, its first value. A nil Init gives zeros.
type Init func(random *rand.Rand, i int) float64

// Constant starts every element at one value.
func Constant(value float64) Init { return func(*rand.Rand, int) float64 { return value } }

// Uniform draws each element between -bound and bound.
func Uniform(bound float64) Init {
	return func(random *rand.Rand, _ int) float64 { return bound * (2*random.Float64() - 1) }
}

// Normal draws each element with a mean of 0 and a standard deviation.
func Normal(deviation float64) Init {
	return func(random *rand.Rand, _ int) float64 { return deviation * random.NormFloat64() }
}

type parameter struct {
	n       *ir.Node
	init    Init
	aliases []string
	frozen  bool
	next    *ir.Node // of a statistic: its value after a run in training mode
}

// Seed chooses the parameters' first values. Those of each depend on the seed and its name alone.
func (g *Graph) Seed(seed uint64) {
	if g != nil {
		g.seed = seed
	}
}

// Param adds a parameter of the model, under a name that is not taken.
func (g *Graph) Param(name string, init Init, shape ...int) Value {
	return g.build(func() Value {
		g.claim(name)
		p := &parameter{n: g.b.Input(name, g.shape(shape)), init: init}
		if p.n.Shape.Varies() {
			g.fail("parameter %s needs a fixed shape, not %v", name, p.n.Shape)
		}
		g.params, g.named[name] = append(g.params, p), p
		return Value{g, p.n, ir.Real}
	})
}

// Lookup returns the parameter that has a name or an alias.
func (g *Graph) Lookup(name string) (param Value, found bool) {
	if g == nil || g.named[name] == nil {
		return Value{g: g}, false
	}
	return Value{g, g.named[name].n, ir.Real}, true
}

// IsAlias reports whether a name is one that Alias gave.
func (g *Graph) IsAlias(name string) bool {
	param, found := g.Lookup(name)
	return found && param.n.Label != name
}

// edit runs a change to the parameter that x is.
func (g *Graph) edit(x Value, change func(p *parameter)) {
	g.build(func() Value {
		p := g.named[g.own(x).n.Label]
		if p == nil || p.n != x.n {
			g.fail("%v is not a parameter", x)
		}
		change(p)
		return x
	})
}

// Alias gives a parameter a further name, as tied weights have in a state dict.
func (g *Graph) Alias(param Value, name string) {
	g.edit(param, func(p *parameter) {
		g.claim(name)
		p.aliases, g.named[name] = append(slices.Clip(p.aliases), name), p
	})
}

// Freeze keeps trainers from changing a parameter.
func (g *Graph) Freeze(param Value) { g.edit(param, func(p *parameter) { p.frozen = true }) }

// Track makes a parameter a statistic, such as a running mean. It has no gradient. Each run in
// training mode replaces it by what update makes of it, and several updates apply in order.
func (g *Graph) Track(param Value, update func(old Value) Value) {
	g.edit(param, func(p *parameter) {
		if update == nil {
			g.fail("the update of %s is nil", p.n.Label)
		}
		if p.next == nil {
			p.next = p.n
		}
		if next := update(Value{g, p.next, ir.Real}); next.n != p.next {
			p.next = next.StopGradient().Broadcast(param.Shape()...).node()
		}
	})
}
