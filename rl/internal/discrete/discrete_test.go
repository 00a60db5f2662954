package discrete

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/numtest"
)

var mixed = Space{choice.Space{Low: []float64{-1, -5, 7, 2}, High: []float64{1, 5, 8, 2}, Discrete: []bool{true, false, true, true}}}

func compile(t *testing.T, inputs []expr.Value, outputs ...expr.Value) *engine.Program {
	program := backendtest.Must(engine.Compile(backendtest.Must(inputs[0].Graph().Function(inputs, outputs...))(t), nil))(t)
	t.Cleanup(program.Close)
	return program
}

func TestGraphsAgreeWithTheHost(t *testing.T) {
	scores := expr.New(tensor.Float64).Input("scores", 7, 1)
	oneHot := mixed.OneHot(scores)
	program, random := compile(t, []expr.Value{scores}, oneHot, mixed.Decode(oneHot)), rand.New(rand.NewPCG(1, 2))
	for range 100 {
		x := make([]float64, 7)
		for i := range x {
			x[i] = float64(random.IntN(3) - 1) // with many ties
		}
		got, actions := backendtest.Must(engine.RunSlices(program, x))(t), mixed.Choose(x)
		if !slices.Equal(got[0], mixed.Encode(actions)) || !slices.Equal(got[1], actions) {
			t.Fatalf("the scores %v give %v, want the actions %v", x, got, actions)
		}
	}
}

// The winners are 0 and 8, so -1, 1 and 7 lost. The winners' own draws are the highest, and must not count.
func TestARivalChangesOneActionAndWeighsByItsChance(t *testing.T) {
	g := expr.New(tensor.Float64)
	scores, draws := g.Input("scores", 7, 1), g.Input("draws", 7, 1)
	encoded, weight := mixed.Rival(scores, draws)
	program := compile(t, []expr.Value{scores, draws}, encoded, weight)
	const lost = 3
	for at, want := range map[int]struct {
		actions []float64
		chance  float64
	}{
		0: {[]float64{-1, 4.5, 8, 2}, math.Exp(-1/temperature) / (math.Exp(-1/temperature) + math.Exp(0.5/temperature) + 1)},
		2: {[]float64{1, 4.5, 8, 2}, 1 / (math.Exp(-1/temperature) + math.Exp(0.5/temperature) + 1)},
		4: {[]float64{0, 4.5, 7, 2}, 1 / (1 + math.Exp(1/temperature))},
	} {
		drawn := []float64{0.1, 0.9, 0.2, 0.9, 0.3, 0.9, 0.9}
		drawn[at] = 0.5
		got := backendtest.Must(engine.RunSlices(program, []float64{-1, 0.5, 0, 4.5, 0, 1, 0}, drawn))(t)
		if !slices.Equal(got[0], mixed.Encode(want.actions)) || numtest.Far(got[1][0], lost*want.chance, 1e-12) {
			t.Errorf("draw %d: the rival and its weight are %v, want %+v", at, got, want)
		}
	}
}
