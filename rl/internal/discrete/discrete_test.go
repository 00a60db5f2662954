package discrete

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/numtest"
)

var mixed = Space{choice.Space{Low: []float64{-1, -5, 7, 2}, High: []float64{1, 5, 8, 2}, Discrete: []bool{true, false, true, true}}}

func TestGraphsAgreeWithTheHost(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	scores := b.Input("scores", ir.ShapeOf(7))
	oneHot := mixed.OneHot(b, scores)
	f := backendtest.Must(b.Func([]*ir.Node{scores}, []*ir.Node{oneHot, mixed.Decode(b, oneHot)}))(t)
	session, random := backendtest.Must(backend.Open(cpu.OrDefault(nil), f))(t), rand.New(rand.NewPCG(1, 2))
	for range 100 {
		x := make([]float64, 7)
		for i := range x {
			x[i] = float64(random.IntN(3) - 1) // with many ties
		}
		got, actions := backendtest.Must(session.Floats(1, x))(t), mixed.Choose(x)
		if !slices.Equal(got[0], mixed.Encode(actions)) || !slices.Equal(got[1], actions) {
			t.Fatalf("the scores %v give %v, want the actions %v", x, got, actions)
		}
	}
}

// The winners are 0 and 8, so -1, 1 and 7 lost. The winners' own draws are the highest, and must not count.
func TestARivalChangesOneActionAndWeighsByItsChance(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	scores, draws := b.Input("scores", ir.ShapeOf(7)), b.Input("draws", ir.ShapeOf(7))
	encoded, weight := mixed.Rival(b, scores, draws)
	session := backendtest.Must(backend.Open(cpu.OrDefault(nil), backendtest.Must(b.Func([]*ir.Node{scores, draws}, []*ir.Node{encoded, weight}))(t)))(t)
	const lost = 3
	for at, want := range map[int]struct {
		actions []float64
		chance  float64
	}{
		0: {[]float64{-1, 4.5, 8, 2}, math.Exp(-2) / (math.Exp(-2) + math.Exp(1) + 1)},
		2: {[]float64{1, 4.5, 8, 2}, 1 / (math.Exp(-2) + math.Exp(1) + 1)},
		4: {[]float64{0, 4.5, 7, 2}, 1 / (1 + math.Exp(2))},
	} {
		drawn := []float64{0.1, 0.9, 0.2, 0.9, 0.3, 0.9, 0.9}
		drawn[at] = 0.5
		got := backendtest.Must(session.Floats(1, []float64{-1, 0.5, 0, 4.5, 0, 1, 0}, drawn))(t)
		if !slices.Equal(got[0], mixed.Encode(want.actions)) || numtest.Far(got[1][0], lost*want.chance, 1e-12) {
			t.Errorf("draw %d: the rival and its weight are %v, want %+v", at, got, want)
		}
	}
}
