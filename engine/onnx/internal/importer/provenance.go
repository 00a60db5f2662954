package importer

import (
	"maps"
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

// setting reports whether the value only adjusts its op, as a bound or an exponent does.
func (u use) setting() bool {
	return u.input > 0 && slices.Contains([]string{"Clip", "Dropout", "OneHot", "Pad", "Pow", "Range", "Resize"}, u.node.OpType)
}

// provenance is what a file tells of where its initialisers came from.
type provenance struct {
	torchScript bool              // whether PyTorch's older exporter wrote it
	kinds       map[string]string // from the newer one: PARAMETER, BUFFER and so on, by PyTorch's names
	infos       map[string]*pb.ValueInfo
	uses        map[string][]use
	outputs     map[string]bool
	targets     map[string]string     // PyTorch's name for each placeholder of the exported program
	mentioned   map[string]bool       // those that some node says it reads
	scopes      map[string][]*pb.Node // by the module that made them
	stored      map[string]bool       // the initialisers
	norms       int
	rewritten   bool // whether a node that reads a parameter has lost the record of its origin
}

var (
	signatureLine = regexp.MustCompile(`(?m)^(\w+): (\w+) target='([^']+)'`)
	atenOp        = regexp.MustCompile(`target=torch\.ops\.aten\.(\w+)`)
	argumentName  = regexp.MustCompile(`%(\w+)`)
	quotedName    = regexp.MustCompile(`'([^']*)'`)
)

func trace(file *pb.Model) *provenance {
	p := &provenance{kinds: map[string]string{}, infos: map[string]*pb.ValueInfo{}, uses: map[string][]use{}, outputs: map[string]bool{}}
	p.targets, p.mentioned, p.scopes, p.stored = map[string]string{}, map[string]bool{}, map[string][]*pb.Node{}, map[string]bool{}
	graph := file.Graph
	for _, line := range signatureLine.FindAllStringSubmatch(entry(graph.MetadataProps, "pkg.torch.export.ExportedProgram.graph_signature"), -1) {
		p.kinds[line[3]], p.targets[line[1]] = line[2], line[3]
	}
	p.torchScript = file.ProducerName == "pytorch" && len(graph.MetadataProps) == 0
	for _, info := range slices.Concat(graph.ValueInfo, graph.Input) {
		p.infos[info.Name] = info
	}
	for _, port := range graph.Output {
		p.outputs[port.Name] = true
	}
	for _, t := range graph.Initializer {
		p.stored[t.Name] = true
	}
	p.index(graph)
	return p
}

func (p *provenance) index(graph *pb.Graph) {
	for _, n := range graph.GetNode() {
		for i, name := range n.Input {
			p.uses[name] = append(p.uses[name], use{n, i})
		}
		op, names := p.call(n)
		p.rewritten = p.rewritten || op == "" && slices.ContainsFunc(n.Input, func(name string) bool { return p.kinds[name] == "PARAMETER" })
		for _, name := range names {
			p.mentioned[name] = true
		}
		p.scopes[p.module(n)] = append(p.scopes[p.module(n)], n)
		if n.OpType == "BatchNormalization" {
			p.norms++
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
	case len(p.kinds) > 0 && !p.fromParameters(t.Name):
		return plainConstant
	case len(p.kinds) == 0 && !p.torchScript && (len(t.Dims) == 0 || slices.ContainsFunc(p.uses[t.Name], use.setting)):
		return plainConstant
	}
	return trainable
}

// fromParameters reports whether the newer exporter has computed an initialiser from parameters. It records
// only the last step of that, so a layer's weight counts too if the module has parameters that the file lacks.
func (p *provenance) fromParameters(name string) bool {
	sources := quotedName.FindAllStringSubmatch(entry(p.infos[name].GetMetadataProps(), "pkg.onnxscript.optimizer.folded_from"), -1)
	if slices.ContainsFunc(sources, func(source []string) bool { return p.kinds[source[1]] == "PARAMETER" }) {
		return true
	}
	return p.kinds[name] == "" && slices.ContainsFunc(p.uses[name], func(u use) bool {
		module := p.module(u.node)
		weighs := slices.Contains([]string{"Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN"}, u.node.OpType) && u.input >= 1 && u.input <= 3
		several := slices.ContainsFunc(p.infos[name].GetType().GetTensorType().GetShape().GetDim(), func(d *pb.Dimension) bool { return d.GetDimValue() > 1 })
		if !weighs && (len(sources) == 0 || !several || !slices.Contains([]string{"Add", "Mul", "Expand", "Concat"}, u.node.OpType)) {
			return false
		}
		for target, kind := range p.kinds {
			if kind == "PARAMETER" && !p.stored[target] && strings.HasPrefix(target, module) && (weighs || !strings.Contains(target[len(module):], ".")) {
				return true
			}
		}
		return false
	})
}

// derived reports whether a parameter has a name of the exporter's making.
func (p *provenance) derived(name string) bool {
	return p.torchScript && (strings.HasPrefix(name, "onnx::") || strings.HasPrefix(name, "/")) || len(p.kinds) > 0 && p.kinds[name] == ""
}

func (p *provenance) foldsNorms() bool {
	norms, lost := 0, false
	for name := range p.kinds {
		if module, found := strings.CutSuffix(name, "running_mean"); found {
			norms, lost = norms+1, lost || !p.stored[name] && !p.mentioned[module+"running_var"]
		}
	}
	for name := range p.stored {
		if p.torchScript && strings.HasPrefix(name, "onnx::Conv_") && slices.ContainsFunc(p.uses[name], func(u use) bool { return u.input == 2 }) {
			return true
		}
	}
	return lost && norms > p.norms
}

// sharedBias names a folded bias that several convolutions read, if there is one. onnxscript 0.5 names such a
// bias for the layer's input, so of two layers with one input, as in a ResNet, one gets the other's.
func (p *provenance) sharedBias() string {
	for _, name := range slices.Sorted(maps.Keys(p.stored)) {
		uses := p.uses[name]
		if p.derived(name) && len(uses) > 1 && !slices.ContainsFunc(uses, func(u use) bool { return u.input != 2 || u.node.Input[0]+"_bias" != name }) {
			return name
		}
	}
	return ""
}

// call returns the op of PyTorch that a node stems from, and the parameters and buffers that it was given.
func (p *provenance) call(n *pb.Node) (op string, names []string) {
	text := entry(n.MetadataProps, "pkg.torch.onnx.fx_node")
	for _, argument := range argumentName.FindAllStringSubmatch(text, -1) {
		if name := p.targets[argument[1]]; name != "" {
			names = append(names, name)
		}
	}
	if match := atenOp.FindStringSubmatch(text); match != nil {
		op = match[1]
	}
	return op, names
}

// module returns the prefix of the parameters of the module that made a node, such as "layer1.0.conv1.".
func (p *provenance) module(n *pb.Node) string {
	if scopes := quotedName.FindAllStringSubmatch(entry(n.MetadataProps, "pkg.torch.onnx.name_scopes"), -1); len(scopes) > 2 {
		return scopes[len(scopes)-2][1] + "."
	}
	prefix, parts := "", strings.Split(n.Name, "/") // such as /layer1/layer1.0/conv1/Conv
	for i := 1; p.torchScript && i < len(parts)-1; i++ {
		if i == len(parts)-2 || !strings.HasPrefix(parts[i+1], parts[i]+".") {
			prefix += parts[i] + "."
		}
	}
	return prefix
}
