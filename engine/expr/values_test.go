package expr_test

import (
	"math"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// Each case is a function of ((1, 2, 3), (4, 5, 6)), whose axes are fixed or vary.
func TestValuesAreNumPys(t *testing.T) {
	ints := func(x value, indices ...int) value { return x.Graph().Const(dense(indices, len(indices))) }
	for name, c := range map[string]struct {
		f     func(x value) value
		shape []int
		want  floats
	}{
		"numbers":        {func(x value) value { return x.Mul(2).Sub(0.5).Div(int8(2)).Add(true) }, []int{2, 3}, floats{1.75, 2.75, 3.75, 4.75, 5.75, 6.75}},
		"broadcasting":   {func(x value) value { return x.Sub(x.Mean(0)).Mul(x.Max(-1, expr.Keep)) }, []int{2, 3}, floats{-4.5, -4.5, -4.5, 9, 9, 9}},
		"lengths":        {func(x value) value { return x.Sum().Div(x.Len(0)).Add(x.Len(1) - 1) }, nil, floats{12.5}},
		"variance":       {func(x value) value { return x.Var(0, 1) }, nil, floats{35.0 / 12}},
		"least":          {func(x value) value { return x.Min(1) }, []int{2}, floats{1, 4}},
		"logsumexp":      {func(x value) value { return x.Log().LogSumExp(-1).Exp() }, []int{2}, floats{6, 15}},
		"softmax":        {func(x value) value { return x.Log().Softmax(0).At(0, 0) }, []int{3}, floats{0.2, 2.0 / 7, 1.0 / 3}},
		"rounding":       {func(x value) value { return x.Sub(3.5).Round().Add(x.Div(-4).Ceil().Mul(10)) }, []int{2, 3}, floats{-2, -2, 0, -10, -8, -8}},
		"remainder":      {func(x value) value { return x.Int().Neg().Mod(4).Add(x.Int().Neg().FloorDiv(4).Mul(10)) }, []int{2, 3}, floats{-7, -8, -9, -10, -17, -18}},
		"truncation":     {func(x value) value { return x.Sub(3.5).Int() }, []int{2, 3}, floats{-2, -1, 0, 0, 1, 2}},
		"logic":          {func(x value) value { return x.Greater(1).And(x.LessEqual(3)).Or(x.Equal(6)).Not() }, []int{2, 3}, floats{1, 0, 0, 1, 1, 0}},
		"count":          {func(x value) value { return x.GreaterEqual(3).Sum(1) }, []int{2}, floats{1, 3}},
		"clamp":          {func(x value) value { return x.Clamp(2, 4.5) }, []int{2, 3}, floats{2, 2, 3, 4, 4.5, 4.5}},
		"reshape":        {func(x value) value { return x.T().Reshape(-1) }, []int{6}, floats{1, 4, 2, 5, 3, 6}},
		"unflatten":      {func(x value) value { return x.Flatten(0).Unflatten(0, x.Len(1), -1).At(1, 0) }, []int{3}, floats{1, 3, 5}},
		"slice":          {func(x value) value { return x.Slice(1, 1, expr.End).Sub(x.Slice(-1, 0, -1)).Slice(0, -1, expr.End) }, []int{1, 2}, floats{1, 1}},
		"last":           {func(x value) value { return x.At(-1, -1) }, []int{2}, floats{3, 6}},
		"concat":         {func(x value) value { return expr.Concat(0, x, x.Sum(0, expr.Keep)).At(1, 0) }, []int{3}, floats{1, 4, 5}},
		"split":          {func(x value) value { return expr.Concat(1, x, x.Neg()).Split(1, 2)[1].At(0, 0) }, []int{3}, floats{-1, -2, -3}},
		"stack":          {func(x value) value { return expr.Stack(-1, x.At(0, 0), x.At(0, 1)) }, []int{3, 2}, floats{1, 4, 2, 5, 3, 6}},
		"flip":           {func(x value) value { return x.Flip(1).Flip(0) }, []int{2, 3}, floats{6, 5, 4, 3, 2, 1}},
		"pad":            {func(x value) value { return x.At(0, 0).Pad(0, 1, 0, 0).Pad(0, 0, 2, -inf) }, []int{6}, floats{0, 1, 2, 3, -inf, -inf}},
		"edge":           {func(x value) value { return x.At(0, 0).Extend(0, 2, 1, expr.Edge) }, []int{6}, floats{1, 1, 1, 2, 3, 3}},
		"reflect":        {func(x value) value { return x.At(0, 0).Extend(0, 2, 3, expr.Reflect) }, []int{8}, floats{3, 2, 1, 2, 3, 2, 1, 2}},
		"wrap":           {func(x value) value { return x.At(0, 0).Extend(0, 2, 1, expr.Wrap) }, []int{6}, floats{2, 3, 1, 2, 3, 1}},
		"cumsum":         {func(x value) value { return x.CumSum(1).CumSum(0) }, []int{2, 3}, floats{1, 3, 6, 5, 12, 21}},
		"cumsum of Inf":  {func(x value) value { return x.Sub(2).Reciprocal().CumSum(1).At(0, 0) }, []int{3}, floats{-1, inf, inf}},
		"argmax of ties": {func(x value) value { return x.Minimum(5).ArgMax(-1) }, []int{2}, floats{2, 1}},
		"argmin of NaN":  {func(x value) value { return x.Mul(-1).Add(4.5).Sqrt().ArgMin(1) }, []int{2}, floats{2, 1}},
		"topk":           {func(x value) value { v, _ := x.Mod(5).TopK(2, 1); return v }, []int{2, 2}, floats{3, 2, 4, 1}},
		"topk of ties":   {func(x value) value { _, at := expr.Where(x.Equal(5), x, -inf).TopK(3, -1); return at }, []int{2, 3}, floats{0, 1, 2, 1, 0, 2}},
		"take":           {func(x value) value { return x.Take(1, ints(x, 2, 0)) }, []int{2, 2}, floats{3, 1, 6, 4}},
		"take along":     {func(x value) value { return x.TakeAlong(0, x.Sin().ArgMax(0).Unsqueeze(0)) }, []int{1, 3}, floats{1, 2, 3}},
		"index add":      {func(x value) value { return x.ScatterAdd(1, ints(x, 2, 2, 0), 10) }, []int{2, 3}, floats{11, 2, 23, 14, 5, 26}},
		"scatter add":    {func(x value) value { return x.ScatterAdd(0, x.Int().Mod(2), x) }, []int{2, 3}, floats{5, 4, 9, 5, 10, 9}},
		"one hot":        {func(x value) value { return x.Int().Mod(2).At(1, 0).OneHot(3) }, []int{2, 3}, floats{0, 1, 0, 1, 0, 0}},
		"matrices":       {func(x value) value { return x.MatMul(x.T()) }, []int{2, 2}, floats{14, 32, 32, 77}},
		"vectors":        {func(x value) value { return x.At(1, 0).MatMul(x).MatMul(x.At(0, 0)) }, nil, floats{142}},
		"stacks":         {func(x value) value { return x.Unsqueeze(1).Unsqueeze(1).MatMul(x.Unsqueeze(-1)) }, []int{2, 2, 1, 1}, floats{14, 32, 32, 77}},
		"einsum":         {func(x value) value { return expr.Einsum("ij,kj,k->i", x, x, x.At(1, 0)) }, []int{2}, floats{142, 340}},
		"implicit":       {func(x value) value { return expr.Einsum("ba", x) }, []int{3, 2}, floats{1, 4, 2, 5, 3, 6}},
		"trace":          {func(x value) value { return expr.Einsum("ii", x.T().MatMul(x)) }, nil, floats{91}},
		"ellipsis":       {func(x value) value { return expr.Einsum("...i,...i->...", x, x.At(0, 0)) }, []int{2}, floats{14, 32}},
		"outer":          {func(x value) value { return expr.Einsum("i,j->ji", x.At(1, 0), x.At(0, 0)) }, []int{3, 2}, floats{1, 4, 2, 8, 3, 12}},
		"map last":       {func(x value) value { return expr.MapLast(func(c ...value) value { return c[0].Mul(c[1].Sum()) }, x, x) }, []int{2, 3}, floats{5, 14, 27, 20, 35, 54}},
		"map":            {func(x value) value { return expr.Map(func(r ...value) value { return r[0].MatMul(x.At(0, 0)) }, x) }, []int{2}, floats{14, 32}},
		"activations":    {func(x value) value { return x.At(0, 0).Sub(2).ELU() }, []int{3}, floats{math.Expm1(-1), 0, 1}},
	} {
		for _, axes := range [][2]string{{}, {"rows"}, {"batch", "time"}, {"", "rows"}} {
			g, shape := expr.New(tensor.Float64), []int{2, 3}
			for i, axis := range axes {
				if axis != "" {
					shape[i] = g.Axis(axis)
				}
			}
			got, err := evaluate(t, c.f(g.Input("x", shape...)), engine.Tensors{"x": counting(2, 3)})
			if err != nil {
				t.Errorf("%s with the axes %q: %v", name, axes, err)
				continue
			}
			if expect(t, name, elements(got), c.want); !slices.Equal(got.Shape(), c.shape) {
				t.Errorf("%s has shape %v, want %v", name, got.Shape(), c.shape)
			}
		}
	}
}

func TestOutputsHaveTheirTypes(t *testing.T) {
	g := expr.New(tensor.Float32)
	n, flag := g.Integers("n", g.Axis("rows")), g.Booleans("flag")
	model := must(g.Model(expr.Outputs{"int": n.Mul(n), "bool": n.Greater(2).And(flag), "real": n.Div(2), "count": n.Greater(2).Sum()}))
	out := must(model.Run(engine.Tensors{"n": tensor.New(tensor.WithBacking([]uint8{1, 255})), "flag": tensor.New(tensor.FromScalar(true))}))
	if !slices.Equal(out["int"].Ints(), []int{1, 65025}) || !slices.Equal(out["bool"].Bools(), []bool{false, true}) ||
		!slices.Equal(out["real"].Float32s(), []float32{0.5, 127.5}) || out["count"].ScalarValue() != 1 {
		t.Errorf("the outputs are %v", out)
	}
	_, err := model.Run(engine.Tensors{"n": dense([]float32{1.5}, 1)}, "int")
	mentions(t, err, "input n", "1.5")
}

func TestAnIntegerIsExactOrAnError(t *testing.T) {
	for name, f := range map[string]func(n value) value{
		"product":    func(n value) value { return n.Mul(n) },
		"sum":        func(n value) value { return n.Broadcast(4097).Sum() },
		"matmul":     func(n value) value { return n.MatMul(n) },
		"conversion": func(n value) value { return n.Float().Square().Int() },
		"constant":   func(n value) value { return n.Less(1<<24 + 1) },
		"by zero":    func(n value) value { return n.FloorDiv(n.Sub(n)) },
	} {
		_, err := evaluate(t, f(expr.New(tensor.Float32).Integers("n", 1)), engine.Tensors{"n": dense([]int{4097}, 1)})
		t.Run(name, func(t *testing.T) { mentions(t, err, "values_test.go:", "exact") })
	}
	got := must(evaluate(t, expr.New(tensor.Float64).Integers("n", 1).Square(), engine.Tensors{"n": dense([]int{4097}, 1)}))
	expect(t, "the square in float64", elements(got), floats{4097 * 4097})
}

func TestOneModelTakesEveryLength(t *testing.T) {
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("batch"), g.Axis("time"))
	model := must(g.Model(expr.Outputs{"y": x.Mul(g.Vector(1, 10, 100, 1000).Slice(0, 0, x.Len(1))).Sum()}))
	for _, c := range [][3]int{{1, 1, 1}, {2, 2, 64}, {1, 4, 4321}, {3, 2, 129}, {2, 2, 64}} {
		expect(t, "the sum", elements(must(model.Run(engine.Tensors{"x": counting(c[0], c[1])}))["y"]), floats{float64(c[2])})
	}
	_, err := model.Run(engine.Tensors{"x": counting(1, 5)})
	mentions(t, err, "values_test.go:", "(4) has no 5 elements")
}
