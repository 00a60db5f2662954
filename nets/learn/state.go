package learn

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/hedge"
	"github.com/violin/violin/internal/sys/hostmem"
)

// stateCopies is how many copies of a state exist at once on its way to a file.
const stateCopies = 6

var errOtherLearner = errors.New("the state is that of another learner")

// state is what a learner has learned.
type state struct {
	Count int
	Parts [][]byte
}

func encode[T state | *hedge.Hedge](value T) ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(value)
	return data.Bytes(), err
}

func decode[T state | hedge.Hedge](data []byte) (value T, err error) {
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&value)
	return value, err
}

func (o *Online) arrays() []*engine.Array { return slices.Concat(o.trainer.State(), o.filled) }

func bytesOf(a *engine.Array) int { return max(a.Shape().TotalSize(), 1) * int(a.Dtype().Size()) }

// MarshalBinary returns all that later updates depend on. It is a cache, which only the
// same release is sure to read; [nets.Fitted] is the format for keeping a model.
func (o *Online) MarshalBinary() ([]byte, error) {
	var size int64
	for _, array := range o.arrays() {
		size += int64(bytesOf(array))
	}
	if err := hostmem.Reserve(stateCopies * size); err != nil {
		return nil, err
	}
	s := state{Count: o.count}
	for _, array := range o.arrays() {
		contents, err := array.Bytes()
		if err != nil {
			return nil, err
		}
		s.Parts = append(s.Parts, contents)
	}
	return encode(s)
}

// UnmarshalBinary takes on the state of a learner that had the same class and settings.
func (o *Online) UnmarshalBinary(data []byte) error {
	s, err := decode[state](data)
	if err != nil {
		return err
	}
	if o.count, o.filled = 0, nil; s.Count != 0 {
		if err := o.setCount(s.Count); err != nil {
			return err
		}
	}
	arrays := o.arrays()
	if !slices.EqualFunc(arrays, s.Parts, func(a *engine.Array, part []byte) bool { return bytesOf(a) == len(part) }) {
		return errOtherLearner
	}
	for i, array := range arrays {
		if _, err := array.WriteAt(s.Parts[i], 0); err != nil {
			return err
		}
	}
	return nil
}

// MarshalBinary is like [Online.MarshalBinary].
func (f *Finite) MarshalBinary() ([]byte, error) { return encode(f.weights) }

// UnmarshalBinary takes on the weights of a learner that had the same models.
func (f *Finite) UnmarshalBinary(data []byte) error {
	weights, err := decode[hedge.Hedge](data)
	if err != nil {
		return err
	}
	if weights.Len() != f.weights.Len() {
		return errOtherLearner
	}
	f.weights = &weights
	return nil
}

// MarshalBinary is like [Online.MarshalBinary]. Every member must have this method.
func (e *Ensemble) MarshalBinary() ([]byte, error) {
	var s state
	for _, member := range e.members {
		marshaler, can := member.(encoding.BinaryMarshaler)
		if !can {
			return nil, fmt.Errorf("a member of type %T cannot give its state", member)
		}
		part, err := marshaler.MarshalBinary()
		if err != nil {
			return nil, err
		}
		s.Parts = append(s.Parts, part)
	}
	return encode(s)
}

// UnmarshalBinary takes on the state of an ensemble of the same members.
func (e *Ensemble) UnmarshalBinary(data []byte) error {
	s, err := decode[state](data)
	if err != nil {
		return err
	}
	if len(s.Parts) != len(e.members) {
		return errOtherLearner
	}
	for i, member := range e.members {
		unmarshaler, can := member.(encoding.BinaryUnmarshaler)
		if !can {
			return errOtherLearner
		}
		if err := unmarshaler.UnmarshalBinary(s.Parts[i]); err != nil {
			return err
		}
	}
	return nil
}
