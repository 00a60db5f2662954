// Package export writes a function as an ONNX file, with only the ops that ONNX Runtime has for its type.
package export

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/hostmem"
)

const (
	opset, irVersion = 18, 8
	// largestFile is protobuf's limit, less room for the weights' own tags.
	largestFile = 1<<31 - 1<<24
	// A constant below smallTensor bytes stays in the model, since runtimes infer shapes from such ones.
	smallTensor = 1 << 10
	// alignment lets a runtime map external weights into memory.
	alignment = 1 << 16
)

// weights is a tensor whose elements have yet to be placed.
type weights struct {
	*pb.Tensor
	data *io.SectionReader
}

// Write exports f. Its first inputs become initialisers, with the little-endian elements that params give.
func Write(path string, f *ir.Func, params []io.ReaderAt, outputs []string) error {
	return write(path, f, params, outputs, largestFile)
}

func write(path string, f *ir.Func, params []io.ReaderAt, outputs []string, limit int64) error {
	g, err := translate(f, params, outputs)
	if err != nil {
		return fmt.Errorf("cannot export %s: %w", path, err)
	}
	model := &pb.Model{IrVersion: irVersion, ProducerName: "violin", OpsetImport: []*pb.Opset{{Version: opset}}, Graph: g.Graph}
	size := int64(proto.Size(model))
	for _, w := range g.weights {
		size += w.data.Size()
	}
	if size > limit {
		err = placeBeside(path+".data", g.weights)
	} else if err = hostmem.Reserve(2 * size); err == nil {
		err = placeWithin(g.weights)
	}
	if err != nil {
		return err
	}
	data, err := proto.Marshal(model)
	if err != nil {
		return fmt.Errorf("cannot export %s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func placeWithin(all []weights) error {
	for _, w := range all {
		w.RawData = make([]byte, w.data.Size())
		if _, err := io.ReadFull(w.data, w.RawData); err != nil {
			return fmt.Errorf("parameter %s: %w", w.Name, err)
		}
	}
	return nil
}

func placeBeside(path string, all []weights) error {
	return atomicfile.Write(path, func(file io.Writer) error {
		var end int64
		for _, w := range all {
			gap := -end & (alignment - 1)
			if _, err := io.Copy(file, io.MultiReader(bytes.NewReader(make([]byte, gap)), w.data)); err != nil {
				return err
			}
			w.DataLocation, w.ExternalData = pb.Tensor_EXTERNAL, []*pb.Entry{
				{Key: "location", Value: filepath.Base(path)},
				{Key: "offset", Value: strconv.FormatInt(end+gap, 10)},
				{Key: "length", Value: strconv.FormatInt(w.data.Size(), 10)},
			}
			end += gap + w.data.Size()
		}
		return nil
	})
}

// translate returns the graph of f in evaluation mode, unless f has a mode already.
func translate(f *ir.Func, params []io.ReaderAt, outputs []string) (*graph, error) {
	f, err := f.InMode(false)
	if err == nil {
		f, err = withExactInputs(f)
	}
	if err != nil {
		return nil, err
	}
	if f.Draws() {
		return nil, errors.New("it draws random values; export the model in evaluation mode, or make the key an input with Function.WithKey")
	}
	g := newGraph(f.DType())
	names, err := g.reserve(f.Inputs(), outputs)
	if err != nil {
		return nil, err
	}
	args, uses := make([]value, len(names)), f.Uses()
	for i, in := range f.Inputs() {
		switch args[i] = (value{names[i], in.Shape}); {
		case i >= len(params):
			g.Input = append(g.Input, describe(names[i], g.typeOf(in.Source().Kind), in.Shape))
			if g.measure(args[i]); in.Integer() && uses[in.ID] > 0 {
				args[i].name = g.cast(names[i], g.real)
			}
		case uses[in.ID] > 0:
			t := &pb.Tensor{Name: names[i], DataType: g.real, Dims: wide(in.Shape.At(1))}
			g.Initializer = append(g.Initializer, t)
			g.weights = append(g.weights, weights{t, io.NewSectionReader(params[i], 0, int64(in.Shape.Size())*int64(f.DType().Size()))})
		}
	}
	for i, result := range g.call(f, args) {
		out := f.Outputs()[i]
		if out.Kind() != ir.Real {
			result = g.cast(result, g.typeOf(out.Kind()))
		}
		g.Node = append(g.Node, &pb.Node{OpType: "Identity", Input: []string{result}, Output: []string{outputs[i]}})
		g.Output = append(g.Output, describe(outputs[i], g.typeOf(out.Kind()), out.Shape))
	}
	return g, g.err
}

// withExactInputs returns f with an error for an integer that its type would round, as the engine has.
func withExactInputs(f *ir.Func) (*ir.Func, error) {
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	args := make([]*ir.Node, len(inputs))
	for i, in := range inputs {
		if args[i] = in; in.Source().Kind == ir.Integer {
			args[i] = b.Exact(in, in)
		}
	}
	return b.Func(inputs, b.Call(f, args...))
}

// reserve takes the names of the outputs, and returns one for each input.
func (g *graph) reserve(inputs []*ir.Node, outputs []string) (names []string, err error) {
	labels := map[string]bool{}
	for _, in := range inputs {
		labels[in.Label] = true
	}
	for _, name := range outputs {
		if name == "" || g.taken[name] || labels[name] {
			return nil, fmt.Errorf("an output needs a name that no other output, input or parameter has, not %q", name)
		}
		g.taken[name] = true
	}
	for _, in := range inputs {
		stem := cmp.Or(in.Label, "input")
		name := stem
		for n := 2; g.taken[name] || name != in.Label && labels[name]; n++ {
			name = fmt.Sprint(stem, "_", n)
		}
		names, g.taken[name] = append(names, name), true
	}
	return names, nil
}

func (g *graph) typeOf(kind ir.Kind) pb.Tensor_Type {
	return [...]pb.Tensor_Type{ir.Real: g.real, ir.Integer: pb.Tensor_INT64, ir.Boolean: pb.Tensor_BOOL}[kind]
}

func describe(name string, element pb.Tensor_Type, shape ir.Shape) *pb.ValueInfo {
	dims := make([]*pb.Dimension, len(shape))
	for i, d := range shape {
		if dims[i] = (&pb.Dimension{DimValue: new(int64(d))}); !d.Fixed() {
			dims[i] = &pb.Dimension{DimParam: new(d.String())}
		}
	}
	return &pb.ValueInfo{Name: name, Type: &pb.Type{TensorType: &pb.TensorType{ElemType: element, Shape: &pb.Shape{Dim: dims}}}}
}
