package curvature

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/numeric/linear"
)

// defaultBatch is enough rows for matrix products to run at full speed.
const defaultBatch = 256

// Settings says how an operator runs. The zero value works.
type Settings struct {
	// Backend is where it runs; nil is the CPU. Ranks that share it take a part of the batches each.
	Backend *engine.Backend
	// Batch is the most rows in memory at a time; 0 means 256, or fewer if a model's activations
	// would pass 256 MiB. It changes results only by rounding.
	Batch int
	// Cache is the bytes that may hold the data and the results of the gradient's own matrix products, which do
	// not depend on the vector. If those of all the rows fit they are computed once, and otherwise once a pass.
	// 0 means the size of four vectors, or 4 MiB if that is more.
	Cache int64
	// Live makes the operator of a model read the model's own weights at every call, in place of a copy. It then
	// follows a trainer, which must not step during a call. Make it after the trainer, which may move the model.
	Live bool
	// Progress, unless it is nil, is told the number of products so far after each pass over
	// the data. It must not call the operator.
	Progress func(products int)
}

// Operator is a symmetric matrix with a row and a column for each element of the
// parameters, or for [NTK] of an output. Calls from several goroutines take turns.
type Operator struct {
	mutex   sync.Mutex
	linear  *linear.Operator
	params  []*ir.Node // the parts of a vector
	closed  bool
	tracker *lanczos.Tracker // nil before the first call of Track
}

func (s Settings) check() error {
	if s.Batch < 0 || s.Cache < 0 {
		return fmt.Errorf("the batch and the cache must not be negative, as %d and %d are", s.Batch, s.Cache)
	}
	return nil
}

// open returns the operator that sums a product over the batches of sum, which lacks only its term.
func (t *term) open(product []*ir.Node, sum linear.Sum, s Settings) (_ *Operator, err error) {
	if sum.Term, err = t.Func(slices.Concat(t.inputs, ir.Pick(t.tangents, t.isParam)), product); err != nil {
		return nil, err
	}
	return newOperator(sum, ir.Pick(t.inputs, t.isParam), s)
}

func newOperator(sum linear.Sum, parts []*ir.Node, s Settings) (*Operator, error) {
	if s.Live && sum.Live == nil {
		return nil, errors.New("a Problem copies its Params; only the operator of a model can be Live")
	}
	sum.Cache, sum.Progress, sum.Ranks = s.Cache, s.Progress, s.ranks()
	if err := s.agree(sum); err != nil {
		return nil, err
	}
	o, err := linear.NewOperator(cpu.OrDefault((*backend.Handle)(s.Backend)), sum)
	if err != nil {
		return nil, err
	}
	return &Operator{linear: o, params: parts}, nil
}

// with runs a method on the user's vectors, and then takes back those that it borrowed.
func with[Result any](o *Operator, arrays []*engine.Array, method func(l *linear.Operator, vectors []linear.Vector) (Result, error)) (none Result, err error) {
	if o == nil || o.linear == nil {
		return none, errors.New("the operator is nil or empty; make one with Of, Hessian, GaussNewton or Fisher")
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.closed {
		return none, errors.New("the operator is closed")
	}
	vectors := make([]linear.Vector, len(arrays))
	for i, array := range arrays {
		vectors[i] = (*backend.Array)(array)
		if err := o.linear.Admit(vectors[i]); err != nil {
			return none, fmt.Errorf("vector %d: %w", i, err)
		}
	}
	defer o.linear.Reset()
	if err := o.linear.Refresh(); err != nil {
		return none, err
	}
	return method(o.linear, vectors)
}

// keep hands a vector over to the user.
func keep(l *linear.Operator, v linear.Vector) *engine.Array {
	l.Keep(v)
	return (*engine.Array)(v)
}

// Dim returns the length of a vector.
func (o *Operator) Dim() int {
	if o == nil || o.linear == nil {
		return 0
	}
	return o.linear.Dim()
}

// Params returns the names of the parameters, in the order of a vector's parts and of a trace's.
func (o *Operator) Params() (names []string) {
	for i := 0; o != nil && i < len(o.params); i++ {
		names = append(names, o.params[i].Label)
	}
	return names
}

// Split returns each parameter's part of a vector, by name and in its shape. They share the vector's memory.
func (o *Operator) Split(vector *engine.Array) (map[string]*engine.Array, error) {
	return with(o, []*engine.Array{vector}, func(_ *linear.Operator, v []linear.Vector) (map[string]*engine.Array, error) {
		parts, start := map[string]*engine.Array{}, 0
		for _, p := range o.params {
			if parts[p.Label] != nil {
				return nil, fmt.Errorf("two parameters have the name %q", p.Label)
			}
			parts[p.Label], start = (*engine.Array)(v[0].Part(start, p.Shape)), start+int(p.Shape.Size())
		}
		return parts, nil
	})
}

// Products returns the number of products with a vector that all calls have taken.
func (o *Operator) Products() int {
	if o == nil || o.linear == nil {
		return 0
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.linear.Products()
}

// Apply returns the product with each vector, from one pass over the data.
func (o *Operator) Apply(ctx context.Context, vectors ...*engine.Array) ([]*engine.Array, error) {
	return with(o, vectors, func(l *linear.Operator, in []linear.Vector) (products []*engine.Array, err error) {
		out := l.Several(len(in))
		if err := l.Apply(ctx, out, in); err != nil {
			return nil, err
		}
		for _, v := range out {
			products = append(products, keep(l, v))
		}
		return products, nil
	})
}

// Close releases the operator's memory. It is needed on a GPU.
func (o *Operator) Close() {
	if o == nil || o.linear == nil {
		return
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.tracker != nil {
		o.tracker.Free()
	}
	if !o.closed {
		o.linear.Free()
	}
	o.closed = true
}
