package engine_test

import (
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// unitVariants returns the shapes with each set of their distinct lengths turned into 1.
func unitVariants(shapes []shape) (variants [][]shape) {
	lengths := slices.Compact(slices.Sorted(slices.Values(slices.Concat(shapes...))))
	lengths = slices.DeleteFunc(lengths, func(length int) bool { return length == 1 })
	for set := 1; set < 1<<len(lengths); set++ {
		variant := make([]shape, len(shapes))
		for i, s := range shapes {
			variant[i] = slices.Clone(s)
			for axis, length := range s {
				if at := slices.Index(lengths, length); at >= 0 && set>>at&1 == 1 {
					variant[i][axis] = 1
				}
			}
		}
		variants = append(variants, variant)
	}
	return variants
}

// Gorgonia takes a row or a column for a vector, and often drops an axis of length 1.
// Whatever it builds and runs on such shapes must have the same value here.
func TestOpsAgreeWithGorgoniaOnAxesOfLengthOne(t *testing.T) {
	compared := 0
	for name, c := range opCases() {
		for _, shapes := range unitVariants(c.shapes) {
			x, y, err := tryToBuild(c, shapes)
			if err != nil || c.notGorgonia {
				continue
			}
			f, refusal := engine.Import(x, y)
			size := int(ir.ShapeOf(y.Shape()...).Size())
			probe := must(engine.Import(x, x[0]))
			want, err := onMachine(x, tensorsOf(probe, normal(probe, 2)...), G.Nodes{y}, c.options...)
			if err != nil || len(want[0]) != size { // it may contradict its own shapes
				continue
			}
			if compared++; refusal != nil {
				// The machine makes something up for groups and windows that do not fit, and takes one example for a batch.
				if text := refusal.Error(); strings.Contains(text, "do not divide") || strings.Contains(text, "does not fit") || strings.Contains(text, "single example") {
					continue
				}
				t.Errorf("%s of %v: %v", name, shapes, refusal)
			} else if got := run(f, nil, normal(f, 2)...)[0]; !(backendtest.Distance(got, want[0], 1e-3) <= 1e-10) {
				t.Errorf("%s of %v is %.4g, want %.4g", name, shapes, got, want[0])
			}
		}
	}
	if compared < 300 {
		t.Errorf("only %d cases were compared", compared)
	}
}

// tryToBuild also tries each op here, since a panic on the machine cannot be recovered.
func tryToBuild(c opCase, shapes []shape) (x G.Nodes, y *G.Node, err error) {
	defer gorgon.Guard(&err)
	x = inputs(tensor.Float64, shapes...)
	y = c.build(x)
	var try func(n *G.Node) G.Value
	try = func(n *G.Node) G.Value {
		switch {
		case n.Value() != nil:
			return must(G.CloneValue(n.Value()))
		case n.Op() == nil && n.IsScalar():
			return G.NewF64(1)
		case n.Op() == nil:
			return tensor.Ones(n.Dtype(), n.Shape().Clone()...)
		}
		var operands []G.Value
		for children := n.Graph().From(n.ID()); children.Next(); {
			operands = append(operands, try(children.Node().(*G.Node)))
		}
		return must(n.Op().Do(operands...))
	}
	try(y)
	return x, y, nil
}
