// Package plan compiles a function to a list of steps over numbered buffers,
// which any device can run. It stacks products that share a matrix, fuses
// pointwise chains with their reductions, fuses an in-place update into the
// product that feeds it, and reuses buffers.
package plan

import (
	"errors"

	"github.com/violin/violin/internal/compiler/contract"
	"github.com/violin/violin/internal/compiler/ir"
)

// Plan is a compiled function. All buffers are dense and row-major.
type Plan struct {
	DType ir.DType
	// Buffers holds the inputs, then the outputs, then what the plan owns.
	Buffers         []Buffer
	Inputs, Outputs int
	Steps           []Step
	// Labels holds those of the nodes that each step computes.
	Labels map[Step][]string
}

// Buffer describes one array.
type Buffer struct {
	Size ir.Dim
	Data []float64 // the elements of a constant
}

// Arguments returns the number of buffers that the caller supplies.
func (p *Plan) Arguments() int { return p.Inputs + p.Outputs }

// WorkBytes returns the memory that the plan owns in a run.
func (p *Plan) WorkBytes(rows int) int64 {
	var bytes int64
	for _, b := range p.Buffers[p.Arguments():] {
		bytes += int64(b.Size.At(rows)) * int64(p.DType.Size())
	}
	for _, step := range p.Steps {
		if loop, ok := step.(*Loop); ok {
			bytes += loop.Body.WorkBytes(rows)
		}
	}
	return bytes
}

// Step is a *Fused, *Product, *Copy, *Threshold, *Loop, *Gather, *Scatter, *Conv,
// *ArgMax, *Random, *Tiled, *Channelwise, *Linalg, *StartSum or *FinishSum.
type Step interface {
	// each calls visit with every buffer number in the step.
	each(visit func(buffer *int, how use))
}

// use says how a step touches a buffer.
type use uint8

const (
	reads     use = iota
	readsEach     // element i only, while computing element i
	writes
	writesEach
	feeds // writes what the step's own epilogue reads element by element
)

// Access says how an element of a fused step finds its place in a buffer.
type Access uint8

// The kinds of access.
const (
	Each      Access = iota // the same element
	PerRow                  // one value for each row
	PerCol                  // one value for each column
	Once                    // one value for all
	Immediate               // Load.Value
	Produced                // the element of the enclosing product
	Strided                 // as a Walk says
)

// Walk places the elements of a domain in a buffer. It counts elements, and has a stride
// for each outer axis, the rows and the columns. That of the columns is 0 or 1.
type Walk struct {
	Offset  ir.Dim
	Strides ir.Shape
}

// Fused computes a pointwise program over a Rows x Cols domain. Values are
// numbered through Loads and then Code. A buffer may be both loaded and stored;
// loads see the old element.
type Fused struct {
	// Outer is further axes before the rows. With any, no access is PerRow or PerCol.
	Outer      ir.Shape
	Rows, Cols ir.Dim
	Loads      []Load
	Code       []Instr
	Stores     []Store
}

// Load brings a value into a fused step.
type Load struct {
	Access Access
	Buffer int
	Value  float64
	Walk   *Walk
}

// InMemory reports whether the load reads Buffer.
func (l Load) InMemory() bool { return l.Access != Immediate && l.Access != Produced }

// Instr applies a pointwise op to earlier values.
type Instr struct {
	Op   ir.Op
	Args []int
}

// Store writes a value out. Unless Access is Each, Reduce combines the elements
// that share a place. It is 0 for a Strided store in which none do.
type Store struct {
	Access Access
	Reduce ir.Op
	Buffer int
	Value  int
	Walk   *Walk
}

func (f *Fused) each(visit func(*int, use)) {
	for i := range f.Loads {
		switch load := &f.Loads[i]; {
		case load.Access == Each:
			visit(&load.Buffer, readsEach)
		case load.InMemory():
			visit(&load.Buffer, reads)
		}
	}
	for i := range f.Stores {
		if store := &f.Stores[i]; store.Access == Each {
			visit(&store.Buffer, writesEach)
		} else {
			visit(&store.Buffer, writes)
		}
	}
}

// Product computes matrix products with N columns, Batch times over. If it has
// several blocks, each has one term and all share B. If Then is set there is one
// block, whose elements go to Then and not to a buffer, unless Stored is set.
type Product struct {
	TransA, TransB bool
	Batch, N       ir.Dim
	Blocks         []Block
	Then           *Fused
	// Stored makes Then an epilogue: it loads the block's buffer, and nothing Produced. Its
	// domain is M x N, with the outer axis Batch unless that is 1.
	Stored bool
}

// Block is an M x N result: the sum of its terms.
type Block struct {
	M     ir.Dim
	Out   int
	Terms []Term
}

// Term multiplies A by B over an inner length K.
type Term struct {
	A, B int
	K    ir.Dim
}

func (p *Product) each(visit func(*int, use)) {
	for i := range p.Blocks {
		block := &p.Blocks[i]
		for j := range block.Terms {
			visit(&block.Terms[j].A, reads)
			visit(&block.Terms[j].B, reads)
		}
		if p.Then == nil {
			visit(&block.Out, writes)
		}
	}
	if p.Stored {
		p.Then.eachWith(&p.Blocks[0].Out, visit)
	} else if p.Then != nil {
		p.Then.each(visit)
	}
}

// Copy moves strided parts into Out, after zeroing it if Clear is set.
type Copy struct {
	Out   int
	Clear bool
	Parts []Part
}

// Part is one strided move. Offsets and strides count elements.
type Part struct {
	In                    int
	Shape                 ir.Shape
	InStrides, OutStrides ir.Shape
	InOffset, OutOffset   ir.Dim
}

func (c *Copy) each(visit func(*int, use)) {
	for i := range c.Parts {
		visit(&c.Parts[i].In, reads)
	}
	visit(&c.Out, writes)
}

// Threshold computes ir.Threshold.
type Threshold struct {
	In, Out    int
	Rows, Cols ir.Dim
	Radius     float64
}

func (t *Threshold) each(visit func(*int, use)) {
	visit(&t.In, reads)
	visit(&t.Out, writes)
}

// Loop runs Body Count times.
type Loop struct {
	Body    *Plan
	Count   int
	Reverse bool
	// Arguments has an entry for each argument of Body.
	Arguments []LoopArgument
}

// LoopArgument places an argument of a loop's body in a buffer of the loop's plan.
type LoopArgument struct {
	Buffer int
	// Moves is set if step t uses slice t of the buffer.
	Moves   bool
	written bool
}

func (l *Loop) each(visit func(*int, use)) {
	for i := range l.Arguments {
		if a := &l.Arguments[i]; a.written {
			visit(&a.Buffer, writes)
		} else {
			visit(&a.Buffer, reads)
		}
	}
}

// Target says what a device's steps can do beyond the least.
type Target struct {
	// Strided fused steps may have outer axes and Strided access. They then read slices and
	// broadcasts, and reduce, along any axes without a copy.
	Strided bool
	// Placed is set if such a step may also store every element by strides, into its place in a concatenation.
	Placed bool
	// Channelwise is set if the device runs such steps, which need Strided ones, and pools small planes at speed.
	Channelwise bool
	// looped is set for the body of a loop, whose matrices stay in cache.
	looped bool
	// ProductEpilogues and ConvEpilogues let those steps take in any fused step that reads their result.
	// They need Strided.
	ProductEpilogues, ConvEpilogues bool
	// Maxima is set if an ArgMax can give the winners' values too.
	Maxima bool
	// Tiled is set if it can run Tiled steps.
	Tiled bool
	// Bands, for a device that cannot, has ordinary steps take long attention so many queries at a time.
	// It is a multiple of TileQueries, and needs Strided.
	Bands int
}

// Build compiles f for the plainest target.
func Build(f *ir.Func, state int) (*Plan, error) { return Target{}.Build(f, state) }

// Build compiles f. Its first state outputs overwrite its first state inputs,
// and are not among the plan's outputs.
func (t Target) Build(f *ir.Func, state int) (*Plan, error) {
	if f.Symbolic() {
		return nil, errors.New("the function must be compiled for each length of its varying axes, which cannot be done here; use Fix")
	}
	f, err := f.Numbered()
	if err == nil {
		f, err = f.Bare()
	}
	if err == nil {
		f, err = f.Collected()
	}
	if err == nil {
		f, err = f.WithLeanLoops(t.flipsIn(f.DType()))
	}
	if err == nil {
		f, err = contract.Reorder(f)
	}
	if err != nil {
		return nil, err
	}
	if f, err = t.interleaveGroups(f); err != nil {
		return nil, err
	}
	if f, err = t.poolBlocks(f); err != nil {
		return nil, err
	}
	lowered, err := lower(t, f)
	if err == nil {
		lowered, err = t.sliceSums(lowered)
	}
	if err != nil {
		return nil, err
	}
	lowered, tiled, err := t.tile(lowered) // the last pass
	if err != nil {
		return nil, err
	}
	lowered, regions, err := t.outlineNorms(lowered)
	if err == nil {
		lowered, err = lowered.InTurns()
	}
	if err != nil {
		return nil, err
	}
	e := newEmitter(lowered, schedule(t, lowered, t.lastUpdates(lowered, state)))
	e.regions = regions
	e.tiledSteps = tiled
	if err := e.emitSteps(); err != nil {
		return nil, err
	}
	e.storeInPlace()
	e.attachEpilogues(state)
	e.overlapSums()
	return e.finish(state)
}
