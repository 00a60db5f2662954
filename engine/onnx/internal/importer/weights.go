package importer

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/sys/hostmem"
)

// weights makes parameters of initialisers, as the graph first needs each, and fills them in the end.
type weights struct {
	c      *converter
	origin *provenance
	made   []parameter
	byName map[string]*value
}

// parameter is filled from a tensor of the file.
type parameter struct {
	name   string
	shape  []int
	source *pb.Tensor
	place  func(i int) int // of element i in the source; nil if they are in the same order
}

func newWeights(c *converter) *weights {
	return &weights{c: c, origin: trace(c.file), byName: map[string]*value{}}
}

func (w *weights) initialiser(t *pb.Tensor) *value {
	v := w.c.stored(t)
	if role := w.origin.role(t); role != plainConstant && !v.empty() {
		v.weight = func() expr.Value { return w.declare(parameter{name: t.Name, shape: v.shape, source: t}, role) }
	}
	w.byName[t.Name] = v
	return v
}

func (w *weights) declare(p parameter, role role) expr.Value {
	if x, found := w.c.Lookup(p.name); found && slices.ContainsFunc(w.made, func(q parameter) bool { return q.name == p.name && q.source == p.source }) {
		return x // a subgraph is being converted again
	}
	x := w.c.Param(p.name, nil, p.shape...)
	if role == statistic {
		w.c.Freeze(x)
	}
	w.made = append(w.made, p)
	return x
}

// duplicate returns the result of an Identity. PyTorch's older exporter stores parameters that happen
// to be equal once, and gives the others their names this way. They are parameters of their own.
func (w *weights) duplicate(n *node) *value {
	v := n.inputs[0]
	if v.weight == nil || !w.origin.torchScript || !n.wants(0) || strings.HasPrefix(n.source.Output[0], "/") || w.origin.outputs[n.source.Output[0]] {
		return v
	}
	t := v.stored
	return w.initialiser(&pb.Tensor{
		Name: n.source.Output[0], Dims: t.Dims, DataType: t.DataType, RawData: t.RawData, FloatData: t.FloatData, DoubleData: t.DoubleData,
		ExternalData: t.ExternalData, DataLocation: t.DataLocation,
	})
}

func (w *weights) bytes() int64 {
	count := 0.0
	for _, p := range w.made {
		count += size(p.shape)
	}
	return hostmem.Bytes(count * float64(w.c.dtype.Size()))
}

func (w *weights) fill(model *engine.Model) {
	for i, param := range model.Params() {
		p := w.made[i]
		if typ := p.source.DataType; p.place == nil && width(typ) == int(w.c.dtype.Size()) {
			w.c.withBytes(p.source, func(r io.Reader) {
				_, err := bufio.NewReaderSize(r, 1<<16).WriteTo(io.NewOffsetWriter(param.Value, 0))
				w.c.check(err)
			})
			continue
		}
		data := w.c.bytes(p.source)
		w.c.check(param.Value.Fill(func(i int) float64 {
			if p.place != nil {
				i = p.place(i)
			}
			return element(p.source.DataType, data, i).real
		}))
	}
}

func (w *weights) notes() []string { return nil }
