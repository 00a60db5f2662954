package virtual

import (
	"cmp"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/lanczos"
)

// resident is the runner for parameters that stay on a device. Only points and derivatives cross the bus.
type resident struct {
	on     *engine.Backend
	dim    int
	params []*engine.Array
	// The points, their gradients and their values, for so many rows; and a vector with its product.
	points, slopes, values, vector, product *engine.Array
	rows                                    int
}

// reserve makes room for so many points.
func (r *resident) reserve(rows int) (err error) {
	if rows <= r.rows {
		return nil
	}
	r.close()
	array := func(shape ...int) *engine.Array {
		a, failure := engine.NewArray(r.on, r.params[0].Dtype(), shape...)
		err = cmp.Or(err, failure)
		return a
	}
	r.points, r.slopes, r.values, r.vector, r.product = array(rows, r.dim), array(rows, r.dim), array(rows), array(r.dim), array(r.dim)
	if err == nil {
		r.rows = rows
	}
	return err
}

func (r *resident) close() {
	for _, a := range []*engine.Array{r.points, r.slopes, r.values, r.vector, r.product} {
		a.Close()
	}
	r.rows = 0
}

// run repeats any random values of the model, as the other runner does, and reads the outputs.
func (r *resident) run(program *engine.Program, outputs []*engine.Array, first *engine.Array, last ...*engine.Array) (values [][]float64, err error) {
	program.Seed(0)
	err = program.RunInto(outputs, slices.Concat([]*engine.Array{first}, r.params, last)...)
	values = make([][]float64, len(outputs))
	for i := 0; i < len(outputs) && err == nil; i++ {
		values[i], err = outputs[i].Values()
	}
	return values, err
}

// load puts points on the device, and returns the rows that they take of each array.
func (r *resident) load(points []float64) (at, slopes, values *engine.Array, err error) {
	rows := len(points) / r.dim
	err = r.reserve(rows)
	part := func(a *engine.Array) *engine.Array {
		if err == nil {
			a, err = a.Slice(0, rows)
		}
		return a
	}
	if at, slopes, values = part(r.points), part(r.slopes), part(r.values); err == nil {
		err = at.Fill(func(i int) float64 { return points[i] })
	}
	return at, slopes, values, err
}

func (r *resident) gradients(program *engine.Program, points []float64) (values, gradients []float64, err error) {
	at, slopes, heights, err := r.load(points)
	if err != nil {
		return nil, nil, err
	}
	out, err := r.run(program, []*engine.Array{heights, slopes}, at)
	return out[0], out[1], err
}

func (r *resident) hessian(program *engine.Program, point []float64) lanczos.Operator {
	return func(v []float64) ([]float64, error) {
		at, _, _, err := r.load(point)
		if err == nil {
			at, err = at.Reshape(r.dim)
		}
		if err == nil {
			err = r.vector.Fill(func(i int) float64 { return v[i] })
		}
		if err != nil {
			return nil, err
		}
		out, err := r.run(program, []*engine.Array{r.product}, at, r.vector)
		return out[0], err
	}
}
