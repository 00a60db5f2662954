package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// attentionCase is attention of queries, keys and values that are (rows, positions, heads, features).
type attentionCase struct {
	name                                  string
	queries, keys, heads, group, features ir.Dim
	// weigh takes the scores, how far each key lies ahead of each query, and a free value for each row and key.
	weigh func(b *ir.Builder, scores, ahead, free *ir.Node) (weights, total *ir.Node)
	skips bool
}

func causalWeights(b *ir.Builder, scores, ahead, _ *ir.Node) (weights, total *ir.Node) {
	return b.MaskedSoftmax(scores, b.Apply(ir.LessEqual, ahead, b.Scalar(0)), 3)
}

// addedMask is attention as exporters write it, with a mask that is added to scaled scores.
func addedMask(hidden float64, padded bool) func(b *ir.Builder, scores, ahead, free *ir.Node) (_, _ *ir.Node) {
	return func(b *ir.Builder, scores, ahead, free *ir.Node) (_, _ *ir.Node) {
		hides := b.Apply(ir.Less, b.Scalar(0), ahead)
		if padded { // the first queries may then see nothing, and weigh all keys alike
			hides = b.Apply(ir.Max, hides, b.Apply(ir.Less, free, b.Scalar(1)))
		}
		return b.Softmax(b.Add(b.Scale(0.3, scores), b.Apply(ir.Select, hides, b.Scalar(hidden), b.Scalar(0))), 3), b.Scalar(1)
	}
}

var attentionCases = []attentionCase{
	{"causal", 35, 35, 2, 1, 3, causalWeights, true},
	{"shared keys", 33, 50, 1, 2, 20, causalWeights, true},
	{"window", 70, 70, 1, 1, 8, func(b *ir.Builder, scores, ahead, _ *ir.Node) (_, _ *ir.Node) {
		return b.MaskedSoftmax(scores, b.Apply(ir.Less, b.Apply(ir.Abs, ahead), b.Scalar(9)), 3)
	}, true},
	{"all hidden", 32, 50, 1, 1, 2, func(b *ir.Builder, scores, ahead, _ *ir.Node) (_, _ *ir.Node) {
		return b.MaskedSoftmax(scores, b.Apply(ir.Less, b.Scalar(99), ahead), 3)
	}, true},
	{"scaled", 40, 33, 2, 1, 5, func(b *ir.Builder, scores, _, _ *ir.Node) (_, _ *ir.Node) {
		return b.Softmax(b.Scale(0.3, scores), 3), b.Scalar(1)
	}, false},
	{"added -Inf", 40, 40, 1, 1, 4, addedMask(math.Inf(-1), false), true},
	{"added -1e30", 40, 40, 1, 1, 4, addedMask(-1e30, false), true},
	{"added -1e30 and padding", 40, 40, 2, 1, 4, addedMask(-1e30, true), true},
	{"added -3", 40, 40, 1, 1, 4, addedMask(-3, false), false},
	{"dropout and a cap", 40, 48, 2, 1, 4, func(b *ir.Builder, scores, ahead, free *ir.Node) (_, _ *ir.Node) {
		weights, total := causalWeights(b, b.Add(b.Apply(ir.Tanh, scores), b.Stop(free)), ahead, nil)
		return b.Mul(weights, b.Apply(ir.Less, b.Random(1, weights.Shape), b.Scalar(0.7))), total
	}, true},
	{"a slice of a table", 48, 48, 2, 1, 4, func(b *ir.Builder, scores, _, _ *ir.Node) (_, _ *ir.Node) {
		table := make([]float64, 60*60)
		for i := range table {
			table[i] = float64(min(max(i/60-i%60+1, 0), 1))
		}
		seen := b.Slice(b.Slice(b.Const(table, ir.Shape{60, 60}), 0, 2, 1, 48), 1, 2, 1, 48)
		return b.Softmax(b.Apply(ir.Select, seen, scores, b.Scalar(-math.MaxFloat32)), 3), b.Scalar(1)
	}, true},
}

func (c attentionCase) function(t *testing.T, dtype ir.DType) *ir.Func {
	b := ir.NewBuilder(dtype)
	shared := ir.Shape{ir.Rows, c.keys, c.heads, c.features}
	in := []*ir.Node{
		b.Input("q", ir.Shape{ir.Rows, c.queries, c.heads * c.group, c.features}), b.Input("k", shared), b.Input("v", shared),
		b.Input("free", ir.Shape{ir.Rows, 1, 1, c.keys}),
	}
	stacked := func(x *ir.Node) *ir.Node {
		return b.Reshape(x, ir.Shape{ir.Rows * c.heads, x.Shape[1] / c.heads * x.Shape[2], x.Shape[3]})
	}
	byHead := func(x *ir.Node, cols ir.Dim) *ir.Node {
		return b.Reshape(x, ir.Shape{ir.Rows, c.heads * c.group, c.queries, cols})
	}
	scores := b.MatMul(stacked(b.Transpose(in[0], 0, 2, 1, 3)), stacked(b.Transpose(in[1], 0, 2, 3, 1)), false, false)
	weights, total := c.weigh(b, byHead(scores, c.keys), b.Sub(b.Iota(c.keys), b.Reshape(b.Iota(c.queries), ir.Shape{c.queries, 1})), in[3])
	mixed := b.MatMul(stacked(weights), stacked(b.Transpose(in[2], 0, 2, 1, 3)), false, false)
	out := b.Transpose(b.Div(byHead(mixed, c.features), total), 0, 2, 1, 3)
	return backendtest.Must(b.Func(in, []*ir.Node{b.Apply(ir.Sin, out)}))(t)
}

// differentiated returns f's outputs and their derivatives in the queries, keys and values, for each mode in turn.
func differentiated(t *testing.T, f *ir.Func, modes string) *ir.Func {
	for _, mode := range modes {
		b := ir.NewBuilder(f.DType())
		in := b.InputsLike(f.Inputs(), "")
		var out, added, derivatives []*ir.Node
		if mode == 'f' {
			added = b.InputsLike(in[:3], "d")
			out, derivatives = b.JVP(f, in, ir.Spread(added, ir.Marks(len(in), 0, 1, 2)))
		} else {
			var pullback ir.Pullback
			out, pullback = b.VJP(f, in, ir.Marks(len(in), 0, 1, 2))
			added = b.InputsLike(out, "d")
			derivatives = pullback(added...)[:3]
		}
		f = backendtest.Must(b.Func(append(in, added...), append(out, derivatives...)))(t)
	}
	return f
}

func tiledPlan(t *testing.T, f *ir.Func) *plan.Plan {
	return backendtest.Must(backendtest.Must(New("", 1))(t).Compile(f, 0))(t).(compiled).Plan
}

func runOn(t *testing.T, level string, threads int, f *ir.Func, rows int, args [][]float64) [][]float64 {
	session := backendtest.Must(backend.Open(backendtest.Must(New(level, threads))(t), f))(t)
	defer session.Free()
	return backendtest.Must(session.Floats(rows, args...))(t)
}

func TestTiledAttentionAgreesWithTheEvaluator(t *testing.T) {
	cases, orders := attentionCases, []string{"", "rf", "rr"}
	if testing.Short() {
		cases, orders = cases[:1], orders[1:2]
	}
	for i, c := range cases {
		for j, modes := range orders {
			for _, dtype := range []ir.DType{ir.Float32, ir.Float64} {
				if modes == "rr" && (i+j)%2 != int(dtype) {
					continue
				}
				t.Run(fmt.Sprint(c.name, "/", modes, "/", dtype), func(t *testing.T) {
					f, rows := differentiated(t, c.function(t, dtype), modes), 1+i%2
					text := tiledPlan(t, f).String()
					if !strings.Contains(text, "attention") || strings.Contains(text, "product") || strings.Contains(text, "100%") == c.skips {
						t.Fatalf("want only tiles, and skipping %t:\n%s", c.skips, text)
					}
					args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, rows)
					want := backendtest.Expected(t, f, rows, args)
					for _, level := range kernel.Levels() {
						for k, got := range runOn(t, level, 2, f, rows, args) {
							if d := backendtest.Distance(got, want[k], 1); !(d <= backendtest.Tolerance(dtype)) {
								t.Fatalf("%s: output %d is off by %.3g\n%s", level, k, d, text)
							}
						}
					}
				})
			}
		}
	}
}

// The rows decide whether a group is one task or several, and the longest cases have several bands of keys.
func TestTiledAttentionAgreesWithThePlainPlanAtAnyRowsAndThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for an emulator")
	}
	for _, c := range []struct {
		attentionCase
		rows []int
	}{
		{attentionCase{"many", 64, 64, 2, 1, 16, causalWeights, true}, []int{1, 40, 3}},
		{attentionCase{"wide", 300, 300, 1, 2, 128, attentionCases[2].weigh, true}, []int{1}},
		{attentionCase{"long", 530, 530, 1, 1, 40, causalWeights, true}, []int{1, 4}},
	} {
		f := differentiated(t, c.function(t, ir.Float32), "r")
		device := backendtest.Must(New("", 3))(t)
		tiled := backendtest.Must(backend.Open(device, f))(t)
		plain := backendtest.Must(backend.Open(untiled{device}, f))(t)
		for _, rows := range c.rows {
			args := backendtest.Arguments(rand.New(rand.NewPCG(3, 4)), f, rows)
			got, want := backendtest.Must(tiled.Floats(rows, args...))(t), backendtest.Must(plain.Floats(rows, args...))(t)
			alone := runOn(t, "", 1, f, rows, args)
			for k := range want {
				if d := backendtest.Distance(got[k], want[k], 1); !(d <= 1e-5) || !slices.Equal(got[k], alone[k]) {
					t.Errorf("%s with %d rows: output %d is off by %.3g, or depends on the threads", c.name, rows, k, d)
				}
			}
		}
	}
}

// untiled is a device that stores the scores.
type untiled struct{ *Device }

func (d untiled) Compile(f *ir.Func, state int) (backend.Compiled, error) {
	p, err := plan.Build(f, state)
	return compiled{p, d.Device}, err
}

func TestAttentionsMemoryGrowsWithTheLength(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for an emulator")
	}
	// bytes counts the plan's buffers, and what its one worker holds besides.
	bytes := func(f *ir.Func) int {
		p := tiledPlan(t, f)
		r := newRunner(&machine{Set: backendtest.Must(New("", 1))(t).kernels[p.DType], dtype: p.DType, threads: 1}, p)
		r.resize(1)
		return int(p.WorkBytes(1)) + len(r.workspaces[0].packedA.data) + len(r.workspaces[0].produced.data)
	}
	for _, modes := range []string{"", "r", "rf"} {
		at := func(length ir.Dim) int {
			return bytes(differentiated(t, attentionCase{"", length, length, 4, 1, 16, causalWeights, true}.function(t, ir.Float32), modes))
		}
		if short, long := at(2048), at(4096); 10*long > 21*short || long > 4*4096*4096*4/3 { // a third of one copy of the scores
			t.Errorf("after %q, 2,048 positions take %d bytes and 4,096 take %d", modes, short, long)
		}
	}
}

func TestScoresThatOthersReadAreStored(t *testing.T) {
	c := attentionCase{"", 32, 32, 1, 1, 4, func(b *ir.Builder, scores, _, _ *ir.Node) (_, _ *ir.Node) {
		return b.Softmax(b.Softmax(scores, 2), 3), b.Scalar(1)
	}, false}
	if text := tiledPlan(t, c.function(t, ir.Float32)).String(); strings.Contains(text, "attention") {
		t.Errorf("a softmax over the queries was tiled:\n%s", text)
	}
}

// A product may have the scores on either side, and any factor transposed.
func TestTilesTakeEveryFormOfProductAndAllocateNothing(t *testing.T) {
	const queries, keys, features = 33, 34, 3
	b := ir.NewBuilder(ir.Float32)
	var in, out []*ir.Node
	factor := func(rows, cols ir.Dim, transposed bool) *ir.Node {
		if transposed {
			rows, cols = cols, rows
		}
		in = append(in, b.Input("x", ir.Shape{rows, cols}))
		return in[len(in)-1]
	}
	scores := b.Scalar(0)
	for _, flip := range []bool{false, true} {
		scores = b.Add(scores, b.MatMul(factor(queries, features, flip), factor(features, keys, flip), flip, flip))
	}
	weights := b.Softmax(scores, 1)
	for _, flip := range []bool{false, true} {
		out = append(out,
			b.MatMul(weights, factor(keys, features, flip), false, flip), b.MatMul(weights, factor(queries, features, flip), true, flip),
			b.MatMul(factor(features, queries, flip), weights, flip, false), b.MatMul(factor(features, keys, flip), weights, flip, true))
	}
	f := backendtest.Must(b.Func(in, out))(t)
	if text := tiledPlan(t, f).String(); strings.Contains(text, "product") {
		t.Fatalf("a product is not tiled:\n%s", text)
	}
	args := backendtest.Arguments(rand.New(rand.NewPCG(5, 6)), f, 1)
	want := backendtest.Expected(t, f, 1, args)
	for k, got := range runOn(t, "", 1, f, 1, args) {
		if d := backendtest.Distance(got, want[k], 1); !(d <= 1e-5) {
			t.Errorf("output %d is off by %.3g", k, d)
		}
	}
	runner := backendtest.Must(compiled{tiledPlan(t, f), backendtest.Must(New("", 1))(t)}.NewRunner())(t)
	var views []backend.View
	for _, values := range slices.Concat(args, want) {
		views = append(views, backend.View{Memory: &Memory{backend.Encode(ir.Float32, values)}})
	}
	if count := testing.AllocsPerRun(2, func() { backendtest.Must(0, runner.Run(1, views))(t) }); count > 0 {
		t.Errorf("a steady run allocates %v times", count)
	}
}

func TestANaNInASkippedKeyOrValueStaysOutOfTheBlock(t *testing.T) {
	f := attentionCase{"", 40, 40, 1, 1, 2, causalWeights, true}.function(t, ir.Float32)
	args := backendtest.Arguments(rand.New(rand.NewPCG(7, 8)), f, 1)
	want := runOn(t, "", 1, f, 1, args)[0]
	args[1][2*39], args[2][2*39] = math.NaN(), math.NaN()
	got := runOn(t, "", 1, f, 1, args)[0]
	if first := 2 * plan.TileQueries; !slices.Equal(got[:first], want[:first]) || !math.IsNaN(got[2*39]) {
		t.Errorf("got %v, want the first block of %v, and NaN for the last query", got, want)
	}
}
