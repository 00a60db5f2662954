package gorgon

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Gorgonia answers a constructor with an old node if the two hash alike, and many hashes leave out
// something that matters. The new node is lost, but the graph lists its edges again, so it is known how
// often each node was asked for. One that was asked for twice is refused if it could have been two.

// hidden returns an unexported field of a struct.
func hidden[Field, Struct any](s *Struct, name string) Field {
	field, _ := reflect.TypeFor[Struct]().FieldByName(name)
	return *(*Field)(unsafe.Add(unsafe.Pointer(s), field.Offset))
}

// history is what a graph remembers of how it was built.
type history struct {
	graph    *gorgonia.ExprGraph
	readers  map[*gorgonia.Node]gorgonia.Nodes // of each node, once for each time that they were asked for
	leaves   map[*gorgonia.Node]int            // how often each node without operands was
	collided map[uint32]gorgonia.Nodes         // different nodes with one hash
}

func (im *importer) historyOf(g *gorgonia.ExprGraph) *history {
	if im.history != nil && im.history.graph == g {
		return im.history
	}
	h := &history{
		graph:    g,
		readers:  hidden[map[*gorgonia.Node]gorgonia.Nodes](g, "to"),
		leaves:   map[*gorgonia.Node]int{},
		collided: hidden[map[uint32]gorgonia.Nodes](g, "evac"),
	}
	for _, leaf := range hidden[gorgonia.Nodes](g, "leaves") {
		h.leaves[leaf]++
	}
	im.history = h
	return h
}

func occurrences(list gorgonia.Nodes, n *gorgonia.Node) (count int) {
	for _, other := range list {
		if other == n {
			count++
		}
	}
	return count
}

func (h *history) askedTwice(n *gorgonia.Node) bool {
	operands := children(n)
	if len(operands) == 0 {
		return h.leaves[n] > 1
	}
	least := slices.MinFunc(operands, func(x, y *gorgonia.Node) int { return len(h.readers[x]) - len(h.readers[y]) })
	return occurrences(h.readers[least], n) > occurrences(operands, least)
}

// uses returns the readers of the value of n, less those that only report it or differentiate it.
func (h *history) uses(n *gorgonia.Node) gorgonia.Nodes {
	return slices.DeleteFunc(slices.Clone(h.readers[n]), func(reader *gorgonia.Node) bool {
		return readsOnlyShape(reader) || typeName(reader) == "readOp" || strings.Contains(typeName(reader), "Diff")
	})
}

// checkMerges refuses a node that may be standing for two, among those that the function has reached.
func (im *importer) checkMerges(outputs gorgonia.Nodes) {
	for _, n := range im.reached {
		if n.Graph() == nil {
			continue
		}
		if err := im.merged(im.historyOf(n.Graph()), n, slices.Contains(outputs, n)); err != nil {
			im.Label = inputName(n, max(slices.Index(im.inputs, n), 0))
			im.Fail(err)
			return
		}
	}
}

func (im *importer) merged(h *history, n *gorgonia.Node, isOutput bool) error {
	if n.Op() != nil && im.isInput(n) { // its value is given
		return nil
	}
	if h.askedTwice(n) {
		if why := confusion(n); why != "" {
			return errors.New("it was built twice, and Gorgonia " + why)
		}
		for _, operand := range children(n) {
			if twins := h.collided[operand.Hashcode()]; len(twins) > 1 {
				return fmt.Errorf("it was built twice, and Gorgonia confuses what is built on %s and %s, which have the same hash; pass one through ops.Distinct", twins[0].Name(), twins[1].Name())
			}
		}
	}
	switch {
	case isLogSoftmax(n) && !h.loggedInProduct(n):
		if readers := logSoftmaxReaders(h.uses(n)); readers > 1 || isOutput && readers > 0 {
			return errors.New("it is a log-softmax with several readers, and Gorgonia's Log makes one of a softmax under its other readers; use ops.Softmax with ops.Log, or ops.LogSoftmax")
		}
	case strings.HasPrefix(typeName(n), "constant"):
		return im.mergedConstant(n, h.uses(n))
	}
	return nil
}

// loggedInProduct reports whether n was a softmax p that only Log(p*y) has read. Gorgonia makes
// a log-softmax of it, adds that to log(y), and leaves the product behind as a mark.
func (h *history) loggedInProduct(n *gorgonia.Node) bool {
	uses := h.uses(n)
	is := func(reader *gorgonia.Node, symbol string) bool {
		return typeName(reader) == "elemBinOp" && strings.HasPrefix(reader.Op().String(), symbol)
	}
	return len(uses) == 2 && is(uses[0], "⊙") && is(uses[1], "+") && len(h.readers[uses[0]]) == 0 &&
		slices.ContainsFunc(children(uses[1]), func(logarithm *gorgonia.Node) bool {
			return logarithm != n && (typeName(logarithm) == "elemUnaryOp" || isLogSoftmax(logarithm))
		})
}

// logSoftmaxReaders counts the different readers, less those that the importer mends.
func logSoftmaxReaders(readers gorgonia.Nodes) int {
	counted := map[*gorgonia.Node]bool{}
	for _, reader := range readers {
		if typeName(reader) != "elemUnaryOp" || !slices.Contains([]string{"log2", "sqrt", "invSqrt"}, reader.Op().String()) {
			counted[reader] = true
		}
	}
	return len(counted)
}

// mergedConstant has only the uses to go by, since a constant joins the graph at its first.
func (im *importer) mergedConstant(n *gorgonia.Node, uses gorgonia.Nodes) error {
	if len(uses) < 2 {
		return nil
	}
	text := fmt.Sprint(n.Value())
	if _, isTensor := n.Value().(tensor.Tensor); isTensor && (strings.Contains(text, "...") || strings.Contains(text, "\n.\n")) {
		return errors.New("it is used twice, and Gorgonia merges constants that differ only where their printed text is cut short; use ops.Const")
	}
	named := n.Name() != text && n.Name() != fmt.Sprint(n.Value().Data())
	if named && len(slices.DeleteFunc(uses, func(reader *gorgonia.Node) bool { return im.values[reader] == nil })) > 1 {
		return errors.New("it is used twice, and Gorgonia merges constants that share a name; leave out the name, or use ops.Const")
	}
	return nil
}

// confusion says which other node Gorgonia could have taken for n, and what to use. It is empty if there is none.
func confusion(n *gorgonia.Node) string {
	const apart = "; pass the operand of each through ops.Distinct"
	if n.Op() == nil {
		return "merges inputs of one shape that share a name or have none; use ops.Input, with a name for each"
	}
	switch op := attributesOf(n); typeName(n) {
	case "softmaxOp":
		return "takes the softmax and the log-softmax of a node for the same; use ops.Softmax and ops.LogSoftmax"
	case "randomOp":
		if d := distributionOf(op); d.Kind != Binomial || d.B > 0 && d.B < 1 {
			return "merges random nodes whose arguments print alike; use ops.Uniform, ops.Normal or ops.Binomial"
		}
	case "dropoutOp":
		if op.flag("isTraining") {
			return "merges the Dropouts of a node, at any rates" + apart
		}
	case "sparsemaxOp":
		if len(n.Shape()) > 1 {
			return "merges the Sparsemaxes of a node, along any axes" + apart
		}
	case "BatchNormOp", "GroupNormOp":
		return "merges the normalisations of a node, whatever their mode, statistics and epsilon" + apart
	case "maxPoolOp", "avgPoolOp":
		if op.pair("strideH", "strideW") != [2]int{1, 1} {
			return "merges the pools of a node that differ only in padding" + apart
		}
	case "im2colOp":
		if hasDilatedTwin(n, op) {
			return "merges the convolutions of a node that differ only in dilation" + apart
		}
	case "sliceOp":
		if s, ok := n.Op().(tensor.Slice); ok && !op.FieldByName("Slice").IsNil() && hasSliceTwin(s, children(n)[0].Shape()[op.number("along")]) {
			return "merges slices whose bounds differ by 256; use ops.Slice"
		}
	}
	return ""
}

// hasDilatedTwin reports whether another dilation would give the patches the same shape.
func hasDilatedTwin(n *gorgonia.Node, op attributes) bool {
	size, stride, pad, dilation := op.pair("h", "w"), op.pair("strideH", "strideW"), op.pair("padH", "padW"), op.pair("dilationH", "dilationW")
	for axis, length := range children(n)[0].Shape()[2:] {
		for _, other := range []int{dilation[axis] - 1, dilation[axis] + 1} {
			room := length + 2*pad[axis] - other*(size[axis]-1) - 1
			if size[axis] > 1 && other > 0 && room >= 0 && room/stride[axis]+1 == n.Shape()[1+axis] {
				return true
			}
		}
	}
	return false
}

// hasSliceTwin reports whether an axis has another slice of as many elements, whose bounds have the same low bytes.
func hasSliceTwin(s tensor.Slice, length int) bool {
	const period = 256
	step := max(s.Step(), 1)
	gaps := (min(s.End(), length) - s.Start() - 1) / step
	return s.Start() >= period || s.Start()+period+gaps*step < length || gaps > 0 && (step > period || s.Start()+gaps*(step+period) < length)
}
