package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/nets"
)

// Settings configures training. The zero value works.
type Settings struct {
	// Epochs is the most passes over the data. 0 means 200, or as many as make 50,000 steps.
	Epochs int
	// Batch is the number of rows in a step. 0 chooses from 32 to 256 by the data's size.
	Batch int
	// Rate is Adam's first learning rate, which is halved whenever progress stalls.
	// 0 chooses by the net's widths.
	Rate float64
	// MaximalUpdate chooses the parametrisation of Yang and Hu (2021), under which the rate that
	// suits a width of 128 suits any.
	MaximalUpdate bool
	// Weights holds each label's weight in the loss, and 1 is meant where it has none.
	// The errors are relative to the label's own size, so equal weights are balanced.
	Weights map[Label]float64
	// Clips caps the size of a label's error, in its own units. Nothing else is clipped.
	Clips map[Label]float64
	// Validation is the share of the rows that is held out to judge the epochs. nil
	// means 0.15, or none of fewer than 10 rows. With none, the training rows judge.
	Validation *float64
	// Patience is the number of epochs without progress that ends the training. nil
	// chooses by the data's size, and 0 keeps the rate constant and never stops early.
	Patience *int
	// Decay multiplies the sum of the squared weights, a penalty in the loss. nil makes
	// it follow the held-out error over the number of labels, as a Gaussian prior would.
	Decay *float64
	// Checkpoint, if set, is a file that keeps the state of the training. Fit resumes
	// from it if it has the same data and settings, Epochs aside.
	Checkpoint string
	Seed       uint64
	// Backend may be one that ranks share. They then all call Fit, with the same data and settings.
	Backend *engine.Backend
	// Observer, if set, is told of the progress several times a second and after each epoch.
	Observer func(Progress)
}

// Progress is the state of a training that is under way.
type Progress struct {
	// Done counts the epochs so far, part of one included, out of at most Epochs.
	Done   float64
	Epochs int
	// Last holds the latest losses.
	Last Epoch
}

// Epoch holds the losses after an epoch. A loss is a mean of squared errors that are
// relative to the labels' sizes, or the cross-entropy over the entropy of the classes'
// shares, so that knowing nothing gives about 1.
type Epoch struct {
	// Training is measured on at most 1,024 of the training rows. Validation equals it
	// if no rows are held out.
	Training, Validation float64
}

// Status says why a training ended.
type Status string

// The statuses.
const (
	Converged   Status = "converged"
	EpochLimit  Status = "epochs"
	Interrupted Status = "interrupted"
	Diverged    Status = "diverged"
)

// Result is the outcome of a training.
type Result struct {
	// Model holds the weights of the best epoch, in the data's own units. It is in
	// float64 if it was trained so, or if float32 cannot resolve the data. If ranks split it by width, it has
	// no Values, which no one rank holds: use [Result.Save].
	Model nets.Fitted
	// History holds the losses before training and after each epoch, and Best is the index of Model's.
	History []Epoch
	Best    int
	// Resumed is the number of whole epochs that the checkpoint supplied.
	Resumed int
	Stopped Status
	// TrainingRows and ValidationRows leave out the rows that have no label.
	TrainingRows, ValidationRows int
	// Scores judges Model on the held-out rows, if there are any. A classifier has
	// Classification instead.
	Scores         []Score
	Classification *ClassScore

	parts arrays // the parameters, if they are split
	on    *engine.Backend
}

// InputError is a fault in the data, the net, the settings or the checkpoint. Nothing has been trained or written.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func nonNegative(x float64) bool { return x >= 0 && finite.All(x) }

func (s Settings) check() error {
	switch {
	case s.Epochs < 0 || s.Batch < 0 || s.Patience != nil && *s.Patience < 0:
		return errors.New("the epochs, the batch and the patience must not be negative")
	case !nonNegative(s.Rate) || s.Decay != nil && !nonNegative(*s.Decay):
		return errors.New("the learning rate and the decay must be finite and not negative")
	case s.Validation != nil && !(*s.Validation >= 0 && *s.Validation < 1):
		return fmt.Errorf("the validation share must be at least 0 and below 1, not %v", *s.Validation)
	}
	for _, numbers := range []map[Label]float64{s.Weights, s.Clips} {
		for label, x := range numbers {
			if !slices.Contains(fieldNames[value:laplacian], string(label)) {
				return fmt.Errorf("unknown label %q; choose from %v", label, fieldNames[value:laplacian])
			} else if !nonNegative(x) {
				return fmt.Errorf("the weight and the clip of %s must be finite and not negative, not %v", label, x)
			}
		}
	}
	return nil
}

func (s Settings) weight(f field) float64 {
	if weight, given := s.Weights[Label(f.String())]; given {
		return weight
	}
	return 1
}

// The defaults.
const (
	// heldOutShare of the rows judge the epochs. mostHeldOut measure a loss to 2%, and fewer
	// than leastRows cannot spare one. roundingSlack keeps 0.1 of 30 rows from being 4.
	heldOutShare, mostHeldOut, leastRows = 0.15, 5000, 10
	roundingSlack                        = 1e-9
	// A batch doubles from smallBatch until an epoch has at most epochSteps. Beyond largeBatch
	// the products run no faster, and there would only be fewer steps.
	smallBatch, largeBatch, epochSteps = 32, 256, 64
	// The limit and the patience are so many epochs or so many steps, whichever is more,
	// since a small table's epoch is too few steps to make progress in.
	limitEpochs, limitSteps       = 200, 50000
	patienceEpochs, patienceSteps = 20, 4000
	// baseRate suits standardised data up to a fan-in of baseFanIn.
	baseRate, baseFanIn = 0.01, 128
)

// heldOut returns the number of rows to validate on.
func (s Settings) heldOut(rows int) int {
	switch {
	case s.Validation != nil:
		return min(int(math.Ceil(*s.Validation*float64(rows)-roundingSlack)), rows-1)
	case rows < leastRows:
		return 0
	}
	return min(int(math.Ceil(heldOutShare*float64(rows))), mostHeldOut)
}

// withDefaults fills in what depends on the net and the number of training rows.
func (s Settings) withDefaults(net nets.Net, rows int) Settings {
	if s.Batch == 0 {
		for s.Batch = smallBatch; s.Batch < largeBatch && s.Batch*epochSteps < rows; {
			s.Batch *= 2
		}
	}
	s.Batch = min(s.Batch, rows)
	steps := (rows + s.Batch - 1) / s.Batch
	s.Epochs = cmp.Or(s.Epochs, max(limitEpochs, limitSteps/steps))
	if s.Patience == nil {
		s.Patience = new(max(patienceEpochs, patienceSteps/steps))
	}
	// Adam moves every weight by about the rate, so a unit's input moves with its fan-in.
	fanIns := []int{baseFanIn, net.Dim}
	if !s.MaximalUpdate {
		fanIns = append(fanIns, net.Hidden...)
	}
	s.Rate = cmp.Or(s.Rate, baseRate/math.Sqrt(float64(slices.Max(fanIns))/baseFanIn))
	return s
}
