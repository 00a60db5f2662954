package expr

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/tensors"
)

// Graph holds the values of one formula.
type Graph struct {
	b       *ir.Builder
	inputs  []*ir.Node
	params  []*parameter
	named   map[string]*parameter
	lengths []ir.Dim // those that have tokens
	seed    uint64
	streams int // of random values
	rules   int // the custom rules that are being traced
	place   string
	layer   string
	callers map[uintptr]string
}

// New starts a graph whose real numbers are tensor.Float32 or tensor.Float64.
func New(dtype tensor.Dtype) *Graph {
	element, err := tensors.DTypeOf(dtype)
	g := &Graph{b: ir.NewBuilder(element), named: map[string]*parameter{}, callers: map[uintptr]string{}}
	if err != nil {
		g.Fail(err)
	}
	return g
}

// Dtype returns the type of the graph's real numbers.
func (g *Graph) Dtype() tensor.Dtype {
	if g == nil || g.b == nil {
		return tensor.Dtype{}
	}
	return tensors.Dtype(g.b.DType())
}

// Err returns the first error met, if any.
func (g *Graph) Err() error {
	if g == nil || g.b == nil {
		return errors.New("the graph is nil or empty; make one with expr.New")
	}
	if at, ok := errors.AsType[*ir.NodeError](g.b.Err()); ok {
		return fmt.Errorf("%s: %w", at.Label, at.Err)
	}
	return g.b.Err()
}

// Fail makes err the graph's error, unless it has one, and returns a placeholder. It is
// for layers of your own.
func (g *Graph) Fail(err error) Value {
	return g.build(func() Value { return g.fail("%w", err) })
}

// At has errors name a place of your own, such as a node of a file, and no longer the
// caller's line. The empty text undoes that.
func (g *Graph) At(place string) {
	if g != nil {
		g.place = place
	}
}

// InLayer adds a layer's name to the caller's line, in errors and profiles, until leave is called.
func (g *Graph) InLayer(name string) (leave func()) {
	if g == nil {
		return func() {}
	}
	outer := g.layer
	g.layer = name
	return func() { g.layer = outer }
}

// build runs one operation under its caller's label. After an error, nothing of it remains.
func (g *Graph) build(operation func() Value) (v Value) {
	if g == nil || g.b == nil || g.b.Err() != nil {
		return Value{g: g}
	}
	outer := g.b.Label
	g.b.Label = g.caller()
	defer func() {
		if g.b.Label = outer; g.b.Err() != nil {
			_ = recover() // from fail, or from the shape of a placeholder
			v = Value{g: g}
		}
	}()
	return operation()
}

// buildAll is build for so many results.
func (g *Graph) buildAll(count int, operation func() []Value) (values []Value) {
	g.build(func() Value {
		values = operation()
		return Value{}
	})
	if g.Err() != nil {
		return slices.Repeat([]Value{{g: g}}, max(count, 0))
	}
	return values
}

// fail records an error and leaves the operation that build is running.
func (g *Graph) fail(format string, args ...any) Value {
	g.b.Fail(fmt.Errorf(format, args...))
	panic(g.b.Err())
}

var enginePath = reflect.TypeFor[engine.Function]().PkgPath()

// caller returns the nearest file and line that are not ours.
func (g *Graph) caller() string {
	if g.place != "" {
		return g.place
	}
	var stack [64]uintptr
	for _, pc := range stack[:runtime.Callers(3, stack[:])] {
		label, known := g.callers[pc]
		if !known {
			frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
			if folder, name := path.Split(frame.Function); folder != enginePath+"/" || !strings.HasPrefix(name, "expr.") && !strings.HasPrefix(name, "nn.") {
				label = fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
			}
			g.callers[pc] = label
		}
		if label != "" && g.layer != "" {
			return g.layer + " at " + label
		} else if label != "" {
			return label
		}
	}
	return g.b.Label
}

// Input adds an input of real numbers.
func (g *Graph) Input(name string, shape ...int) Value { return g.input(ir.Real, name, shape) }

// Integers adds an input that takes a tensor of any integer type.
func (g *Graph) Integers(name string, shape ...int) Value { return g.input(ir.Integer, name, shape) }

// Booleans adds an input that takes a tensor of bool.
func (g *Graph) Booleans(name string, shape ...int) Value { return g.input(ir.Boolean, name, shape) }

func (g *Graph) input(kind ir.Kind, name string, shape []int) Value {
	return g.build(func() Value {
		g.claim(name)
		n := g.b.InputFrom(ir.Source{Kind: kind}, name, g.shape(shape))
		g.inputs = append(g.inputs, n)
		return Value{g, n, kind}
	})
}

// claim refuses a name that is empty or taken.
func (g *Graph) claim(name string) {
	if name == "" {
		g.fail("an input or a parameter needs a name")
	}
	if g.named[name] != nil || slices.ContainsFunc(g.inputs, func(in *ir.Node) bool { return in.Label == name }) {
		g.fail("the graph already has an input or a parameter %q", name)
	}
}

// Training returns a boolean that is true while a trainer, or a model's Training view, runs
// the formula. A branch of [Where] that it does not choose costs nothing.
func (g *Graph) Training() Value {
	return g.build(func() Value { return Value{g, g.b.Training(), ir.Boolean} })
}
