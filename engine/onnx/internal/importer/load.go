// Package importer turns an ONNX file into a model.
//
// It walks the nodes once. A small tensor that no input affects, such as a shape, is worked out
// on the host, with varying lengths as tokens. Everything else becomes a value of package expr.
// Within the package an error is a panic with a refusal, which Load recovers.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"google.golang.org/protobuf/proto"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/sys/hostmem"
)

// converter holds one attempt to import a file.
type converter struct {
	*expr.Graph
	plan
	file      *pb.Model
	folder    string
	functions map[functionName]*pb.Function
	weights   *weights
	place     string
	steps     int
}

// plan holds the choices that a failed attempt may change.
type plan struct {
	dtype   tensor.Dtype
	widen   bool // whether float32 may give way to float64
	lengths map[string]int
	// byPosition takes the varying axes at the same place of different inputs to be one. Exporters
	// often name them apart, or not at all. A run checks that their lengths agree.
	byPosition bool
}

type refusal struct{ error }

var errWiden = errors.New("the model needs float64")

// Load reads a file. A zero dtype leaves the choice to the file.
func Load(path string, dtype tensor.Dtype, lengths map[string]int) (*engine.Model, []string, error) {
	file, err := read(path)
	if err != nil {
		return nil, nil, err
	}
	functions := functionsOf(file)
	if err := survey(file, functions); err != nil {
		return nil, nil, err
	}
	p := plan{dtype: dtype, widen: dtype.Type == nil, lengths: lengths}
	if p.widen {
		p.dtype = precision(file.Graph)
	}
	for {
		c := &converter{Graph: expr.New(p.dtype), plan: p, file: file, folder: filepath.Dir(path), functions: functions}
		model, err := c.model()
		switch {
		case err == nil:
			return model, c.weights.notes(), nil
		case errors.Is(err, errWiden):
			p.dtype = tensor.Float64
		case !p.byPosition && len(file.Graph.Input) > 1 && c.Err() != nil:
			p.byPosition = true
		default:
			return nil, nil, err
		}
	}
}

func read(path string) (*pb.Model, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case info.Size() > math.MaxInt32:
		return nil, errors.New("an ONNX file holds at most 2 GiB; larger weights go in a file beside it")
	}
	if err := hostmem.Reserve(2 * info.Size()); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	file := new(pb.Model)
	if err := proto.Unmarshal(data, file); err != nil || file.Graph == nil || len(file.OpsetImport) == 0 {
		return nil, errors.New("it is not an ONNX model, or it is damaged or cut short")
	}
	return file, nil
}

// precision is float32 if the graph has floats and no doubles. Nodes may yet ask for more.
func precision(graph *pb.Graph) tensor.Dtype {
	var types []elementType
	for _, port := range slices.Concat(graph.Input, graph.Output) {
		types = append(types, port.GetType().GetTensorType().GetElemType())
	}
	for _, t := range graph.Initializer {
		if len(t.Dims) > 0 {
			types = append(types, t.DataType)
		}
	}
	if slices.Contains(types, pb.Tensor_FLOAT) && !slices.Contains(types, pb.Tensor_DOUBLE) {
		return tensor.Float32
	}
	return tensor.Float64
}

// needFloat64 starts again in float64, unless the caller has chosen the precision.
func (c *converter) needFloat64() {
	if c.widen && c.dtype == tensor.Float32 {
		panic(refusal{errWiden})
	}
}

func (c *converter) fail(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if c.place != "" {
		err = fmt.Errorf("%s: %w", c.place, err)
	}
	panic(refusal{err})
}

func (c *converter) check(err error) {
	if err != nil {
		c.fail("%w", err)
	}
}

func (c *converter) at(place string) {
	c.place = place
	c.At(place)
}

func (c *converter) model() (model *engine.Model, err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case refusal: // the builder's error comes first, since its placeholders cause others
			err = cmp.Or(c.Err(), failure.error)
		case runtime.Error: // a rank or a count that the specification rules out
			err = cmp.Or(c.Err(), fmt.Errorf("%s: its inputs and attributes do not fit together (%w)", c.place, failure))
		default:
			panic(failure)
		}
	}()
	graph := c.file.Graph
	top := &scope{values: map[string]*value{}, opset: opsetOf(c.file.OpsetImport)}
	c.weights = newWeights(c)
	c.initialise(top, graph)
	c.inputs(top, graph)
	c.run(top, graph.Node)
	outputs := expr.Outputs{}
	for _, port := range graph.Output {
		c.at(fmt.Sprintf("output %q", port.Name))
		outputs[port.Name] = c.build(c.lookup(top, port.Name))
	}
	c.at("")
	c.check(hostmem.Reserve(c.weights.bytes()))
	if model, err = c.Model(outputs); err != nil {
		return nil, err
	}
	c.weights.fill(model)
	return model, nil
}

// inputs adds those that no initialiser fills.
func (c *converter) inputs(s *scope, graph *pb.Graph) {
	unused := maps.Clone(c.lengths)
	leaders := map[int]int{}
	axes := map[string]int{}
	for _, port := range graph.Input {
		if s.values[port.Name] != nil {
			continue
		}
		c.at(fmt.Sprintf("input %q", port.Name))
		typ := port.GetType().GetTensorType()
		if typ.GetShape() == nil {
			c.fail("it must be a tensor whose rank the file gives")
		}
		c.checkType(typ.ElemType)
		shape := make([]int, len(typ.Shape.Dim))
		for axis, dim := range typ.Shape.Dim {
			name := cmp.Or(dim.GetDimParam(), fmt.Sprintf("%s[%d]", port.Name, axis))
			fixed, given := c.lengths[name]
			delete(unused, name)
			switch {
			case dim.DimValue != nil && *dim.DimValue >= 0:
				shape[axis] = c.bounded(*dim.DimValue)
			case given:
				shape[axis] = c.bounded(int64(fixed))
			default:
				if c.byPosition {
					axes[name] = cmp.Or(axes[name], leaders[axis])
				}
				axes[name] = cmp.Or(axes[name], c.Axis(name))
				shape[axis], leaders[axis] = axes[name], cmp.Or(leaders[axis], axes[name])
			}
		}
		if slices.Contains(shape, 0) {
			c.fail("it is empty, and the engine has no empty tensors")
		}
		declare := c.Integers
		if isReal(typ.ElemType) {
			declare = c.Input
		} else if typ.ElemType == pb.Tensor_BOOL {
			declare = c.Booleans
		}
		s.values[port.Name] = c.wrap(declare(port.Name, shape...), typ.ElemType)
	}
	if c.at(""); len(unused) > 0 {
		c.fail("no input has the varying axes %q; there are %q", slices.Sorted(maps.Keys(unused)), slices.Sorted(maps.Keys(axes)))
	}
}
