package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/violin/violin/engine/onnx/internal/pb"
)

type role int

const (
	plainConstant role = iota
	statistic          // kept by name, and not trained
	trainable
)

// use is a place where a node reads a value.
type use struct {
	node  *pb.Node
	input int
}

// provenance is what a file tells of where its initialisers came from.
type provenance struct {
	torchScript bool              // whether PyTorch's older exporter wrote it
	kinds       map[string]string // from the newer one: PARAMETER, BUFFER and so on, by PyTorch's names
	infos       map[string]*pb.ValueInfo
	uses        map[string][]use
	outputs     map[string]bool
}

var signatureLine = regexp.MustCompile(`(?m)^(\w+): (\w+) target='([^']+)'`)

func trace(file *pb.Model) *provenance {
	p := &provenance{kinds: map[string]string{}, infos: map[string]*pb.ValueInfo{}, uses: map[string][]use{}, outputs: map[string]bool{}}
	graph := file.Graph
	for _, line := range signatureLine.FindAllStringSubmatch(entry(graph.MetadataProps, "pkg.torch.export.ExportedProgram.graph_signature"), -1) {
		p.kinds[line[3]] = line[2]
	}
	p.torchScript = file.ProducerName == "pytorch" && len(graph.MetadataProps) == 0
	for _, info := range slices.Concat(graph.ValueInfo, graph.Input) {
		p.infos[info.Name] = info
	}
	for _, port := range graph.Output {
		p.outputs[port.Name] = true
	}
	p.index(graph)
	return p
}

func (p *provenance) index(graph *pb.Graph) {
	for _, n := range graph.GetNode() {
		for i, name := range n.Input {
			p.uses[name] = append(p.uses[name], use{n, i})
		}
		for _, a := range n.Attribute {
			p.index(a.G)
		}
	}
}

func (p *provenance) role(t *pb.Tensor) role {
	running := strings.HasSuffix(t.Name, "running_mean") || strings.HasSuffix(t.Name, "running_var") ||
		slices.ContainsFunc(p.uses[t.Name], func(u use) bool { return u.node.OpType == "BatchNormalization" && u.input >= 3 })
	switch {
	case !isReal(t.DataType):
		return plainConstant
	case p.kinds[t.Name] == "PARAMETER":
		return trainable
	case running || p.kinds[t.Name] == "BUFFER":
		return statistic
	case len(p.kinds) > 0 || len(t.Dims) == 0 && !p.torchScript:
		return plainConstant
	}
	return trainable
}
