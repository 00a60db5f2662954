package curvature

import (
	"errors"
	"fmt"
	"maps"
	"sort"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// Batches is a model's data, which can be read again and again a batch at a time. It need not fit in memory.
type Batches interface {
	// Len returns the number of batches.
	Len() int
	// Batch returns the inputs of one batch, the same at every call. Batches may differ in their rows
	// and in any other varying axis. They need last only until the next call.
	Batch(i int) (engine.Tensors, error)
}

// InMemory returns the data that the batches make together. It shares their memory.
func InMemory(batches ...engine.Tensors) Batches { return inMemory(batches) }

type inMemory []engine.Tensors

func (m inMemory) Len() int { return len(m) }

func (m inMemory) Batch(i int) (engine.Tensors, error) {
	if i < 0 || i >= len(m) {
		return nil, fmt.Errorf("there is no batch %d among %d", i, len(m))
	}
	return m[i], nil
}

// cutter cuts the user's batches, here called parts, into batches of a limited size.
type cutter struct {
	data    Batches
	reader  *dataset.Reader
	dtype   ir.DType
	parts   []ir.Lengths
	rows    int // of all
	size    int
	ends    []int // for each part, the batches up to its end
	open    int   // the part that set holds
	set     *dataset.Set
	weights []float64 // unless it is nil, of the parts, which are not cut
}

// newCutter reads all the data once, to check it and to learn its lengths.
func newCutter(data Batches, reader *dataset.Reader, dtype ir.DType) (*cutter, error) {
	if data == nil || data.Len() < 1 {
		return nil, errors.New("there is no Data")
	}
	c := &cutter{data: data, reader: reader, dtype: dtype}
	for i := range data.Len() {
		if err := c.load(i); err != nil {
			return nil, err
		}
		c.parts, c.rows = append(c.parts, c.set.Lengths(c.set.Rows)), c.rows+c.set.Rows
	}
	return c, nil
}

func (c *cutter) load(part int) error {
	if c.set != nil && c.open == part {
		return nil
	}
	c.set, c.open = nil, part
	tensors, err := c.data.Batch(part)
	if err == nil {
		c.set, err = c.reader.Open(tensors)
	}
	if err == nil && part < len(c.parts) && !maps.Equal(c.parts[part], c.set.Lengths(c.set.Rows)) {
		c.set, err = nil, errors.New("its shapes have changed since it was first read")
	}
	if err != nil && c.data.Len() > 1 {
		return fmt.Errorf("batch %d: %w", part, err)
	}
	return err
}

// common returns the lengths, the rows aside, that all the parts share.
func (c *cutter) common() ir.Lengths {
	common := maps.Clone(c.parts[0])
	for _, part := range c.parts {
		maps.DeleteFunc(common, func(axis string, length ir.Dim) bool { return axis == ir.RowsName || part[axis] != length })
	}
	return common
}

// cut sets the most rows of a batch.
func (c *cutter) cut(size int) {
	c.size, c.ends = size, nil
	end := 0
	for _, part := range c.parts {
		end += (int(part[ir.RowsName])-1)/size + 1
		c.ends = append(c.ends, end)
	}
}

func (c *cutter) count() int { return c.ends[len(c.ends)-1] }

func (c *cutter) locate(batch int) (part, start, rows int) {
	if part = sort.SearchInts(c.ends, batch+1); part > 0 {
		batch -= c.ends[part-1]
	}
	return part, batch * c.size, min(c.size, int(c.parts[part][ir.RowsName])-batch*c.size)
}

func (c *cutter) lengths(batch int) ir.Lengths {
	part, _, rows := c.locate(batch)
	lengths := maps.Clone(c.parts[part])
	lengths[ir.RowsName] = ir.Dim(rows)
	return lengths
}

// read returns the inputs of a batch, and then any weight, or if there are several batches whether it is the first.
func (c *cutter) read(batch int) ([][]byte, error) {
	part, start, count := c.locate(batch)
	if err := c.load(part); err != nil {
		return nil, err
	}
	var rows []int // nil for all
	for i := 0; i < count && count < c.set.Rows; i++ {
		rows = append(rows, start+i)
	}
	arrays, err := c.set.Read(rows)
	last := float64(1 - min(batch, 1))
	if c.weights != nil {
		last = c.weights[part]
	} else if c.count() == 1 {
		return arrays, err
	}
	return append(arrays[:len(arrays):len(arrays)], backend.Encode(c.dtype, []float64{last})), err
}

// total returns the sum or the maximum, over the batches, of the output of f. That takes the parameters and then what read gives.
func (c *cutter) total(f *ir.Func, op ir.Op, params [][]byte, on *engine.Backend) (total []float64, err error) {
	needed := f.Needed(0)
	program, err := engine.Compile((*engine.Function)(f.WithInputs(needed...)), on)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	if op == ir.Sum {
		op = ir.Add
	} else {
		op = ir.Max
		defer c.cut(c.size)
		c.cut(max(c.size, 2)) // a batch of one row would pass any check of checkOwnRows
	}
	for batch := range c.count() {
		arrays, err := c.read(batch)
		if err != nil {
			return nil, err
		}
		all, lengths := append(params[:len(params):len(params)], arrays...), c.lengths(batch)
		args := make([]tensor.Tensor, len(needed))
		for i, at := range needed {
			args[i] = tensors.New(c.dtype, lengths.Shape(f.Inputs()[at].Shape).At(1), all[at])
		}
		outputs, err := program.Run(args...)
		if err != nil {
			return nil, err
		}
		values, err := gorgon.FloatsOf(outputs[0])
		if err != nil {
			return nil, err
		}
		for i, x := range total {
			values[i] = op.Eval(x, values[i], 0)
		}
		total = values
	}
	return total, nil
}
