package importer

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"math"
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

// declare adds a parameter, unless it has been. One that the file holds under that name is taken from there.
func (w *weights) declare(p parameter, role role) expr.Value {
	if own := w.byName[p.name]; own != nil && own.stored != nil && slices.Equal(own.shape, p.shape) {
		p.source, p.place = own.stored, nil
	}
	if at := slices.IndexFunc(w.made, func(q parameter) bool { return q.name == p.name }); at >= 0 && w.same(w.made[at], p) {
		x, _ := w.c.Lookup(p.name)
		return x
	}
	x := w.c.Param(p.name, nil, p.shape...)
	if role == statistic {
		w.c.Freeze(x)
	}
	w.made = append(w.made, p)
	return x
}

// values returns a parameter's elements by their place.
func (w *weights) values(p parameter) func(i int) float64 {
	data := w.c.bytes(p.source)
	return func(i int) float64 {
		if p.place != nil {
			i = p.place(i)
		}
		return element(p.source.DataType, data, i).real
	}
}

func (w *weights) same(p, q parameter) bool {
	if !slices.Equal(p.shape, q.shape) || p.source == q.source && p.place == nil && q.place == nil {
		return slices.Equal(p.shape, q.shape)
	}
	first, second := w.values(p), w.values(q)
	for i := range int(size(p.shape)) {
		if math.Float64bits(first(i)) != math.Float64bits(second(i)) {
			return false
		}
	}
	return true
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
		w.c.check(param.Value.Fill(w.values(p)))
	}
}

// notes says where the parameters are not those of the exported module.
func (w *weights) notes() (notes []string) {
	var derived, lost []string
	for _, p := range w.made {
		if w.origin.derived(p.name) {
			derived = append(derived, p.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.origin.kinds)) {
		used := w.origin.mentioned[name] || w.origin.rewritten // or else it is tied to another, or idle
		if _, found := w.c.Lookup(name); !found && used && w.origin.kinds[name] == "PARAMETER" && w.byName[name] == nil {
			lost = append(lost, name)
		}
	}
	remedy := "export with optimize=False"
	if w.origin.torchScript {
		remedy = "export with do_constant_folding=False"
	}
	const consequence = ", so the gradient and the Hessian are in other parameters than the module's; to keep those, "
	switch {
	case w.origin.foldsNorms():
		notes = append(notes, "the exporter has folded batch norms into the layers before them"+consequence+remedy)
	case len(derived) > 0:
		notes = append(notes, fmt.Sprintf("the exporter has computed %d parameters, such as %q, from others%s%s", len(derived), derived[0], consequence, remedy))
	case len(lost) > 0:
		notes = append(notes, fmt.Sprintf("the exporter has merged or removed %d parameters, such as %q%s%s", len(lost), lost[0], consequence, remedy))
	}
	if name := w.origin.sharedBias(); name != "" {
		notes = append(notes, fmt.Sprintf("the exporter has given several layers the one bias %q, so the file's values are not the module's; %s", name, remedy))
	}
	return notes
}
