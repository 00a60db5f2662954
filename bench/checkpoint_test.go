package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
)

const deepRows, deepLength, deepWidth = 16, 128, 64

// deep returns a trainer of 48 transformer blocks.
func deep(t testing.TB, checkpoints bool) *trainer.Trainer {
	g := expr.New(tensor.Float32)
	x := g.Input("x", g.Axis("rows"), deepLength, deepWidth)
	for i := range 48 {
		s := nn.Root(g).At(i)
		block := func(x expr.Value) expr.Value {
			x = x.Add(nn.SelfAttention(s.In("attn"), nn.LayerNorm(s.In("ln1"), x), 4, nn.Causal))
			return x.Add(nn.Linear(s.In("down"), nn.Linear(s.In("up"), nn.LayerNorm(s.In("ln2"), x), 4*deepWidth).GELU(), deepWidth))
		}
		if checkpoints {
			x = expr.Checkpoint(block, x)
		} else {
			x = block(x)
		}
	}
	model := backendtest.Must(g.Model(expr.Outputs{"loss": x.Square().Mean()}))(t)
	tr := backendtest.Must(trainer.For(model, "loss", trainer.Settings{Rows: deepRows}))(t)
	t.Cleanup(tr.Close)
	return tr
}

func TestCheckpointsNeedAFifthOfTheMemory(t *testing.T) {
	if with, without := deep(t, true).Bytes(), deep(t, false).Bytes(); 5*with > without {
		t.Errorf("a step needs %d bytes with checkpoints, and %d without", with, without)
	}
}

// BenchmarkCheckpoint takes the two steps in turns, so that a drifting machine treats them alike.
func BenchmarkCheckpoint(b *testing.B) {
	x := backendtest.Must(engine.NewArray(nil, tensor.Float32, deepRows, deepLength, deepWidth))(b)
	if err := x.Fill(func(i int) float64 { return math.Sin(float64(i * i)) }); err != nil {
		b.Fatal(err)
	}
	with, without := deep(b, true), deep(b, false)
	seconds := func(tr *trainer.Trainer) float64 {
		began := time.Now()
		if err := tr.Step(x); err != nil {
			b.Fatal(err)
		}
		return time.Since(began).Seconds()
	}
	_, _ = seconds(with), seconds(without) // these touch the memory
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, seconds(with)/seconds(without))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "time-ratio")
	b.ReportMetric(float64(with.Bytes())/float64(without.Bytes()), "memory-ratio")
}
