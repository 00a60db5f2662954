package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// task holds all that a training needs.
type task struct {
	Settings
	net    nets.Net
	class  *nets.Class
	start  *nets.Model // if the class is the user's, of which net is only an outline
	dtype  raw.DType
	set    *dataset
	labels []field
	units  *units
	// training and validation are rows in order, and sample is a part of training.
	training, validation, sample []int
	order                        []int // of the training rows in the epoch under way

	trainer      *trainer.Trainer
	params       arrays          // the trainer's own
	meter        *engine.Program // gives the total loss of a batch
	decay, total arrays          // a scalar each
	feed         feed
	best         arrays // the parameters of the best epoch, in main memory
	ranks        *comm.Group
	schedule
}

// The streams of random numbers. Epoch i is shuffled by stream shuffleStream + i.
const (
	splitStream = iota
	weightStream
	shuffleStream
)

// sampleRows is the most training rows that an epoch's training loss is measured on: enough
// to compare it with the held-out loss, and cheap beside an epoch.
const sampleRows = 1024

func (t *task) random(stream int) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprintf("%x %x", t.Seed, stream))
	return rand.New(rand.NewChaCha8(seed))
}

// newTask checks the job and divides the rows. It does not touch the back end.
func newTask(net nets.Net, start *nets.Model, data *Data, settings Settings) (t *task, err error) {
	if err := settings.check(); err != nil {
		return nil, err
	}
	t = &task{Settings: settings, net: net, start: start, ranks: (*comm.Group)(ranks.Of(settings.Backend))}
	if start != nil && t.MaximalUpdate {
		return nil, errors.New("MaximalUpdate is for a net; for a model of your own, see trainer.MaximalUpdate")
	}
	if t.set, err = data.dataset(); err != nil {
		return nil, err
	}
	const rowBytes = 32 // for the lists of rows, their order in an epoch, and stratifying them
	if err := hostmem.Reserve(int64(t.set.rows) * rowBytes); err != nil {
		return nil, err
	}
	rows := t.labelledRows()
	if len(rows) == 0 {
		return nil, errors.New("no row has a label: they are all missing, or have the weight 0")
	}
	if err := t.completeNet(rows); err != nil {
		return nil, err
	}
	if t.class = t.givenClass(); t.class == nil {
		if t.class, err = t.net.Class(); err != nil {
			return nil, err
		}
	}
	t.dtype = dtypeOf(t.class.Function())
	t.random(splitStream).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	held := t.heldOut(len(rows))
	if t.set.classes != nil {
		t.set.stratify(rows)
		held = min(held, max(len(rows)-len(t.set.classes), 0))
	}
	t.validation, t.training = rows[:held], rows[held:]
	t.sample = slices.Clone(t.training[:min(len(t.training), sampleRows)])
	slices.Sort(t.validation)
	slices.Sort(t.training)
	t.Settings = t.withDefaults(t.net, len(t.training))
	t.units = newUnits(t.set, t.net, t.labels, t.training)
	for target := range t.set.targets {
		if !slices.ContainsFunc(t.labels, func(f field) bool { return t.units.count[f][target] > 0 }) {
			return nil, fmt.Errorf("target %s has no label among the training rows", orNumbered(data.TargetNames, "", t.set.targets)[target])
		}
	}
	return t, nil
}

// completeNet takes the sizes that the net lacks from the data, and checks that it suits the labelled rows.
func (t *task) completeNet(rows []int) error {
	s, net := t.set, &t.net
	if net.Dim == 0 {
		net.Dim = s.dim
	}
	if outputs := max(s.targets, len(s.classes)); net.Outputs == 0 && outputs > 1 {
		net.Outputs = outputs
	}
	switch {
	case net.OutputActivation != "" && net.OutputActivation != nets.NoActivation:
		return errors.New("a net with an output activation cannot be trained here; a classifier's softmax is part of its loss")
	case len(net.Unbiased)+len(net.Tied) > 0:
		return errors.New("a net that ties layers, or has biases in only some, cannot be trained here, since the data's units are folded into its layers; use the package trainer")
	case s.classes == nil:
	case slices.Max(s.classSizes(rows)) == float64(len(rows)):
		return fmt.Errorf("every label is %q, and a classifier needs two or more classes", s.classes[int(s.valueAt(rows[0]))])
	case net.Concave || t.Clips[Value] > 0:
		return errors.New("a classifier cannot be concave, and its errors cannot be clipped")
	}
	return s.fits(*net)
}

func (s *dataset) fits(net nets.Net) error {
	switch outputs := max(net.Outputs, 1); {
	case net.Dim != s.dim:
		return fmt.Errorf("the net takes %d inputs, but the data has %d", net.Dim, s.dim)
	case s.classes != nil && max(outputs, 2) != len(s.classes):
		return fmt.Errorf("the net gives %d outputs, but the data has %d classes", outputs, len(s.classes))
	case s.classes == nil && s.targets == 1 && outputs > 1:
		return fmt.Errorf("the net gives %d outputs, but the data has 1 target; if they are the logits of classes, ask to classify", outputs)
	case s.classes == nil && s.targets > 0 && outputs != s.targets:
		return fmt.Errorf("the net gives %d outputs, but the data has %d targets", outputs, s.targets)
	}
	return nil
}

// labelledRows returns the rows that can be learned from, and notes which labels they have.
func (t *task) labelledRows() []int {
	t.labels = slices.DeleteFunc(slices.Clone(labelFields), func(f field) bool {
		return t.weight(f) == 0 || !slices.Contains(t.set.labelled(f), true)
	})
	return marked(t.set.labelled(t.labels...))
}
