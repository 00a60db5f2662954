// Package safetensors reads and writes safetensors files of floating-point tensors.
package safetensors

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/nlpodyssey/safetensors"

	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/comm"
)

// File is what a safetensors file holds.
type File struct {
	Metadata map[string]string
	Tensors  map[string]Tensor
	// Ranks, unless it is nil, all call Write. They all read the tensors, and the first writes them.
	Ranks *comm.Group
}

// Tensor holds its values in row-major order. Type is how the file stores them.
type Tensor struct {
	Type   Type
	Shape  []int
	Values []float64
	// Stored, if set, stands for Values in a file that is written. It gives the bytes
	// when their turn comes, so that a large tensor need never be whole in memory.
	Stored io.WriterTo
}

// Write replaces the file at path in one step.
func (f File) Write(path string) (err error) {
	encoded := false
	if f.Ranks.Rank() == 0 {
		err = atomicfile.Write(path, func(w io.Writer) error {
			encoded = true
			return f.encode(w)
		})
	}
	if !encoded && f.Ranks != nil {
		err = cmp.Or(err, f.encode(io.Discard))
	}
	return f.Ranks.Agree(err)
}

func (f File) encode(w io.Writer) error {
	out, views := &output{to: w}, make(map[string]view, len(f.Tensors))
	for name, t := range f.Tensors {
		views[name] = view{t, name, out}
	}
	err := safetensors.SerializeToWriter(views, f.Metadata, out)
	return cmp.Or(out.err, err)
}

// output keeps its first error and goes on taking bytes, since other ranks wait for this one to read every tensor.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(data []byte) (int, error) {
	if o.err == nil {
		_, o.err = o.to.Write(data)
	}
	return len(data), nil
}

// view encodes a tensor only when the writer comes to it.
type view struct {
	tensor Tensor
	name   string
	out    *output
}

func (v view) DType() safetensors.DType { return dtypes[v.tensor.Type] }

// Data writes the bytes itself, piece by piece, where the library would write what it returns.
func (v view) Data() []byte {
	source := v.tensor.Stored
	if source == nil {
		source = bytes.NewReader(v.tensor.Type.encode(v.tensor.Values))
	}
	written, err := source.WriteTo(v.out)
	if err == nil && uint64(written) != v.DataLen() {
		err = fmt.Errorf("tensor %q has shape %v and %d values", v.name, v.tensor.Shape, int(written)/v.tensor.Type.size())
	}
	v.out.err = cmp.Or(v.out.err, err)
	return nil
}

func (v view) DataLen() uint64 {
	length := uint64(v.tensor.Type.size())
	for _, n := range v.Shape() {
		length *= n
	}
	return length
}

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.tensor.Shape))
	for i, length := range v.tensor.Shape {
		shape[i] = uint64(length)
	}
	return shape
}
