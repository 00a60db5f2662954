package train

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
	"github.com/violin/violin/nets"
)

// Save writes the model's file, as [nets.Fitted.Save] does. Several ranks all call it, and write one file.
func (r Result) Save(path string) (err error) {
	if r.parts != nil {
		return r.Model.SaveArrays(path, r.on, r.parts)
	}
	if ranks.Of(r.on).Rank() == 0 {
		err = r.Model.Save(path)
	}
	return ranks.Of(r.on).Agree(err)
}

// model returns the best parameters in the data's own units, and lets go of them. Those
// of a net that is split by width stay split, as parts in place of the model's Values.
func (t *task) model(data *Data) (f nets.Fitted, parts arrays, err error) {
	defer t.best.close()
	f = nets.Fitted{Net: t.net, InputNames: data.InputNames, OutputNames: data.TargetNames, Classes: data.Classes}
	f.Net.Float64 = f.Net.Float64 || t.units.needsFloat64()
	precision := map[bool]raw.DType{false: raw.Float32, true: raw.Float64}[f.Net.Float64]
	if t.start == nil && ranks.IsByWidth(t.Backend) {
		if parts, err = t.best.like(nil, tensors.Dtype(precision)); err != nil {
			return f, nil, err
		}
		return f, parts, t.unscale(precision, func(param, start int, values []float64) error {
			_, err := parts[param].WriteAt(raw.Encode(precision, values), int64(start*precision.Size()))
			return err
		})
	}
	for _, best := range t.best {
		length := t.bytesOf(best) / t.dtype.Size()
		if err := hostmem.Reserve(int64(length * raw.Float64.Size())); err != nil {
			return f, nil, err
		}
		f.Values = append(f.Values, make([]float64, length))
		if t.start != nil {
			if f.Values[len(f.Values)-1], err = best.Values(); err != nil {
				return f, nil, err
			}
		}
	}
	if t.start != nil {
		return f, nil, nil
	}
	err = t.unscale(precision, func(param, start int, values []float64) error {
		copy(f.Values[param][start:], values)
		return nil
	})
	return f, nil, err
}

// unscale folds the data's units into the best parameters of a net, and hands them over a few rows at a time.
func (t *task) unscale(precision raw.DType, keep func(param, start int, values []float64) error) error {
	const piece = 1 << 18
	rounded := func(param, start int, values []float64) error {
		for i, x := range values {
			if values[i] = precision.Round(x); !finite.All(values[i]) {
				return fmt.Errorf("parameter %s holds %v, which is not finite in the net's precision", t.class.Params()[param].Node.Name(), x)
			}
		}
		return keep(param, start, values)
	}
	fanIns := slices.Concat([]int{t.net.Dim}, t.net.Hidden)
	for layer, fanIn := range fanIns {
		at := layer * len(t.best) / len(fanIns)
		units := t.bytesOf(t.best[at]) / t.dtype.Size() / fanIn
		bias, err := make([]float64, units), error(nil)
		if t.net.Bias {
			bias, err = t.best[at+1].Values()
		}
		rows := min(units, max(1, piece/fanIn))
		stored := raw.NewBytes(rows * fanIn * t.dtype.Size())
		for from := 0; from < units && err == nil; from += rows {
			to := min(from+rows, units)
			stored = stored[:(to-from)*fanIn*t.dtype.Size()]
			if _, err := t.best[at].ReadAt(stored, int64(from*fanIn*t.dtype.Size())); err != nil {
				return err
			}
			weight := raw.Decode[float64](t.dtype, stored)
			if layer == 0 {
				t.units.input.FoldInput(weight, bias[from:to])
			}
			if out := t.units.output; layer == len(t.net.Hidden) {
				scaling.Map{Shift: out.Shift[from:to], Scale: out.Scale[from:to]}.FoldOutput(weight, bias[from:to])
			}
			err = rounded(at, from*fanIn, weight)
		}
		if err == nil && t.net.Bias {
			err = rounded(at+1, 0, bias)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// like returns zeros of the same shapes, which ranks hold in the same way.
func (a arrays) like(on *engine.Backend, dtype tensor.Dtype) (made arrays, err error) {
	for _, array := range a {
		twin, err := array.Like(on, dtype)
		if err != nil {
			made.close()
			return nil, err
		}
		made = append(made, twin)
	}
	return made, nil
}

func (a arrays) copyFrom(sources arrays) (err error) {
	for i := 0; i < len(a) && err == nil; i++ {
		err = a[i].CopyFrom(sources[i])
	}
	return err
}
