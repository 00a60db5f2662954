package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/nets"
)

// Fit trains a net by Adam (Kingma and Ba, 2015) on minibatches: a classifier, by its
// cross-entropy, if the data has Classes. Fitting derivatives beside values is Sobolev
// training (Czarnecki et al., 2017).
//
// The data supplies the net's Dim and Outputs where they are 0. Inputs and labels are
// standardised, as far as the net's bounds and biases allow, and the result has that
// folded into its weights.
//
// If the context ends or the loss diverges, Fit returns an error together with the
// best model so far. Otherwise a result that comes with an error has no Stopped.
func Fit(ctx context.Context, net nets.Net, data *Data, settings Settings) (Result, error) {
	t, err := newTask(net, nil, data, settings)
	if err != nil {
		return Result{}, &InputError{err}
	}
	return t.fit(ctx, data)
}

func (t *task) fit(ctx context.Context, data *Data) (Result, error) {
	defer t.close()
	if err := t.agree(); err != nil {
		return Result{}, &InputError{err}
	}
	if err := t.open(); err != nil {
		return Result{}, err
	}
	saved, err := t.openCheckpoint()
	if err != nil {
		return Result{}, &InputError{err}
	}
	defer saved.close()
	r := Result{Resumed: max(len(t.history)-1, 0), TrainingRows: len(t.training), ValidationRows: len(t.validation), on: t.Backend}
	stopped, failure := t.run(ctx, saved)
	if stopped == "" {
		return Result{}, failure
	}
	r.History, r.Best = t.history, t.Best
	if stopped == Diverged {
		t.schedule = schedule{t.history[:t.Best+1], position{Best: t.Best, Advanced: t.Best}}
		if err := t.rewind(); err != nil {
			return Result{}, errors.Join(failure, err)
		}
	}
	failure = errors.Join(failure, saved.write(stopped))
	t.close()
	// Each stage gives its pages back before the next takes its own, so that none outgrows the training.
	// Pages that were only collected would still count, whenever a larger array does not fit among them.
	debug.FreeOSMemory()
	if r.Model, r.parts, err = t.model(data); err == nil && stopped != Interrupted && len(t.validation) > 0 {
		debug.FreeOSMemory()
		var held *Predictions
		if held, err = evaluate(context.WithoutCancel(ctx), t.Backend, r.Model, r.parts, t.givenClass(), t.set, t.validation, t.labels, nil); err == nil {
			r.Scores, r.Classification = held.Scores, held.Classification
		}
	}
	debug.FreeOSMemory()
	if err != nil {
		return Result{}, errors.Join(failure, err)
	}
	r.Stopped = stopped
	return r, failure
}

const (
	// divergence is the growth of the training loss that ends a run. Adam recovers from
	// spikes of a hundredfold, so it lies well above those.
	divergence = 1e4
	// reportInterval is about as often as a progress bar is drawn.
	reportInterval = 100 * time.Millisecond
)

// run returns no status if the device or the disk has failed.
func (t *task) run(ctx context.Context, saved *checkpoint) (Status, error) {
	if t.history == nil {
		if err := t.judge(); err != nil {
			return "", err
		}
	}
	for {
		last, epoch := t.history[len(t.history)-1], len(t.history)-1
		switch lost := !(last.Training <= divergence*max(t.history[0].Training, 1)) || !nonNegative(last.Validation); {
		case lost && epoch == 0:
			return "", &InputError{fmt.Errorf("the data overflows %v before any training; rescale it, or look for outliers", t.dtype)}
		case lost:
			return Diverged, fmt.Errorf("the training diverged in epoch %d, where the loss is %.3g; the weights of epoch %d are kept, and a learning rate below %.3g may help",
				epoch, max(last.Training, last.Validation), t.Best, t.Rate)
		case t.stalled() && (t.start != nil || !t.deservesSecondAttempt()):
			return Converged, nil
		case epoch >= t.Epochs:
			return EpochLimit, nil
		case t.stalled():
			t.position = position{Best: t.Best, Advanced: epoch + 1, Second: epoch + 1}
			if err := t.draw(); err != nil {
				return "", err
			}
		}
		err := t.epoch(ctx, saved)
		if err == nil {
			err = t.trainer.Wait()
		}
		if errors.Is(err, trainer.ErrNotFinite) {
			t.record(Epoch{Training: math.NaN(), Validation: math.NaN()})
			err = nil
		} else if err == nil {
			err = t.judge()
		}
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			return Interrupted, err
		} else if err != nil {
			return "", err
		}
		t.report()
	}
}

func (t *task) report() {
	if t.Observer != nil {
		t.Observer(Progress{float64(len(t.history)-1) + float64(t.Row)/float64(len(t.training)), t.Epochs, t.history[len(t.history)-1]})
	}
}

// epoch takes the steps that are left of the epoch under way.
func (t *task) epoch(ctx context.Context, saved *checkpoint) error {
	if t.Row == 0 {
		if err := saved.writeIfDue(); err != nil {
			return err
		}
	}
	if err := errors.Join(t.trainer.SetRate(t.currentRate()), t.decay[0].Fill(func(int) float64 { return t.currentDecay() })); err != nil {
		return err
	}
	t.order = append(t.order[:0], t.training...)
	order := t.order
	t.random(shuffleStream+len(t.history)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	var args arrays
	reported := time.Now()
	return t.feed.each(order[t.Row:], func(rows []int, batch arrays) error {
		if err := t.ranks.Cancelled(ctx); err != nil {
			return err
		}
		if time.Since(reported) > reportInterval {
			reported = time.Now()
			t.report()
		}
		args, t.Row = append(append(args[:0], batch...), t.decay...), t.Row+len(rows)
		return t.trainer.Step(args...)
	})
}

// judge ends an epoch: it measures the losses, and keeps the parameters if they are the best.
func (t *task) judge() (err error) {
	var e Epoch
	if e.Training, err = t.meanLoss(t.sample); err != nil {
		return err
	}
	if e.Validation = e.Training; len(t.validation) > 0 {
		if e.Validation, err = t.meanLoss(t.validation); err != nil {
			return err
		}
	}
	if t.record(e) {
		return t.best.copyFrom(t.params)
	}
	return nil
}
