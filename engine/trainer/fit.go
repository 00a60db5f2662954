package trainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/compiler/ir"
)

const defaultBatch = 32

// Loop says how [Trainer.Fit] goes through the data. The zero value is one epoch of shuffled batches of 32.
type Loop struct {
	// Epochs is the number of passes over the data, and Steps that of batches. Set at most one.
	Epochs, Steps int
	// Batch is the rows of a step. An epoch's last batch has those that are left. If that is a single row and the
	// model keeps statistics, it joins the batch before, since a BatchNorm would find no variance in it.
	Batch int
	// Seed chooses each epoch's order. InOrder keeps that of the data.
	Seed    uint64
	InOrder bool
	// Progress, unless it is nil, shows a progress bar.
	Progress io.Writer
	// Checkpoint, unless it is empty, is a file that Fit resumes from if it exists. Fit replaces it when
	// it returns, and every so many steps, or once a minute if Every is 0.
	Checkpoint string
	Every      int
	// After, unless it is nil, is called after each step. It may run the model or set the rate.
	// An error ends the loop, and Fit returns it unless it is [ErrStop].
	After func(Status) error
}

// ErrStop is what Loop.After returns to end the loop early, with no error.
var ErrStop = errors.New("the loop was stopped")

// Status describes the step that has just been taken.
type Status struct {
	// Step and Epoch count from 1.
	Step, Epoch int
	Loss        float64
	EndsEpoch   bool
}

// History holds the losses of a loop, from its start if it was resumed.
type History struct {
	// Steps has the loss of each batch, from before its update, or NaN if the step was skipped.
	Steps []float64
	// Epochs has their mean in each finished epoch, weighted by the rows.
	Epochs []float64
}

// Fit trains on data that is given by input name. It cuts each input along its rows, and gives whole
// those that have none. It copies one batch at a time.
//
// If the context ends, or a step is skipped (see [ErrNotFinite]), it saves any checkpoint and returns
// the history so far with the error. With a checkpoint, the same call then goes on as if it had never
// stopped, to the bit on the same back end. It may ask for more epochs or steps; other data or settings are refused.
func (t *Trainer) Fit(ctx context.Context, data engine.Tensors, loop Loop) (History, error) {
	r, err := t.newRun(data, loop)
	if err != nil {
		return History{}, err
	}
	if err := r.start(); err != nil {
		return History{}, err
	}
	if t.team.Group.Rank() > 0 {
		loop.Progress = nil
	}
	bar := newBar(loop.Progress, len(r.losses), r.total)
	for len(r.losses) < r.total && err == nil {
		if err = t.team.Group.Cancelled(ctx); err == nil {
			err = r.advance(bar)
		}
	}
	bar.close()
	if errors.Is(err, ErrStop) {
		err = nil
	}
	if failure := r.save(); failure != nil {
		err = errors.Join(err, failure)
	}
	return r.history(), err
}

// run is one call of Fit.
type run struct {
	Loop
	t              *Trainer
	set            *dataset.Set
	batches, total int // of an epoch; of the loop
	losses         []float64
	order          []int              // the rows of this epoch
	shapes         map[int][]ir.Shape // of a batch, by its rows
	data           string             // the digest of the set
	prober         *engine.Program
	savedSteps     int
	savedAt        time.Time
}

func (t *Trainer) newRun(data engine.Tensors, loop Loop) (r *run, err error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	switch {
	case min(loop.Epochs, loop.Steps, loop.Batch, loop.Every) < 0:
		return nil, fmt.Errorf("a loop's Epochs, Steps, Batch and Every must not be negative, as in %d, %d, %d and %d", loop.Epochs, loop.Steps, loop.Batch, loop.Every)
	case loop.Epochs > 0 && loop.Steps > 0:
		return nil, errors.New("a loop takes Epochs or Steps, not both")
	case loop.Every > 0 && loop.Checkpoint == "":
		return nil, errors.New("a loop that saves Every so many steps needs a Checkpoint")
	case t.settings.NoOutputs:
		return nil, errors.New("a loop records the loss, which Settings.NoOutputs leaves out")
	}
	if err := t.reader.Cuttable(); err != nil {
		return nil, err
	}
	r = &run{Loop: loop, t: t, shapes: map[int][]ir.Shape{}}
	if r.set, err = t.reader.Open(data); err != nil {
		return nil, err
	}
	r.Batch = min(cmp.Or(r.Batch, defaultBatch), r.set.Rows)
	r.batches = (r.set.Rows-1)/r.Batch + 1
	if r.set.Rows%r.Batch == 1 && slices.ContainsFunc(t.params, func(p Param) bool { return p.Output > 0 }) {
		r.batches--
	}
	r.total = cmp.Or(r.Steps, min(max(r.Epochs, 1), math.MaxInt/r.batches)*r.batches)
	return r, nil
}

// span returns where one of an epoch's batches lies in its order.
func (r *run) span(batch int) (from, to int) {
	if batch == r.batches-1 {
		return batch * r.Batch, r.set.Rows
	}
	return batch * r.Batch, (batch + 1) * r.Batch
}

// rows returns those of the next step. An epoch's order follows from the seed and from the trainer's
// count of steps at its start, so a second loop does not repeat the first.
func (r *run) rows() []int {
	batch := len(r.losses) % r.batches
	if batch == 0 || r.order == nil {
		if r.InOrder {
			r.order = ir.Axes(r.set.Rows)
		} else {
			r.order = rand.New(rand.NewPCG(r.Seed, uint64(r.t.steps-batch))).Perm(r.set.Rows)
		}
	}
	from, to := r.span(batch)
	return r.order[from:to]
}

// advance takes a step, and does what follows one.
func (r *run) advance(bar *bar) error {
	rows, before, loss := r.rows(), r.t.steps, math.NaN()
	if r.shapes[len(rows)] == nil {
		r.shapes[len(rows)] = r.set.Shapes(len(rows))
	}
	err := r.t.upload(r.set, rows, r.shapes[len(rows)], true)
	if err == nil {
		err = r.t.Step(r.t.arrays...)
	}
	if err == nil {
		loss, err = r.t.Loss()
	}
	if err != nil {
		if r.t.steps > before {
			r.losses = append(r.losses, math.NaN())
		}
		return err
	}
	r.losses = append(r.losses, loss)
	done := len(r.losses)
	status := Status{Step: done, Epoch: (done-1)/r.batches + 1, Loss: loss, EndsEpoch: done%r.batches == 0}
	if bar.show(status); r.After != nil {
		if err := r.After(status); err != nil {
			return err
		}
	}
	if due, err := r.t.team.Group.Any(r.due()); !due {
		return err
	}
	return r.save()
}

func (r *run) history() History {
	h := History{Steps: r.losses}
	for epoch := range slices.Chunk(r.losses[:len(r.losses)/r.batches*r.batches], r.batches) {
		sum, rows := 0.0, 0.0
		for batch, loss := range epoch {
			if from, to := r.span(batch); !math.IsNaN(loss) {
				sum, rows = sum+loss*float64(to-from), rows+float64(to-from)
			}
		}
		h.Epochs = append(h.Epochs, sum/rows)
	}
	return h
}
