package trainer

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/spread"
)

// MaximalUpdate gives a new model the maximal-update parametrisation, μP (Yang and Hu, 2021). The rate that is
// best for a narrow base model is then about the best for this one too, at any width.
//
// The two models come from one formula, and whatever length differs between them counts as a width. It shrinks the
// first weights of the layers from a width to a fixed length, so call it once, before any training. It returns
// the [Settings.Params] for a rule, which is SGD, Adam or AdamW; nil means Adam.
func MaximalUpdate(m, base *engine.Model, rule Rule) (map[string]Param, error) {
	descends := false
	switch rule.(type) {
	case SGD, *SGD:
		descends = true
	case nil, Adam, *Adam, AdamW, *AdamW:
	default:
		return nil, fmt.Errorf("the maximal-update parametrisation is known for SGD, Adam and AdamW, and not for %T", rule)
	}
	f, err := m.Training().Function()
	if err != nil {
		return nil, err
	}
	params, readouts := map[string]Param{}, map[*engine.Array]float64{}
	for i, p := range m.Params() {
		narrow, err := base.Param(p.Name)
		if err != nil {
			return nil, fmt.Errorf("the base: %w", err)
		}
		in, out, err := growth((*ir.Func)(f), i, narrow.Shape())
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		if !p.Trainable() {
			continue
		}
		if params[p.Name] = (Param{RateScale: 1 / in}); descends {
			params[p.Name] = Param{RateScale: out / in}
		}
		if in != 1 && out == 1 {
			readouts[p.Value] = 1 / math.Sqrt(in)
		}
	}
	for _, p := range m.Params() { // in one order on every rank
		if factor, found := readouts[p.Value]; found {
			if err := scale((*backend.Array)(p.Value), factor); err != nil {
				return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
			}
		}
	}
	return params, nil
}

// growth returns how many times its base's a parameter's fan-in and fan-out are.
func growth(f *ir.Func, param int, base []int) (in, out float64, err error) {
	shape := f.Inputs()[param].Shape
	if in, out = 1, 1; len(shape) != len(base) {
		return 0, 0, fmt.Errorf("it has shape %v, but %v in the base", shape, base)
	}
	for axis, length := range shape {
		if int(length) == base[axis] {
			continue
		}
		switch role, ratio := spread.RoleOf(f, param, axis), float64(length)/float64(base[axis]); {
		case role.Summed && role.Listed:
			return 0, 0, errors.New("it is both an embedding and a layer's weight, which need different scales; untie them")
		case role.Summed:
			in *= ratio
		default:
			out *= ratio
		}
	}
	return in, out, nil
}

func scale(array *backend.Array, factor float64) error {
	const piece = 1 << 16
	for at := 0; at < array.Len(); at += piece {
		values, err := array.Read(at, min(piece, array.Len()-at))
		if floats.Scale(factor, values); err == nil {
			err = array.Write(at, values)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
