package measure

import (
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/sys/hostmem"
)

// job is a compiled function whose arguments stay on the device.
type job struct {
	repeat          Repeat
	bytes           int64
	free            func()
	inputs, outputs []*engine.Array
}

// newJob fills input i with normal values of the standard deviation deviation(i). Jobs with the
// same seed get the same values. The first state outputs replace the first inputs.
func newJob(on *engine.Backend, f *engine.Function, state, rows int, seed uint64, deviation func(i int) float64) (*job, error) {
	program, err := engine.Compile(f, on)
	if err != nil {
		return nil, err
	}
	j := &job{bytes: program.Bytes(rows)}
	if on.Name() == "cpu" && state == 0 { // a refusal comes before any time is spent on filling
		if err := hostmem.Reserve(j.bytes); err != nil {
			return nil, err
		}
	}
	var arrays []*engine.Array
	j.free = func() {
		program.Close()
		for _, array := range arrays {
			array.Close()
		}
	}
	inputs := len(f.Inputs())
	for i, shape := range slices.Concat(f.Inputs(), f.Outputs()[state:]) {
		if at := slices.Index(shape, engine.Rows); at >= 0 {
			shape[at] = rows
		}
		array, err := engine.NewArray(on, f.Dtype(), shape...)
		if arrays = append(arrays, array); err == nil && i < inputs {
			random, scale := rand.New(rand.NewPCG(seed, uint64(i))), deviation(i)
			err = array.Fill(func(int) float64 { return scale * random.NormFloat64() })
		}
		if err != nil {
			j.free()
			return nil, err
		}
	}
	j.inputs, j.outputs = arrays[:inputs], slices.Concat(arrays[:state], arrays[inputs:])
	j.repeat = repeat(on, func() error { return program.RunInto(j.outputs, j.inputs...) })
	return j, nil
}
