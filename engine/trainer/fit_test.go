package trainer_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
)

func counting(shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(tensor.Range(tensor.Int, 0, tensor.Shape(shape).TotalSize())))
}

// batchesOf returns the rows of each step of a loop, whose inputs must stay paired.
func batchesOf(t *testing.T, rows int, statistics bool, loop trainer.Loop) (batches [][]int, h trainer.History) {
	g := expr.New(tensor.Float64)
	n := g.Axis("n")
	id, pair, whole := g.Integers("id", n), g.Input("pair", 2, n), g.Input("whole", 3)
	if statistics {
		g.Track(g.Param("mean", nil), func(expr.Value) expr.Value { return id.Mean() })
	}
	w, misfit := g.Param("w", nil), pair.At(0, 1).Sub(id).Sub(rows).Abs().Sum().Add(whole.Sum().Sub(3))
	tr := must(trainer.For(must(g.Model(expr.Outputs{"loss": id.Mean().Add(w.Square()).Add(misfit), "id": id})), "loss", trainer.Settings{Report: []string{"id"}}))
	loop.After = func(trainer.Status) error {
		batches = append(batches, must(tr.Output("id")).Ints())
		return nil
	}
	return batches, must(tr.Fit(t.Context(), engine.Tensors{"id": counting(rows), "pair": counting(2, rows), "whole": counting(3)}, loop))
}

func TestEachEpochTakesEachRowOnce(t *testing.T) {
	for _, c := range []struct {
		rows       int
		statistics bool
		loop       trainer.Loop
		sizes      []int
	}{
		{70, false, trainer.Loop{}, []int{32, 32, 6}},
		{21, false, trainer.Loop{Batch: 10, Epochs: 2}, []int{10, 10, 1, 10, 10, 1}},
		{21, true, trainer.Loop{Batch: 10, Epochs: 2}, []int{10, 11, 10, 11}},
		{22, true, trainer.Loop{Batch: 10, Steps: 4}, []int{10, 10, 2, 10}},
		{20, true, trainer.Loop{Batch: 100}, []int{20}},
	} {
		batches, h := batchesOf(t, c.rows, c.statistics, c.loop)
		if !slices.EqualFunc(batches, c.sizes, func(b []int, size int) bool { return len(b) == size }) || len(h.Steps) != len(batches) {
			t.Fatalf("%+v gave %v", c, batches)
		}
		epochs := slices.Collect(slices.Chunk(slices.Concat(batches...), c.rows))
		for i, epoch := range epochs[:max(c.loop.Epochs, 1)] {
			if slices.IsSorted(epoch) || i > 0 && slices.Equal(epoch, epochs[0]) || !slices.Equal(slices.Sorted(slices.Values(epoch)), counting(c.rows).Ints()) {
				t.Errorf("%+v: epoch %d is %v", c, i, epoch)
			}
		}
		expect(t, h.Epochs, slices.Repeat([]float64{float64(c.rows-1) / 2}, max(c.loop.Epochs, 1)), 1e-12)
	}
	first, _ := batchesOf(t, 20, false, trainer.Loop{})
	second, _ := batchesOf(t, 20, false, trainer.Loop{Seed: 1})
	if kept, _ := batchesOf(t, 20, false, trainer.Loop{InOrder: true}); !slices.IsSorted(kept[0]) || slices.Equal(first[0], second[0]) {
		t.Errorf("the orders are %v, %v and %v", first, second, kept)
	}
}

// noisy is a regression with dropout and a statistic.
func noisy(drop float64, s trainer.Settings) (*engine.Model, *trainer.Trainer) {
	g := expr.New(tensor.Float64)
	n := g.Axis("n")
	x, y := g.Input("x", n, 3), g.Input("y", n)
	g.Track(g.Param("mean", nil), func(old expr.Value) expr.Value { return old.Mul(0.9).Add(x.Mean()) })
	x = x.Mul(g.RandomUniform(n, 3).Greater(drop))
	m := must(g.Model(expr.Outputs{"loss": x.MatMul(g.Param("w", expr.Constant(0.5), 3)).Sub(y).Square().Mean()}))
	s.Schedule = trainer.Schedule{Steps: 10}
	return m, must(trainer.For(m, "loss", s))
}

func regression() engine.Tensors {
	return engine.Tensors{"x": normal(1, 1, 23, 3), "y": normal(2, 1, 23)}
}

func TestALoopResumesToTheBit(t *testing.T) {
	loop := trainer.Loop{Epochs: 3, Batch: 5, Seed: 7}
	whole, tr := noisy(0.3, trainer.Settings{})
	want := must(tr.Fit(t.Context(), regression(), loop))
	for _, stop := range []int{1, 5, 7, 15} {
		loop.Checkpoint, loop.Every = filepath.Join(t.TempDir(), "run"), 3
		ctx, cancel := context.WithCancel(t.Context())
		cut, crashed := loop, filepath.Join(t.TempDir(), "crashed")
		cut.After = func(s trainer.Status) error {
			if s.Step == stop {
				_ = os.Link(loop.Checkpoint, crashed) // what a crash now would leave, which may be nothing
				cancel()
			}
			return nil
		}
		_, tr = noisy(0.3, trainer.Settings{})
		if h, err := tr.Fit(ctx, regression(), cut); len(h.Steps) != stop || errors.Is(err, context.Canceled) != (stop < 15) {
			t.Fatalf("cancelled at step %d, it took %d and returned %v", stop, len(h.Steps), err)
		}
		for path, left := range map[string]int{loop.Checkpoint: 15 - stop, crashed: 15 - (stop-1)/3*3} {
			again, shown := loop, new(strings.Builder)
			again.Checkpoint, again.Progress, again.After = path, shown, func(trainer.Status) error { left--; return nil }
			m, tr := noisy(0.3, trainer.Settings{})
			h := must(tr.Fit(t.Context(), regression(), again))
			expect(t, slices.Concat(weights(m), h.Steps, h.Epochs), slices.Concat(weights(whole), want.Steps, want.Epochs), 0)
			if left != 0 || stop < 15 && !strings.Contains(shown.String(), "epoch 3, loss") {
				t.Errorf("after step %d it took %d steps too few, and showed %q", stop, left, shown)
			}
		}
		cancel()
	}
}

func TestTwoLoopsAreOneLongerOne(t *testing.T) {
	whole, tr := noisy(0.3, trainer.Settings{})
	must(tr.Fit(t.Context(), regression(), trainer.Loop{Batch: 5, Epochs: 2}))
	parts, tr := noisy(0.3, trainer.Settings{})
	must(tr.Fit(t.Context(), regression(), trainer.Loop{Batch: 5}))
	must(tr.Fit(t.Context(), regression(), trainer.Loop{Batch: 5, Epochs: 9, After: func(s trainer.Status) error {
		if s.EndsEpoch {
			return trainer.ErrStop
		}
		return nil
	}}))
	expect(t, weights(parts), weights(whole), 0)
}

func TestACheckpointOfAnotherRunIsRefused(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), "run"), regression()
	other["y"].(*tensor.Dense).Float64s()[22]++
	_, tr := noisy(0.3, trainer.Settings{})
	must(tr.Fit(t.Context(), regression(), trainer.Loop{Batch: 5, Checkpoint: path}))
	check(t, tr.Load(path))
	saved := must(os.ReadFile(path))
	refuse := func(want string, drop float64, s trainer.Settings, data engine.Tensors, loop trainer.Loop) {
		t.Helper()
		m, tr := noisy(drop, s)
		before := weights(m)
		loop.Checkpoint = path
		_, err := tr.Fit(t.Context(), data, loop)
		if expectError(t, err, want); !floats.Equal(before, weights(m)) || !slices.Equal(saved, must(os.ReadFile(path))) {
			t.Errorf("the refusal %q changed the model or the file", want)
		}
	}
	none, loop := trainer.Settings{}, trainer.Loop{Batch: 5}
	refuse("other data", 0.3, none, other, loop)
	refuse("for the batch", 0.3, none, regression(), trainer.Loop{Batch: 4})
	refuse("for the order", 0.3, none, regression(), trainer.Loop{Batch: 5, Seed: 1})
	refuse("has only 2", 0.3, none, regression(), trainer.Loop{Batch: 5, Steps: 2})
	refuse("for the rate", 0.3, trainer.Settings{Rate: 0.1}, regression(), loop)
	refuse("WeightDecay", 0.3, trainer.Settings{Rule: trainer.Adam{WeightDecay: 0.1}}, regression(), loop)
	refuse("another model", 0.6, none, regression(), loop)
	check(t, tr.Save(path))
	saved = must(os.ReadFile(path))
	refuse("no checkpoint", 0.3, none, regression(), loop)
}

func TestEveryCheckpointVersionResumes(t *testing.T) {
	loop := trainer.Loop{Batch: 5, Epochs: 2}
	whole, tr := noisy(0.3, trainer.Settings{})
	must(tr.Fit(t.Context(), regression(), loop))
	left := 10 - 7
	loop.Checkpoint, loop.After = filepath.Join(t.TempDir(), "run"), func(trainer.Status) error { left--; return nil }
	check(t, os.WriteFile(loop.Checkpoint, must(os.ReadFile("testdata/loop-1.safetensors")), 0o600))
	m, tr := noisy(0.3, trainer.Settings{})
	must(tr.Fit(t.Context(), regression(), loop))
	expect(t, append(weights(m), float64(left)), append(weights(whole), 0), 1e-12)
}

func TestALoopStopsAtAStepThatIsSkippedOrCannotBeSaved(t *testing.T) {
	data := regression()
	data["y"].(*tensor.Dense).Float64s()[7] = math.NaN()
	_, tr := noisy(0, trainer.Settings{})
	if h, err := tr.Fit(t.Context(), data, trainer.Loop{Batch: 5, InOrder: true}); !errors.Is(err, trainer.ErrNotFinite) || len(h.Steps) != 2 || !math.IsNaN(h.Steps[1]) {
		t.Errorf("it gave %v and %v", h, err)
	}
	if h, err := tr.Fit(t.Context(), regression(), trainer.Loop{Batch: 5, Checkpoint: filepath.Join(t.TempDir(), "no", "folder")}); err == nil || len(h.Steps) != 1 {
		t.Errorf("it gave %v and %v", h, err)
	}
	_, err := tr.Fit(t.Context(), engine.Tensors{"x": data["x"], "y": normal(1, 1, 22)}, trainer.Loop{})
	expectError(t, err, "input y has shape (rows), here (23), but was given (22)")
}
