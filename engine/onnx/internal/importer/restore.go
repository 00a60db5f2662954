package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// By default PyTorch's exporters store transposed and rearranged copies of parameters, and store equal
// ones once. Where the file shows what was done it is undone here, and the values stay the same.

// restore returns an initialiser as one node should see it.
func (w *weights) restore(u use, v *value) *value {
	if v == nil || v.weight == nil || v.stored.Name != u.node.Input[u.input] {
		return v
	}
	var weight func() expr.Value
	if w.origin.derived(v.stored.Name) {
		weight = w.underived(u, v)
	} else {
		weight = w.unmerged(u, v)
	}
	if weight == nil {
		return v
	}
	return &value{typ: v.typ, shape: v.shape, stored: v.stored, weight: weight}
}

// unmerged gives a node its own parameter, where the newer exporter has put in an equal one.
func (w *weights) unmerged(u use, v *value) func() expr.Value {
	p := w.origin
	op, names := p.call(u.node)
	var places []int // of the node's inputs that stand for the names
	for i, input := range u.node.Input {
		if p.kinds[input] != "" {
			places = append(places, i)
		}
	}
	switch {
	case op == "addmm":
		slices.Reverse(names)
	case op == "linear" && len(names) == 2 && len(places) == 1 && (u.node.OpType == "Add" || u.input == 2):
		names = names[1:]
	case op == "linear" && len(names) == 2 && len(places) == 1:
		names = names[:1]
	}
	if len(names) != len(places) || !slices.Contains(places, u.input) {
		return nil
	}
	name := names[slices.Index(places, u.input)]
	if name != v.stored.Name && p.stored[name] {
		return nil
	}
	return func() expr.Value {
		x := w.declare(parameter{name: name, shape: v.shape, source: v.stored}, p.role(&pb.Tensor{Name: name, DataType: v.typ}))
		if tied := p.module(u.node) + name[strings.LastIndex(name, ".")+1:]; p.kinds[tied] == "PARAMETER" && !p.stored[tied] && !p.mentioned[tied] {
			if _, found := w.c.Lookup(tied); !found {
				w.c.Alias(x, tied)
			}
		}
		return x
	}
}

// underived makes a derived initialiser a function of the parameters that it came from.
func (w *weights) underived(u use, v *value) func() expr.Value {
	if uses := w.origin.uses[v.stored.Name]; w.origin.torchScript && len(uses) > 0 {
		// A module's later calls have other names.
		u = uses[max(slices.IndexFunc(uses, func(u use) bool { return u.node.OpType != "Identity" }), 0)]
	}
	switch op := u.node.OpType; {
	case (op == "MatMul" || op == "Gemm" && !transposesB(u.node)) && u.input == 1 && v.rank() == 2:
		return w.untransposed(u.node, v)
	case (op == "LSTM" || op == "GRU" || op == "RNN") && u.input >= inputWeights && u.input <= biases:
		return w.unpacked(u, v)
	case u.input == 1 && v.rank() > 1 && size(v.shape) == float64(slices.Max(v.shape)):
		if name := w.origin.channelVector(u.node); name != "" {
			return func() expr.Value {
				return w.declare(parameter{name: name, shape: []int{slices.Max(v.shape)}, source: v.stored}, trainable).Reshape(v.shape...)
			}
		}
	}
	return nil
}

func transposesB(n *pb.Node) bool {
	return slices.ContainsFunc(n.Attribute, func(a *pb.Attribute) bool { return a.Name == "transB" && a.GetI() != 0 })
}

// channelVector names the parameter of a PReLU or a GroupNorm that a node reads.
func (p *provenance) channelVector(n *pb.Node) string {
	module := p.module(n)
	grouped := slices.ContainsFunc(p.scopes[module], func(m *pb.Node) bool { return m.OpType == "InstanceNormalization" })
	name := map[string]string{"PRelu": "weight", "Mul": "weight", "Add": "bias"}[n.OpType]
	if name == "" || n.OpType != "PRelu" && !grouped || p.derived(module+name) {
		return ""
	}
	return module + name
}

// linearWeight names the weight of the Linear layer that a product stems from.
func (p *provenance) linearWeight(n *pb.Node) string {
	if !p.torchScript {
		if op, names := p.call(n); op == "linear" && len(names) > 0 && !strings.HasSuffix(names[0], "bias") {
			return names[0]
		}
		return ""
	}
	module := p.module(n)
	for _, next := range p.uses[n.Output[0]] {
		for _, input := range next.node.Input {
			if layer, found := strings.CutSuffix(input, "bias"); found && next.node.OpType == "Add" && p.module(next.node) == module {
				return layer + "weight"
			}
		}
	}
	if len(p.scopes[module]) == 1 {
		return module + "weight"
	}
	return ""
}

func (w *weights) untransposed(n *pb.Node, v *value) func() expr.Value {
	rows, columns := v.shape[1], v.shape[0]
	p := parameter{w.origin.linearWeight(n), []int{rows, columns}, v.stored, func(i int) int { return i%columns*rows + i/columns }}
	if p.name == "" {
		return nil
	}
	return func() expr.Value {
		for _, table := range w.made { // the older exporter leaves no other sign that a head is tied to an embedding
			looksUp := slices.ContainsFunc(w.origin.uses[table.name], func(u use) bool { return u.node.OpType == "Gather" })
			if w.origin.torchScript && looksUp && w.same(table, p) {
				x, _ := w.c.Lookup(table.name)
				if _, found := w.c.Lookup(p.name); !found {
					w.c.Alias(x, p.name)
				}
				return x.T()
			}
		}
		return w.declare(p, trainable).T()
	}
}

// unpacked parts a recurrent layer's tensor by direction, and puts the gates in PyTorch's order.
func (w *weights) unpacked(u use, v *value) func() expr.Value {
	module, op := w.origin.module(u.node), u.node.OpType
	layers := slices.DeleteFunc(slices.Clone(w.origin.scopes[module]), func(n *pb.Node) bool { return n.OpType != op })
	name := func(stem string, direction int) string {
		return fmt.Sprintf("%s%s_l%d%s", module, stem, slices.Index(layers, u.node), []string{"", "_reverse"}[direction])
	}
	gates := map[string][]int{"RNN": {0}, "GRU": {1, 0, 2}, "LSTM": {0, 3, 1, 2}}[op] // PyTorch's number for each of ONNX's
	stems := map[int][]string{inputWeights: {"weight_ih"}, stateWeights: {"weight_hh"}, biases: {"bias_ih", "bias_hh"}}[u.input]
	if v.rank() != 4-len(stems) || v.shape[0] > 2 || v.shape[1]%(len(stems)*len(gates)) != 0 || w.origin.derived(name(stems[0], 0)) {
		return nil
	}
	shape := with(v.shape[1:], 0, v.shape[1]/len(stems))
	whole := int(size(shape))
	block := whole / len(gates)
	return func() expr.Value {
		var parts []expr.Value
		for i := range v.shape[0] * len(stems) {
			place := func(j int) int { return i*whole + slices.Index(gates, j/block)*block + j%block }
			own := w.declare(parameter{name(stems[i%len(stems)], i/len(stems)), shape, v.stored, place}, trainable).Split(0, len(gates))
			for _, gate := range gates {
				parts = append(parts, own[gate])
			}
		}
		return expr.Concat(0, parts[0], parts[1:]...).Reshape(v.shape...)
	}
}
