package measure

import (
	"context"
	"errors"

	"github.com/violin/violin/engine/expr"
)

// Ceiling is the most that a device does.
type Ceiling struct {
	// GFLOPS is of multiply-adds that touch no memory, or on a GPU of a large product.
	GFLOPS float64 `json:"peak_gflops"`
	// Bandwidth is the GB/s read and written while three large arrays are updated in place.
	Bandwidth float64 `json:"peak_gb_per_second"`
}

// Ceilings measures the case's device, in the case's precision.
func Ceilings(ctx context.Context, c Case) (Ceiling, error) {
	const streamed = 1 << 25 // elements; beyond any cache
	g := expr.New(c.dtype())
	x, y, z := g.Input("x", streamed), g.Input("y", streamed), g.Input("z", streamed)
	stream, err := c.simpleJob(g, []expr.Value{x, y, z}, []expr.Value{x.Neg(), y.Neg(), z.Neg()}, 3)
	if err != nil {
		return Ceiling{}, err
	}
	defer stream.free()
	arithmetic, operations, err := c.arithmetic()
	if err != nil {
		return Ceiling{}, err
	}
	defer arithmetic.free()
	seconds, err := Seconds(ctx, arithmetic.repeat, stream.repeat)
	if err != nil {
		return Ceiling{}, err
	}
	return Ceiling{operations / seconds[0] / 1e9, 6 * streamed * c.elementBytes() / seconds[1] / 1e9}, nil
}

func (c Case) simpleJob(g *expr.Graph, inputs, outputs []expr.Value, state int) (*job, error) {
	f, err := g.Function(inputs, outputs...)
	if err != nil {
		return nil, err
	}
	return newJob(c.Backend, f, state, 1, c.Seed, func(int) float64 { return 1 })
}

func (c Case) arithmetic() (j *job, operations float64, err error) {
	loop, operations, err := c.Backend.PeakLoop(c.dtype())
	if !errors.Is(err, errors.ErrUnsupported) {
		return &job{free: func() {}, repeat: func(n int) error { loop(n); return nil }}, operations, err
	}
	const side = 4096
	g := expr.New(c.dtype())
	x, y := g.Input("x", side, side), g.Input("y", side, side)
	j, err = c.simpleJob(g, []expr.Value{x, y}, []expr.Value{x.MatMul(y)}, 0)
	return j, 2 * side * side * side, err
}
