package rollout

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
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
	Device  backend.Device
	Members [][]float64 // the world's parameters
	Batch   Batch

	programs [2][3]*program // by form, and by the order of the derivative
}

// program is one derivative, compiled.
type program struct {
	f        *ir.Func
	compiled backend.Compiled
	pieces   []Batch
	pool     Pool
	sessions []*backend.Session // of each worker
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

func (o *Objective) function(form Form, order int) (*ir.Func, error) {
	if order == 0 {
		return o.Return()
	}
	gradient, err := o.gradient(form)
	if err != nil || order == 1 {
		return gradient, err
	}
	b := ir.NewBuilder(gradient.DType())
	inputs := b.InputsLike(gradient.Inputs(), "")
	tangents := make([]*ir.Node, len(inputs))
	tangents[0] = b.Input("vector", inputs[0].Shape)
	outputs, slopes := b.JVP(gradient, inputs, tangents)
	product, err := b.Func(append(inputs, tangents[0]), b.Materialize(slopes, outputs))
	if err != nil {
		return nil, err
	}
	return economize(product, nil)
}

func (o *Objective) gradient(form Form) (*ir.Func, error) {
	if form == Pathwise {
		both, err := o.Ascent(math.Inf(1))
		if err != nil {
			return nil, err
		}
		return both.Prune(1)
	}
	surrogate, err := o.Surrogate()
	if err != nil {
		return nil, err
	}
	gradient, err := (*engine.Function)(surrogate).Grad(0)
	return (*ir.Func)(gradient), err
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
func (o *Objective) compile(form Form, order int) (*program, error) {
	f, err := o.function(form, order)
	if err == nil && o.Batch.Count == 1 { // the compiler treats a lone rollout as a vector, if it knows
		f, err = f.Specialize(1, f.DType())
	}
	if err != nil {
		return nil, err
	}
	p := &program{f: f, pieces: []Batch{o.Batch}}
	if unit := pieceBytes / f.DType().Size(); form == Pathwise && o.Device.Name() == "cpu" {
		p.pieces = o.Batch.cut(unit * max(o.Batch.Count/(unit*usualPieces), 1))
	}
	p.pool = NewPool(o.Device, len(p.pieces)*len(o.Members))
	p.sessions = make([]*backend.Session, p.pool.Workers)
	p.compiled, err = p.pool.Device.Compile(f, 0)
	return p, err
}

func (o *Objective) run(form Form, order int, policy, vector []float64) (_ []float64, err error) {
	p := o.programs[form][order]
	if p == nil {
		if p, err = o.compile(form, order); err != nil {
			return nil, err
		}
		o.programs[form][order] = p
	}
	parts := make([][]float64, len(o.Members)*len(p.pieces))
	if err := p.pool.Run(len(parts), func(worker, job int) (err error) {
		if p.sessions[worker] == nil {
			if p.sessions[worker], err = backend.NewSession(p.pool.Device, p.f, p.compiled); err != nil {
				return err
			}
		}
		piece := p.pieces[job%len(p.pieces)]
		inputs := [][]float64{policy, o.Members[job/len(p.pieces)], piece.Starts, piece.Noise}
		if form == Score {
			inputs = slices.Insert(inputs, 0, policy)
		}
		if order == 2 {
			inputs = append(inputs, vector)
		}
		outputs, err := p.sessions[worker].Floats(piece.Count, inputs...)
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
	for form := range o.programs {
		for _, p := range o.programs[form] {
			for i := 0; p != nil && i < len(p.sessions); i++ {
				p.sessions[i].Free()
			}
		}
		clear(o.programs[form][:])
	}
}
