package trainer

import (
	"errors"
	"fmt"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// ErrNotFinite reports steps that were skipped: they left the parameters and the optimiser's
// state as they were, so training may go on with the next batch. On the CPU the step
// itself returns it. A step does not wait for a GPU, so there the next [Trainer.Loss] or
// [Trainer.Wait] does.
var ErrNotFinite = errors.New("the loss or its gradient is NaN or overflows")

// Wait waits for the steps that have been started. It returns [ErrNotFinite] if any was
// skipped and has not been reported yet.
func (t *Trainer) Wait() error {
	if err := t.check(); err != nil {
		return err
	}
	return t.reportSkipped()
}

func (t *Trainer) reportSkipped() error {
	count, err := t.read(t.skipped)
	if err != nil || count == 0 {
		return err
	}
	if err := t.skipped.Write(0, []float64{0}); err != nil {
		return err
	}
	return fmt.Errorf("%w, so %.0f of the steps up to step %d changed nothing; check the data, or lower the rate", ErrNotFinite, count, t.steps)
}

// read returns the one element of an array, and allocates nothing.
func (t *Trainer) read(array *backend.Array) (float64, error) {
	data := raw.Bytes(t.scalar)[:array.DType().Size()]
	if err := array.ReadBytes(0, data); err != nil || array.DType() == ir.Float64 {
		return t.scalar[0], err
	}
	return float64(raw.Floats[float32](data)[0]), nil
}
