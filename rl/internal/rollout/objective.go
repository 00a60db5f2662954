package rollout

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
)

// Batch holds the starts and the noise of some rollouts, each along the last axis.
type Batch struct {
	Count         int
	Starts, Noise []float64
}

// NewBatch returns a batch of zeros.
func (s System) NewBatch(count int) Batch {
	return Batch{count, make([]float64, s.StateDim()*count), make([]float64, s.Horizon*s.ActionDim()*count)}
}

// cut returns copies of the rollouts in batches of at most size.
func (b Batch) cut(size int) (pieces []Batch) {
	for first := 0; first < b.Count; first += size {
		count := min(size, b.Count-first)
		columns := func(matrix []float64) (kept []float64) {
			for row := range slices.Chunk(matrix, b.Count) {
				kept = append(kept, row[first:first+count]...)
			}
			return kept
		}
		pieces = append(pieces, Batch{count, columns(b.Starts), columns(b.Noise)})
	}
	return pieces
}

// SetColumn writes one column of a row-major matrix that has as many rows as there are values.
func SetColumn(matrix []float64, index int, values []float64) {
	stride := len(matrix) / len(values)
	for i, x := range values {
		matrix[i*stride+index] = x
	}
}

// Split cuts a vector into parts of the same lengths as like. They share its memory.
func Split(flat []float64, like [][]float64) [][]float64 {
	parts := make([][]float64, len(like))
	for i := range like {
		parts[i], flat = flat[:len(like[i]):len(like[i])], flat[len(like[i]):]
	}
	return parts
}

// Objective is the mean return over a fixed batch and over the members of an
// ensemble, as a function of the policy's parameters. It compiles each derivative
// when that is first used, and serves one goroutine at a time.
type Objective struct {
	System
	Backend *engine.Backend
	Members [][][]float64 // the world's parameters
	Batch   Batch

	derivatives [2][3]*derivative // by form, and by order
}

// derivative is compiled for each size among the pieces of the batch.
type derivative struct {
	pieces   []Batch
	pool     Pool
	programs map[int]*engine.Program
}

// Form says how a derivative is estimated.
type Form int

// The forms.
const (
	Pathwise Form = iota // through the rollout
	Score                // from the density of the actions
)

// Value returns the mean return.
func (o *Objective) Value(policy []float64) (float64, error) {
	value, err := o.run(Pathwise, 0, policy, nil)
	if err != nil {
		return 0, err
	}
	return value[0], nil
}

// Gradient returns the gradient of the mean return.
func (o *Objective) Gradient(form Form, policy []float64) ([]float64, error) {
	return o.run(form, 1, policy, nil)
}

// HVP returns the product of the mean return's Hessian with a vector.
func (o *Objective) HVP(form Form, policy, vector []float64) ([]float64, error) {
	return o.run(form, 2, policy, vector)
}

func (o *Objective) function(form Form, order, count int) (*engine.Function, error) {
	build := o.Return
	if form == Score {
		build = o.Surrogate
	}
	switch f, err := build(count); {
	case err != nil || order == 0:
		return f, err
	case order == 1:
		return f.Grad(0)
	default:
		return f.HVP(0)
	}
}

const (
	// usualPieces is about how many pieces a large batch is cut into: enough for the cores
	// of a laptop, and few enough that each amortises the cost of a loop's steps.
	usualPieces = 8
	// pieceBytes is the least width of a piece: two of the widest vectors, so no lane is idle.
	pieceBytes = 128
)

// compile cuts the batch into pieces, which the cores can share. The cuts do not
// depend on the cores, and so neither does the result. The score function's
// baseline needs the whole batch.
func (o *Objective) compile(form Form, order int) (*derivative, error) {
	d := &derivative{pieces: []Batch{o.Batch}, programs: map[int]*engine.Program{}}
	if unit := pieceBytes / int(o.World.Dtype().Size()); form == Pathwise && o.Backend.Name() == "cpu" {
		d.pieces = o.Batch.cut(unit * max(o.Batch.Count/(unit*usualPieces), 1))
	}
	d.pool = NewPool(o.Backend, len(d.pieces)*len(o.Members))
	for _, piece := range d.pieces {
		if d.programs[piece.Count] != nil {
			continue
		}
		f, err := o.function(form, order, piece.Count)
		if err == nil {
			d.programs[piece.Count], err = engine.Compile(f, d.pool.Backend)
		}
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (o *Objective) run(form Form, order int, policy, vector []float64) (_ []float64, err error) {
	d := o.derivatives[form][order]
	if d == nil {
		if d, err = o.compile(form, order); err != nil {
			return nil, err
		}
		o.derivatives[form][order] = d
	}
	parts := make([][]float64, len(o.Members)*len(d.pieces))
	if err := d.pool.Run(len(parts), func(job int) error {
		piece := d.pieces[job%len(d.pieces)]
		inputs := append([][]float64{policy, piece.Starts, piece.Noise}, o.Members[job/len(d.pieces)]...)
		if order == 2 {
			inputs = append(inputs, vector)
		}
		outputs, err := engine.RunSlices(d.programs[piece.Count], inputs...)
		if err == nil {
			parts[job] = outputs[0]
			floats.Scale(float64(piece.Count)/float64(o.Batch.Count*len(o.Members)), parts[job])
		}
		return err
	}); err != nil {
		return nil, err
	}
	for _, part := range parts[1:] {
		floats.Add(parts[0], part)
	}
	return parts[0], nil
}

// Free releases the device's memory.
func (o *Objective) Free() {
	for _, d := range slices.Concat(o.derivatives[Pathwise][:], o.derivatives[Score][:]) {
		if d == nil {
			continue
		}
		for _, p := range d.programs {
			p.Close()
		}
	}
	clear(o.derivatives[:])
}
