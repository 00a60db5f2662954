package virtual

import (
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/sys/raw"
)

// runner holds a model's parameters, and runs its derivatives.
type runner interface {
	gradients(program *engine.Program, points []float64) (values, gradients []float64, err error)
	hessian(program *engine.Program, point []float64) lanczos.Operator
	close()
}

// inPrecision is the runner for programs of type T, to which it converts each parameter once.
type inPrecision[T raw.Float] struct {
	values [][]float64
	args   [][]T // the points, the parameters and a vector
}

// inPrecisionOf returns a runner for some parameters. Those that the last one has are not read again.
func inPrecisionOf[T raw.Float](values [][]float64, last runner) runner {
	r, _ := last.(*inPrecision[T])
	if r == nil {
		r = new(inPrecision[T])
	}
	args := make([][]T, len(values)+2)
	for i, v := range values {
		if len(r.values) == len(values) && len(v) > 0 && len(v) == len(r.values[i]) && &v[0] == &r.values[i][0] {
			args[1+i] = r.args[1+i]
		} else {
			args[1+i] = raw.Convert[T](v)
		}
	}
	return &inPrecision[T]{values, args}
}

func (*inPrecision[T]) close() {}

// run repeats any random values of the model, so that an ascent sees one function.
func run[T raw.Float](program *engine.Program, args [][]T) ([][]T, error) {
	program.Seed(0)
	return engine.RunSlices(program, args...)
}

func (r *inPrecision[T]) gradients(program *engine.Program, points []float64) (values, gradients []float64, err error) {
	r.args[0] = raw.Convert[T](points)
	out, err := run(program, r.args[:len(r.args)-1])
	if err != nil {
		return nil, nil, err
	}
	return raw.Convert[float64](out[0]), raw.Convert[float64](out[1]), nil
}

func (r *inPrecision[T]) hessian(program *engine.Program, point []float64) lanczos.Operator {
	at := raw.Convert[T](point)
	return func(v []float64) ([]float64, error) {
		r.args[0], r.args[len(r.args)-1] = at, raw.Convert[T](v)
		out, err := run(program, r.args)
		if err != nil {
			return nil, err
		}
		return raw.Convert[float64](out[0]), nil
	}
}
