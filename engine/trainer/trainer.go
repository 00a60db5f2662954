package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Trainer is a loss with its parameters and their optimiser's state.
type Trainer struct {
	loss     *ir.Func
	step     step
	params   []Param
	settings Settings
	names    []string // of the reported outputs, for a model
	reader   *dataset.Reader
	device   backend.Device
	team     backend.Team
	splits   []backend.Split // of the state
	variants *ir.Variants[*variant]
	current  *variant   // the only one that has work buffers
	shapes   []ir.Shape // of the batch that chose it
	bytes    int64
	open     bool

	state   []*backend.Array
	rate    *backend.Array
	skipped *backend.Array // counts the skipped steps that have not been reported
	scalar  []float64      // where one element is read to; cgo would refuse memory inside this struct
	outputs []buffer
	fed     []buffer // the batch that Feed uploads
	arrays  []*engine.Array
	steps   int
	stepped bool // the outputs hold a step's results
}

// New compiles a training step for a loss whose first inputs are the parameters. It
// refuses at once a size that cannot fit in the back end's memory.
func New(loss *engine.Function, params []Param, s Settings) (*Trainer, error) {
	if len(loss.Outputs()) == 0 {
		return nil, errors.New("the loss is nil or empty; make one with engine.Import")
	}
	if len(s.Params)+len(s.Report) > 0 {
		return nil, errors.New("the settings Params and Report go by name, which takes a model and For")
	}
	f, err := (*ir.Func)(loss).InMode(true)
	if err != nil {
		return nil, err
	}
	t, err := compile(f, params, s, nil)
	if err != nil {
		return nil, err
	}
	if err = t.allocate(); err == nil {
		err = t.start(s.Random)
	}
	return t.unless(err)
}

// unless returns the trainer, once any other ranks have the same, or closes it after an error.
func (t *Trainer) unless(err error) (*Trainer, error) {
	if err == nil {
		err = t.sameWeights()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// compile returns a trainer that has no arrays yet. The model may be nil.
func compile(loss *ir.Func, params []Param, s Settings, m *engine.Model) (t *Trainer, err error) {
	if s.Rule == nil {
		s.Rule = Adam{}
	}
	if err := cmp.Or(s.check(), checkLoss(loss, params)); err != nil {
		return nil, err
	}
	t = &Trainer{
		loss: loss, params: slices.Clone(params), settings: s, reader: dataset.NewReader(loss, len(params), m),
		device: cpu.OrDefault((*backend.Handle)(s.Backend)), team: (*backend.Handle)(s.Backend).Team(), scalar: make([]float64, 1),
	}
	splits, err := t.paramSplits(m)
	if err != nil {
		return nil, err
	}
	rows := max(s.Rows, 1)
	size := func(nodes []*ir.Node, splits ...backend.Split) (bytes float64) {
		splits = append(slices.Clip(splits), make([]backend.Split, len(nodes))...)
		for i, n := range nodes {
			bytes += float64(splits[i].Held(n.Shape).At(rows)) * float64(loss.DType().Size())
		}
		return bytes
	}
	// Building may make a constant for each row of a parameter, so an absurd size must not get that far.
	const absurd = 1 << 36
	weights := size(loss.Inputs()[:len(params)], splits...)
	if weights > absurd {
		if err := t.device.Reserve(hostmem.Bytes(3 * weights)); err != nil {
			return nil, err
		}
	}
	if t.step, err = newStep(loss, t.params, s); err == nil {
		err = t.divide(splits)
	}
	if err != nil {
		return nil, err
	}
	t.bytes = hostmem.Bytes(size(t.step.Inputs()[:t.step.state], t.splits...))
	if t.variants = ir.NewVariants(t.step.Func, t.newVariant); t.byRows() {
		t.variants.Fix()
	} else if !t.variants.Many() {
		if t.current, err = t.variants.For(nil); err != nil {
			return nil, err
		}
		t.bytes = t.current.compiled.WorkBytes(rows) + hostmem.Bytes(size(t.step.Inputs(), t.splits...)+size(t.step.reported()))
	}
	if m == nil || !backend.ShareMemory(t.device, cpu.OrDefault((*backend.Handle)(m.Backend()))) {
		weights = 0 // they are not there yet
	}
	return t, t.device.Reserve(t.bytes - hostmem.Bytes(weights))
}

// allocate makes the arrays that the state lacks.
func (t *Trainer) allocate() (err error) {
	t.open = true
	for _, in := range t.step.Inputs()[len(t.state):t.step.state] {
		array, err := t.splits[len(t.state)].NewArray(t.device, t.step.DType(), in.Shape.At(1)...)
		if err != nil {
			return err
		}
		t.state = append(t.state, array)
	}
	if t.rate, err = backend.NewArray(t.device, t.step.DType()); err != nil {
		return err
	}
	if t.skipped, err = backend.NewArray(t.device, t.step.DType()); err != nil {
		return err
	}
	t.outputs, t.fed = make([]buffer, len(t.step.reported())), make([]buffer, len(t.step.batch()))
	if t.current != nil {
		t.use(t.current)
	}
	return t.SetRate(cmp.Or(t.settings.Rate, defaultRate))
}

func (t *Trainer) check() error {
	if t == nil || !t.open {
		return errors.New("the trainer is nil, empty or closed; make one with For or New")
	}
	return nil
}

// Loss waits for the last step, and returns its loss, from before its update. It also
// reports skipped steps, as [Trainer.Wait] does.
func (t *Trainer) Loss() (float64, error) {
	if err := t.check(); err != nil {
		return 0, err
	}
	if !t.stepped || len(t.outputs) == 0 {
		return 0, errors.New("there is no loss before a step has succeeded, or with NoOutputs")
	}
	loss, err := t.read(t.outputs[0].used)
	if err != nil {
		return 0, err
	}
	return loss, t.reportSkipped()
}

// Outputs returns all the outputs of the loss in the last step, or nil if there was
// none. They hold until the next step.
func (t *Trainer) Outputs() (outputs []*engine.Array) {
	for i := 0; t.check() == nil && t.stepped && i < len(t.outputs); i++ {
		outputs = append(outputs, (*engine.Array)(t.outputs[i].used))
	}
	return outputs
}

// SetRate changes the learning rate, which the schedule goes on scaling.
func (t *Trainer) SetRate(rate float64) error {
	if err := t.check(); err != nil {
		return err
	}
	if !nonNegative(rate) {
		return fmt.Errorf("the rate must be finite and not negative, not %v", rate)
	}
	return t.rate.Write(0, []float64{rate})
}

// Steps returns the number of steps, those that were skipped included.
func (t *Trainer) Steps() int {
	if t == nil {
		return 0
	}
	return t.steps
}

// Bytes returns the memory that a step of Settings.Rows rows needs, its batch included. If the
// loss has other varying axes, or ranks share the rows, it counts only the parameters and the optimiser's state.
func (t *Trainer) Bytes() int64 {
	if t == nil {
		return 0
	}
	return t.bytes
}

// String lists what one step runs, after fusion.
func (t *Trainer) String() string {
	if err := t.check(); err != nil {
		return err.Error()
	}
	if t.current == nil {
		return t.step.String()
	}
	return t.current.compiled.String()
}

// Close releases the trainer's memory, that of its outputs included. The parameters go too, unless they are a model's.
func (t *Trainer) Close() {
	if t.check() != nil {
		return
	}
	if t.open = false; t.current != nil {
		t.current.call.Free()
	}
	for _, array := range append(t.state, t.rate, t.skipped) {
		array.Free()
	}
	for _, b := range slices.Concat(t.outputs, t.fed) {
		b.whole.Free()
	}
}
