// Package nn holds layers and losses for package expr, with PyTorch's parameter names, layouts
// and initialisation, so that a state dict loads by name.
//
// A layer is a function. It takes a [Scope], which names its parameters, and finds its number of
// inputs from its argument. Images are (rows, channels, height, width), and sequences are
// (rows, positions, features).
package nn

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/engine/expr"
)

// Scope is a place in a model's tree of names.
type Scope struct {
	g                          *expr.Graph
	prefix                     string
	shared, frozen, evaluating bool
}

// Root returns the scope at the top of a graph's names.
func Root(g *expr.Graph) Scope { return Scope{g: g} }

// In returns the scope of a part: the weight of s.In("a").In("b") is "a.b.weight".
func (s Scope) In(name string) Scope {
	s.prefix += name + "."
	return s
}

// At is In for a number, as the parts of a Sequential or a ModuleList have.
func (s Scope) At(index int) Scope { return s.In(strconv.Itoa(index)) }

// Shared returns s with leave to use a parameter again, which applies one layer in several
// places. Otherwise a name that is taken is an error.
func (s Scope) Shared() Scope {
	s.shared = true
	return s
}

// Frozen returns s with parameters that trainers leave alone.
func (s Scope) Frozen() Scope {
	s.frozen = true
	return s
}

// Evaluating returns s with layers that stay in evaluation mode while the model is trained.
func (s Scope) Evaluating() Scope {
	s.evaluating = true
	return s
}

// Training returns whether the scope's layers are in training mode.
func (s Scope) Training() expr.Value {
	if s.evaluating {
		return s.g.Full(false)
	}
	return s.g.Training()
}

// enter names what is computed after the scope, until leave is called.
func (s Scope) enter() (leave func()) { return s.g.InLayer(strings.TrimSuffix(s.prefix, ".")) }

// Param adds a parameter of the scope, for a layer of your own.
func (s Scope) Param(name string, init expr.Init, shape ...int) expr.Value {
	name = s.prefix + name
	param, found := s.g.Lookup(name)
	switch {
	case !found:
		param = s.g.Param(name, init, shape...)
	case !s.shared && !s.g.IsAlias(name):
		return failf(s.g, "the parameter %s exists already; give the layer a scope of its own, or use Scope.Shared to apply it twice", name)
	case !slices.Equal(param.Shape(), shape):
		return failf(s.g, "the parameter %s is %v, but this layer needs %v", name, param, s.g.Zeros(shape...))
	}
	if s.frozen {
		s.g.Freeze(param)
	}
	return param
}

// Tie makes a name that no layer has used yet stand for an earlier parameter, as in
// s.Tie("head.weight", "embedding.weight"). Both names are within s.
func (s Scope) Tie(name, earlier string) {
	param, found := s.g.Lookup(s.prefix + earlier)
	if !found {
		failf(s.g, "there is no parameter %s%s to tie to yet", s.prefix, earlier)
	}
	if !s.shared || !s.g.IsAlias(s.prefix+name) {
		s.g.Alias(param, s.prefix+name)
	}
}

func failf(g *expr.Graph, format string, args ...any) expr.Value {
	return g.Fail(fmt.Errorf(format, args...))
}
