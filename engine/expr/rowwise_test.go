package expr_test

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
)

func TestRowWise(t *testing.T) {
	type V = expr.Value
	scan := func(step func(V) V) func(V) V {
		return func(x V) V {
			last, _ := expr.Scan(func(h, s []V) (_, _ []V) { return []V{step(h[0].Add(s[0]))}, nil }, []V{x.Graph().Zeros(x.Len(0), 6)}, x.Transpose(0, 1))
			return last[0]
		}
	}
	cases := map[bool]map[string]func(x V) V{
		true: {
			"attention": func(x V) V { return x.MatMul(x.T()).Softmax(-1).MatMul(x) },
			"a layer":   func(x V) V { return x.MatMul(x.Graph().Full(1.5, 6, 3)).Add(x.Graph().Vector(1, 2, 3)).Tanh() },
			"time first": func(x V) V {
				return x.Transpose(0, 1).Reshape(-1, 6).Add(x.Graph().Vector(1, 2, 3, 4, 5, 6)).Exp().Reshape(4, -1, 6).Transpose(0, 1)
			},
			"a pool": func(x V) V {
				return x.Unsqueeze(1).Conv(x.Graph().Full(1.5, 2, 1, 2, 2), expr.Window{}).MaxPool(expr.Window{Size: []int{2}})
			},
			"integers": func(x V) V { return x.ArgMax(1).Mul(3) },
			"a loop":   scan(V.Tanh),
		},
		false: {
			"a mean":          func(x V) V { return x.Sub(x.Mean(0)) },
			"a total":         func(x V) V { return x.Sum() },
			"their number":    func(x V) V { return x.Mul(x.Len(0)) },
			"their order":     func(x V) V { return x.Flip(0) },
			"a running sum":   func(x V) V { return x.CumSum(0) },
			"pairs":           func(x V) V { return x.Flatten(1).MatMul(x.Flatten(1).T()).Sum(1) },
			"a shuffle":       func(x V) V { return x.Reshape(24, -1).T() },
			"rows come later": func(x V) V { return x.Transpose(0, 1) },
			"draws":           func(x V) V { return x.Add(x.Graph().RandomUniform(x.Shape()...)) },
			"a mixing loop":   scan(func(h V) V { return h.Softmax(0) }),
		},
	}
	for want, formulas := range cases {
		for name, formula := range formulas {
			g := expr.New(tensor.Float32)
			x := g.Input("x", g.Axis("rows"), 4, 6)
			f, err := g.Function([]V{x}, formula(x))
			if err != nil {
				t.Errorf("%s: %v", name, err)
			} else if f.RowWise() != want {
				t.Errorf("%s: RowWise is %t", name, !want)
			}
		}
	}
}
