package train

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/scaling"
)

// Score measures the errors in one label of one target.
type Score struct {
	Label  Label
	Target int
	// RMSE is the root of the mean squared error of an element. R2 is 1 less the ratio of
	// that mean to the labels' variance, and is NaN if they do not vary.
	RMSE, R2 float64
}

// ClassScore measures a classifier on the rows that have a class.
type ClassScore struct {
	// Accuracy is the share of them whose class is the most probable one.
	Accuracy float64
	// CrossEntropy is the mean of minus the natural logarithm of the probability of a
	// row's class. It is infinite if the model does not know one of the classes.
	CrossEntropy float64
}

// tally accumulates each element's labels and squared errors.
type tally struct {
	*dataset
	labels  [fieldCount][]scaling.Moments
	squares [fieldCount][]float64
}

func newTally(s *dataset, terms []field) *tally {
	t := &tally{dataset: s}
	for _, f := range terms {
		if s.has(f) && s.classes == nil {
			t.labels[f], t.squares[f] = make([]scaling.Moments, s.width(f)), make([]float64, s.width(f))
		}
	}
	return t
}

func (t *tally) add(f field, rows []int, result *engine.Array) error {
	if t.labels[f] == nil {
		return nil
	}
	predicted, err := result.Values()
	if err != nil {
		return err
	}
	var row []float64
	for i, index := range rows {
		row = t.row(f, index, row)
		for j, label := range row {
			if e := predicted[i*len(row)+j] - label; known(label) {
				t.labels[f][j].Add(label)
				t.squares[f][j] += e * e
			}
		}
	}
	return nil
}

func (t *tally) scores() (scores []Score) {
	for _, f := range labelFields {
		for target := 0; target < t.targets && t.labels[f] != nil; target++ {
			var count, squares, variation float64
			for j := target * t.perTarget(f); j < (target+1)*t.perTarget(f); j++ {
				m := t.labels[f][j]
				count, squares, variation = count+m.Count(), squares+t.squares[f][j], variation+m.Count()*m.MeanSquare(m.Mean())
			}
			if variation == 0 {
				variation = math.NaN()
			}
			if count > 0 {
				scores = append(scores, Score{Label(f.String()), target, math.Sqrt(squares / count), 1 - squares/variation})
			}
		}
	}
	return scores
}

// classTally accumulates a classifier's choices and its score.
type classTally struct {
	*dataset
	names  []string // the model's classes
	places []int    // of the data's classes among them
	chosen []string

	count, right, surprise float64
}

func (t *classTally) add(rows []int, result *engine.Array) error {
	logits, err := result.Values()
	if err != nil {
		return err
	}
	for i, index := range rows {
		own := logits[i*len(t.names):][:len(t.names)]
		best := floats.MaxIdx(own)
		if t.chosen = append(t.chosen, t.names[best]); t.classes == nil || !known(t.valueAt(index)) {
			continue
		}
		t.count++
		place := t.places[int(t.valueAt(index))]
		if place == best {
			t.right++
		}
		if place < 0 {
			t.surprise = math.Inf(1)
		} else {
			t.surprise += floats.LogSumExp(own) - own[place]
		}
	}
	return nil
}

func (t *classTally) score() *ClassScore {
	if t.count == 0 {
		return nil
	}
	return &ClassScore{t.right / t.count, t.surprise / t.count}
}
