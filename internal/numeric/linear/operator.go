package linear

import (
	"context"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// Block is how many vectors a method sends through the data at once, if it can choose.
// The shared work is at most half of a vector's own, so more would gain little.
const Block = 4

// Sum describes an operator as a sum over the batches of some data.
type Sum struct {
	// Term takes the fixed inputs, the arrays of a batch, and the parts of a vector. It is linear
	// in those, and gives the parts of the batch's term.
	Term *ir.Func
	// Fixed holds the elements of the fixed inputs.
	Fixed [][]byte
	// Live, unless it is nil, holds the fixed inputs themselves, and Fixed only counts them. See [Operator.Refresh].
	Live []*backend.Array
	// Batches is their number, which is 1 if there is no data.
	Batches int
	// Lengths gives those of the varying axes in a batch, and Read its arrays, which need last only
	// until the next call. Both are nil if there is no data.
	Lengths func(batch int) ir.Lengths
	Read    func(batch int) ([][]byte, error)
	// Ranks, unless it is nil, share out the batches.
	Ranks *comm.Group
	// Cache bounds the bytes that are kept from pass to pass; 0 means a default.
	Cache int64
	// Progress, unless it is nil, is told the products so far after each pass.
	Progress func(products int)
}

// Operator multiplies vectors by a Sum, for one goroutine at a time.
type Operator struct {
	*Space
	feed     *feed
	parts    []int
	products int
	progress func(products int)
	ranks    *comm.Group
	idle     bool // this rank has no batch
}

// NewOperator compiles a sum for a device, and copies its fixed inputs there.
func NewOperator(device backend.Device, sum Sum) (*Operator, error) {
	o, dim := &Operator{progress: sum.Progress}, 0
	for _, part := range sum.Term.Outputs() {
		o.parts, dim = append(o.parts, int(part.Shape.Size())), dim+int(part.Shape.Size())
	}
	o.Space = NewSpace(device, sum.Term.DType(), dim)
	o.feed = newFeed(o.Space, o.share(sum))
	if o.note(o.Refresh()); o.err != nil {
		defer o.Free()
		return nil, o.err
	}
	return o, nil
}

// Refresh forgets what was computed from live inputs, which may have changed. It fails if one cannot be read.
func (o *Operator) Refresh() error {
	for _, array := range o.feed.sum.Live {
		if err := array.Check(); err != nil {
			return fmt.Errorf("a live parameter was closed or moved: %w", err)
		}
		if array.Split().Split() {
			return fmt.Errorf("a live parameter must be whole: %w", backend.ErrSplit)
		}
		if !backend.ShareMemory(array.Device(), o.device) {
			return fmt.Errorf("the live parameters are on another back end (%s) than the operator (%s)", array.Device().Name(), o.device.Name())
		}
	}
	for i := 0; o.feed.sum.Live != nil && i < len(o.feed.kept); i++ {
		o.feed.kept[i].holds = 0
	}
	return nil
}

// Parts returns the lengths of the parts of a vector.
func (o *Operator) Parts() []int { return o.parts }

// Products returns the number of products taken.
func (o *Operator) Products() int { return o.products }

// Apply sets each of out to the product with a vector of in, in one pass over the data.
// It returns the error that has stuck, if any.
func (o *Operator) Apply(ctx context.Context, out, in []Vector) error {
	if o.feed.sum.Batches > 1 || o.idle {
		o.Zero(out...)
	}
	for batch := 0; batch < o.feed.sum.Batches && !o.idle && o.err == nil; batch++ {
		rows, given := o.feed.load(batch)
		for i := range in {
			if o.note(ctx.Err()); o.err != nil {
				break
			}
			if o.feed.sum.Batches > 1 {
				o.note(o.feed.runners[multiply].Run(rows, slices.Concat(o.split(out[i]), given, o.split(in[i]))))
			} else {
				o.note(o.feed.runners[multiply].Run(rows, slices.Concat(given, o.split(in[i]), o.split(out[i]))))
			}
		}
	}
	if o.sumRanks(out); o.err != nil {
		return o.err
	}
	if o.products += len(in); o.progress != nil {
		o.progress(o.products)
	}
	return nil
}

func (o *Operator) split(v Vector) []backend.View {
	views, start := make([]backend.View, len(o.parts)), 0
	for i, length := range o.parts {
		views[i], start = v.From(start), start+length
	}
	return views
}

// Free releases all that the operator holds on the device.
func (o *Operator) Free() {
	o.feed.free()
	o.Space.Free()
	o.feed = nil
}
