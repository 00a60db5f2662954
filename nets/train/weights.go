package train

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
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
	if ranks.IsByWidth(t.Backend) {
		count /= float64(t.ranks.Size())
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
	for i, p := range t.class.Params() {
		params = append(params, trainer.Param{Radius: p.Radius, NonPositive: p.NonPositive, RateScale: 1 / t.widening(i)})
	}
	if t.trainer, err = trainer.New(penalised, params, trainer.Settings{Rate: t.Rate, NoOutputs: true, Rows: t.Batch, Backend: t.Backend}); err != nil {
		return err
	}
	t.params = t.trainer.Params()
	if t.best, err = t.params.like(nil, total.Dtype()); err != nil {
		return err
	}
	if t.meter, err = engine.Compile(total, t.Backend); err != nil {
		return err
	}
	t.feed = feed{set: t.set, units: t.units, dtype: t.dtype, fields: t.fields(), batch: t.Batch}
	if err := errors.Join(t.decay.add(t.Backend, t.dtype), t.total.add(t.Backend, t.dtype), t.feed.open(t.Backend)); err != nil {
		return err
	}
	return t.draw()
}

func (t *task) fields() []field { return append(directionsFor(t.labels), t.labels...) }

// widening returns how many times the base width a weight's fan-in is under the maximal-update parametrisation, or else 1.
func (t *task) widening(param int) float64 {
	params := t.class.Params()
	if !t.MaximalUpdate || !isWeight(params[param]) || param == 0 {
		return 1
	}
	return float64(t.net.Hidden[param*(len(t.net.Hidden)+1)/len(params)-1]) / baseFanIn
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
			p.Spread *= lastShare / math.Sqrt(t.widening(i))
		case layer == 0 && t.Second == 0:
			p.Spread *= 1 + detail/float64(t.set.dim)
		}
		if err := array.Fill(func(int) float64 { return p.Spread * random.NormFloat64() }); err != nil {
			return err
		}
	}
	return t.trainer.Reset()
}

// rewind returns to the best parameters, with an optimiser that remembers nothing.
func (t *task) rewind() error {
	if err := t.params.copyFrom(t.best); err != nil {
		return err
	}
	return t.trainer.Reset()
}

// meanLoss measures the present parameters on some rows.
func (t *task) meanLoss(rows []int) (float64, error) {
	args, total, sum := slices.Clone(t.params), raw.NewBytes(t.dtype.Size()), 0.0
	sharers := t.ranks
	if ranks.IsByWidth(t.Backend) {
		sharers = nil
	}
	from, to := sharers.Span(len(rows))
	err := t.feed.each(rows[from:to], func(_ []int, batch arrays) error {
		args = append(args[:len(t.params)], batch...)
		if err := t.meter.RunInto(t.total, args...); err != nil {
			return err
		}
		_, err := t.total[0].ReadAt(total, 0)
		sum += raw.Decode[float64](t.dtype, total)[0]
		return err
	})
	all := []float64{sum}
	if err = sharers.Agree(err); err == nil {
		err = sharers.Sum(raw.Bytes(all), raw.Float64)
	}
	return max(all[0], 0) / float64(len(rows)), err // rounding can take a cross-entropy below 0
}
