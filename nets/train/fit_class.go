package train

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// FitClass is [Fit] for any class with a scalar or a vector for its output, such as one from
// [nets.ClassOf]. It returns the best member of the class, and a result that has no Model.
//
// The parameters start as the class says, and the decay applies to those with two or more axes.
// The class sees the data in its own units, so standardise that yourself if the class needs it.
func FitClass(ctx context.Context, class *nets.Class, data *Data, settings Settings) (nets.Model, Result, error) {
	start, err := class.Start()
	if err != nil {
		return nets.Model{}, Result{}, &InputError{err}
	}
	if shape := class.Function().Outputs()[0]; len(shape) > 1 {
		return nets.Model{}, Result{}, &InputError{fmt.Errorf("the class's output must be a scalar or a vector, not of shape %v", shape)}
	}
	t, err := newTask(outline(class), &start, data, settings)
	if err != nil {
		return nets.Model{}, Result{}, &InputError{err}
	}
	r, err := t.fit(ctx, data)
	if r.Model.Values == nil {
		return nets.Model{}, r, err
	}
	best := nets.Model{Class: class, Values: r.Model.Values}
	r.Model = nets.Fitted{}
	return best, r, err
}

// outline returns the net whose sizes choose the defaults for a class. With bounds and
// no biases, it lets no change of units be folded into its weights.
func outline(class *nets.Class) nets.Net {
	f, widest := class.Function(), 1
	for _, shape := range f.Inputs()[1:] {
		widest = slices.Max(append([]int{widest}, shape...))
	}
	return nets.Net{Dim: class.Dim(), Hidden: []int{widest}, Outputs: elements(f.Outputs()[0]), Radius: 1, OutputRadius: 1}
}

// givenClass returns the user's own class, or nil for a net.
func (t *task) givenClass() *nets.Class {
	if t.start == nil {
		return nil
	}
	return t.start.Class
}

func (t *task) startClass(random *rand.Rand) error {
	for i, p := range t.class.Params() {
		value := func(j int) float64 { return t.start.Values[i][j] }
		if p.Spread > 0 {
			value = func(int) float64 { return p.Spread * random.NormFloat64() }
		}
		if err := t.params[i].Fill(value); err != nil {
			return err
		}
	}
	return t.trainer.Reset()
}

// classChecksum tells a checkpoint of this class and start from those of others.
func (t *task) classChecksum() string {
	sum := crc32.ChecksumIEEE([]byte(t.class.Function().String()))
	for _, values := range t.start.Values {
		sum = crc32.Update(sum, crc32.IEEETable, raw.Bytes(values))
	}
	return fmt.Sprintf("%08x", sum)
}
