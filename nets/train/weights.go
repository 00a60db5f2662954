package train

import (
	"errors"
	"slices"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// The first weights are normal with a variance of 1 over the fan-in (LeCun's rule), but for these.
const (
	// biasDeviation makes hidden biases differ, which gives an odd activation even parts to work with.
	biasDeviation = 0.5
	// lastShare shrinks the last layer, which then leaves little noise to unlearn.
	lastShare = 0.1
	// The first attempt's first layer is 1 + detail/dim times larger, since data in few
	// dimensions can resolve fine detail, which small weights are slow to find.
	detail = 6
)

func isWeight(p nets.Param) bool { return strings.HasSuffix(p.Node.Name(), ".weight") }

// hostBytes returns about the most main memory that the parameters take at once. While
// they are trained there are the best ones, and on the CPU the present ones and Adam's two
// moments. At the end there are the best ones, and the model in float64.
func (t *task) hostBytes() int64 {
	count, each := 0.0, t.dtype.Size()+raw.Float64.Size()
	for _, shape := range t.class.Function().Inputs()[1:] {
		size := 1.0
		for _, length := range shape {
			size *= float64(length)
		}
		count += size
	}
	if t.Backend.Name() == "cpu" {
		each = 4 * t.dtype.Size()
	}
	return hostmem.Bytes(count * float64(each))
}

// open compiles the step, and draws the first parameters. Whether or not it fails, close follows it.
func (t *task) open() error {
	if err := hostmem.Reserve(t.hostBytes()); err != nil {
		return err
	}
	total, penalised, err := t.losses()
	if err != nil {
		return err
	}
	var params []trainer.Param
	for _, p := range t.class.Params() {
		params = append(params, trainer.Param{Radius: p.Radius, NonPositive: p.NonPositive})
	}
	if t.trainer, err = trainer.New(penalised, params, trainer.Settings{Rate: t.Rate, NoOutputs: true, Rows: t.Batch, Backend: t.Backend}); err != nil {
		return err
	}
	t.params = t.trainer.Params()
	for _, p := range t.params {
		size := t.bytesOf(p)
		if err := hostmem.Reserve(int64(size)); err != nil {
			return err
		}
		t.best = append(t.best, raw.NewBytes(size))
	}
	if t.meter, err = engine.Compile(total, t.Backend); err != nil {
		return err
	}
	t.feed = feed{set: t.set, units: t.units, dtype: t.dtype, fields: append(directionsFor(t.labels), t.labels...), batch: t.Batch}
	if err := errors.Join(t.decay.add(t.Backend, t.dtype), t.total.add(t.Backend, t.dtype), t.feed.open(t.Backend)); err != nil {
		return err
	}
	return t.draw()
}

func (t *task) bytesOf(a *engine.Array) int { return max(a.Shape().TotalSize(), 1) * t.dtype.Size() }

func (t *task) close() {
	t.trainer.Close()
	t.meter.Close()
	t.decay.close()
	t.total.close()
	t.feed.close()
	t.trainer, t.meter = nil, nil
}

// draw starts from random parameters.
func (t *task) draw() error {
	random, params := t.random(weightStream), t.class.Params()
	if t.start != nil {
		return t.startClass(random)
	}
	perLayer := len(params) / (len(t.net.Hidden) + 1)
	for i, array := range t.params {
		p := params[i]
		if !isWeight(p) {
			p.Spread = biasDeviation
		}
		switch layer := i / perLayer; {
		case layer == len(t.net.Hidden) && !isWeight(p):
			p.Spread = 0
		case layer == len(t.net.Hidden):
			p.Spread *= lastShare
		case layer == 0 && t.Second == 0:
			p.Spread *= 1 + detail/float64(t.set.dim)
		}
		if err := array.Fill(func(int) float64 { return p.Spread * random.NormFloat64() }); err != nil {
			return err
		}
	}
	return t.trainer.Reset()
}

func (t *task) keepBest() error {
	for i, p := range t.params {
		if _, err := p.ReadAt(t.best[i], 0); err != nil {
			return err
		}
	}
	return nil
}

// rewind returns to the best parameters, with an optimiser that remembers nothing.
func (t *task) rewind() error {
	for i, p := range t.params {
		if _, err := p.WriteAt(t.best[i], 0); err != nil {
			return err
		}
	}
	return t.trainer.Reset()
}

// meanLoss measures the present parameters on some rows.
func (t *task) meanLoss(rows []int) (float64, error) {
	args, total, sum := slices.Clone(t.params), raw.NewBytes(t.dtype.Size()), 0.0
	err := t.feed.each(rows, func(_ []int, batch arrays) error {
		args = append(args[:len(t.params)], batch...)
		if err := t.meter.RunInto(t.total, args...); err != nil {
			return err
		}
		_, err := t.total[0].ReadAt(total, 0)
		sum += raw.Decode[float64](t.dtype, total)[0]
		return err
	})
	return max(sum, 0) / float64(len(rows)), err // rounding can take a cross-entropy below 0
}

// model returns the best parameters in the data's own units, and lets go of them.
func (t *task) model(data *Data) (nets.Fitted, error) {
	f := nets.Fitted{Net: t.net, InputNames: data.InputNames, OutputNames: data.TargetNames, Classes: data.Classes}
	f.Net.Float64 = f.Net.Float64 || t.units.needsFloat64()
	for _, stored := range t.best {
		if err := hostmem.Reserve(int64(len(stored) / t.dtype.Size() * raw.Float64.Size())); err != nil {
			return f, err
		}
		f.Values = append(f.Values, raw.Decode[float64](t.dtype, stored))
	}
	if t.best = nil; t.start != nil {
		return f, nil
	}
	layer := func(i int) (weight, bias []float64) {
		if t.net.Bias {
			return f.Values[2*i], f.Values[2*i+1]
		}
		return f.Values[i], nil
	}
	t.units.input.FoldInput(layer(0))
	t.units.output.FoldOutput(layer(len(t.net.Hidden)))
	for _, values := range f.Values {
		for i := 0; i < len(values) && !f.Net.Float64; i++ {
			values[i] = raw.Float32.Round(values[i])
		}
	}
	_, err := f.Model()
	return f, err
}
