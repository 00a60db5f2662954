package engine

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// WithKey adds a last input: one integer, the key of the function's random nodes,
// such as Dropout. Their values then depend on that key alone, and are the same on
// every back end. Feed a new key, such as the number of the step, for new values.
//
// Without it every run of a program and every step of a trainer draws new values,
// from a seed. Each row of Batch, step of Loop and use of Apply has its own.
func (f *Function) WithKey() (*Function, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	keyed, err := f.inner().Keyed(nil)
	return (*Function)(keyed), err
}

// Seed restarts the sequence of random values that the program's runs draw. A new
// program has the seed 0.
func (p *Program) Seed(seed uint64) {
	if p != nil && p.keys != nil {
		p.keys.Restart(seed)
	}
}

// key is the last input of a program that draws.
type key struct {
	*backend.Array
	data []byte
}

// nextKey returns the key of the next run, on the back end. It goes back to p.idleKeys afterwards.
func (p *Program) nextKey() (k key, err error) {
	k, found := p.idleKeys.take()
	if !found {
		if k.Array, err = backend.NewArray(p.inner.Device, p.inner.Func.DType(), backend.KeyWords); err != nil {
			return k, err
		}
		k.data = raw.NewBytes(k.Size())
	}
	p.keys.Next(k.DType(), k.data)
	return k, k.WriteBytes(0, k.data)
}

// nextKeyBytes is nextKey in main memory.
func (p *Program) nextKeyBytes() []byte {
	dtype := p.inner.Func.DType()
	data := raw.NewBytes(backend.KeyWords * dtype.Size())
	p.keys.Next(dtype, data)
	return data
}

func (p *Program) nextKeyTensor() tensor.Tensor {
	return tensors.New(p.inner.Func.DType(), []int{backend.KeyWords}, p.nextKeyBytes())
}
