package engine_test

import (
	"math"
	"slices"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
)

// attending maps two queries, three keys and their values to the result under a mask.
func attending(mask *tensor.Dense) *engine.Function {
	return function(func(x G.Nodes) *G.Node { return must(ops.Attention(x[0], x[1], x[2], beside(x[0], mask))) }, shape{2, 1}, shape{3, 1}, shape{3, 1})
}

func TestAttentionReadsEveryKindOfMask(t *testing.T) {
	inf := math.Inf(1)
	for name, c := range map[string]struct {
		mask *tensor.Dense
		want float64 // the keys are alike, so this is a mean of the values 1, 2 and 6
	}{
		"booleans":  {dense([]bool{true, true, false}, 3), 1.5},
		"0 and 1":   {dense([]float64{1, 1, 0}, 3), 1.5},
		"-1e9":      {dense([]float64{0, 0, -1e9}, 3), 1.5},
		"-Inf":      {dense([]float64{0, 0, -inf}, 3), 1.5},
		"zeros":     {dense([]float64{0, 0, 0}, 3), 3},
		"a bias":    {dense([]float64{math.Log(2), 0, -math.Log(2)}, 3), 7 / 3.5},
		"all -Inf":  {dense([]float64{-inf, -inf, -inf}, 3), 0},
		"all false": {dense([]bool{false, false, false}, 3), 0},
	} {
		expect(t, name, run(attending(c.mask), nil, []float64{1, -2}, []float64{3, 3, 3}, []float64{1, 2, 6})[0], []float64{c.want, c.want})
	}
}

func TestAHiddenNaNReachesNoDerivativeOfAttention(t *testing.T) {
	for _, mask := range []*tensor.Dense{dense([]bool{true, true, false, false, false, false}, 2, 3), dense([]float64{0, 0, -1e9, -1e9, -1e9, -1e9}, 2, 3)} {
		for _, modes := range []string{"", "f", "r", "fr", "rf", "rr"} {
			f := derive(attending(mask), 3, modes)
			args := normal(f, 1)
			want := slices.Concat(run(f, nil, args...)...)
			args[0][1], args[1][2], args[2][2] = math.NaN(), math.NaN(), math.Inf(1)
			expect(t, "after "+modes, slices.Concat(run(f, nil, args...)...), want)
		}
	}
	causal := attending(dense([]bool{true, true, false, true, true, true}, 2, 3))
	for _, spoilt := range []int{1, 2} {
		args := [][]float64{{1, -2}, {3, 3, 3}, {1, 2, 6}}
		args[spoilt][2] = math.NaN()
		if got := run(causal, nil, args...)[0]; got[0] != 1.5 || !math.IsNaN(got[1]) {
			t.Errorf("a NaN that only the second query sees gives %v", got)
		}
	}
}
