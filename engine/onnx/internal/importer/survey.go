package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/violin/violin/engine/onnx/internal/pb"
)

// newestOpset is the last whose changes the table follows.
const newestOpset = 26

type functionName struct{ domain, name, overload string }

func functionsOf(file *pb.Model) map[functionName]*pb.Function {
	functions := map[functionName]*pb.Function{}
	for _, f := range file.Functions {
		functions[functionName{f.Domain, f.Name, f.Overload}] = f
	}
	return functions
}

func callee(n *pb.Node) functionName { return functionName{n.Domain, n.OpType, n.Overload} }

func standard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// opsetOf returns the version of the standard ops, or 0.
func opsetOf(imports []*pb.Opset) int64 {
	for _, set := range imports {
		if standard(set.Domain) {
			return set.Version
		}
	}
	return 0
}

// surveyor lists all that a file uses and we lack.
type surveyor struct {
	functions map[functionName]*pb.Function
	seen      map[*pb.Function]bool
	lacking   map[string]bool
}

func survey(file *pb.Model, functions map[functionName]*pb.Function) error {
	s := surveyor{functions, map[*pb.Function]bool{}, map[string]bool{}}
	s.graph(file.Graph, opsetOf(file.OpsetImport))
	if len(s.lacking) == 0 {
		return nil
	}
	return errors.New("the model uses what violin does not support: " + strings.Join(slices.Sorted(maps.Keys(s.lacking)), "; "))
}

func (s surveyor) lack(format string, args ...any) { s.lacking[fmt.Sprintf(format, args...)] = true }

func (s surveyor) elementType(t elementType) {
	if !supported(t) {
		s.lack("%s", describeType(t))
	}
}

func (s surveyor) graph(graph *pb.Graph, opset int64) {
	if len(graph.SparseInitializer) > 0 {
		s.lack("sparse initialisers")
	}
	for _, t := range graph.Initializer {
		s.elementType(t.DataType)
	}
	for _, port := range graph.Input {
		if t := port.GetType().GetTensorType(); t != nil {
			s.elementType(t.ElemType)
		}
	}
	s.nodes(graph.Node, opset)
}

func (s surveyor) nodes(nodes []*pb.Node, opset int64) {
	for _, n := range nodes {
		for _, a := range n.Attribute {
			if a.G != nil {
				s.graph(a.G, opset)
			}
		}
		f := s.functions[callee(n)]
		switch op, known := ops[n.OpType]; {
		case f != nil:
			if !s.seen[f] {
				s.seen[f] = true
				s.nodes(f.Node, opsetOf(f.OpsetImport))
			}
		case !standard(n.Domain):
			s.lack("the op %q of the domain %q", n.OpType, n.Domain)
		case !known:
			s.lack("the op %q", n.OpType)
		case opset > newestOpset || opset < 1:
			s.lack("opset %d (the newest that it reads is %d)", opset, newestOpset)
		case opset < op.since:
			s.lack("%s before opset %d", n.OpType, op.since)
		default:
			for _, a := range n.Attribute {
				s.attribute(n.OpType, a)
			}
		}
	}
}

func (s surveyor) attribute(op string, a *pb.Attribute) {
	if err := ops[op].accepts(a); err != nil {
		s.lack("%s's %v", op, err)
	}
	switch {
	case a.T != nil:
		s.elementType(a.T.DataType)
	case op == "Cast" && a.Name == "to" && a.RefAttrName == "":
		s.elementType(elementType(a.GetI()))
	}
}
