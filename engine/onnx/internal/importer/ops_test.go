//go:build peers

package importer_test

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/engine/onnx/internal/importer"
	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/numeric/numtest"
)

func feeds(m *engine.Model, arrays map[string]*tensor.Dense) engine.Tensors {
	inputs := engine.Tensors{}
	for _, port := range m.Inputs() {
		inputs[port.Name] = converted(m, arrays[port.Name])
	}
	return inputs
}

func TestOpsMatchONNXRuntime(t *testing.T) {
	covered := map[string]bool{"CumProd": true} // ONNX Runtime lacks it, so TestCumProd has it
	for _, path := range written(t, "ops.py") {
		var file pb.Model
		check(proto.Unmarshal(must(os.ReadFile(path)), &file))
		for _, n := range file.Graph.Node {
			covered[n.OpType] = true
		}
		stem := strings.TrimSuffix(path, ".onnx")
		t.Run(filepath.Base(stem), func(t *testing.T) {
			want := readArrays(stem + ".npz")
			m, err := onnx.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			defer m.Close()
			got, err := m.Run(feeds(m, want))
			if err != nil {
				t.Fatal(err)
			}
			for _, port := range file.Graph.Output {
				if y := got[port.Name]; y.Dtype() == m.Dtype() {
					compare(t, port.Name, y, want[port.Name], 1e-5*min(largest(want[port.Name]), 10), 1e-5)
				} else {
					compare(t, port.Name, y, want[port.Name], 0, 0)
				}
			}
			checkSlopes(t, path, want)
		})
	}
	for _, op := range importer.Ops() {
		if !covered[op] {
			t.Errorf("%s has no case", op)
		}
	}
}

// checkSlopes holds the gradient of the first output in each real input to a central difference.
func checkSlopes(t *testing.T, path string, arrays map[string]*tensor.Dense) {
	m, _, err := onnx.LoadWith(path, onnx.Settings{Dtype: tensor.Float64})
	check(err)
	defer m.Close()
	output, inputs := m.Outputs()[0], feeds(m, arrays)
	if output.Dtype != tensor.Float64 {
		return
	}
	wave := func(like tensor.Tensor, f func(x, wave float64) float64) *tensor.Dense {
		array, values := must(engine.NewArray(nil, tensor.Float64, like.Shape()...)), floats(like.(*tensor.Dense))
		check(array.Fill(func(i int) float64 { return f(values[i], math.Cos(float64(i))) }))
		return must(array.Read())
	}
	weighted := func(t *tensor.Dense) (sum float64) {
		for i, x := range floats(t) {
			sum += x * math.Cos(float64(i))
		}
		return sum
	}
	f := must(m.Function(output.Name))
	var args []tensor.Tensor
	for _, name := range f.InputNames() {
		args = append(args, inputs[name])
	}
	args = append(args, wave(arrays[output.Name], func(_, wave float64) float64 { return wave }))
	for _, port := range m.Inputs() {
		at := slices.Index(f.InputNames(), port.Name)
		if at < 0 || port.Dtype != tensor.Float64 {
			continue
		}
		const step = 1e-6 // relative, since some inputs lie near a kink or a pole at 0
		x, slope := inputs[port.Name].(*tensor.Dense), 0.0
		for _, sign := range []float64{-1, 1} {
			moved := maps.Clone(inputs)
			moved[port.Name] = wave(x, func(x, wave float64) float64 { return x * (1 + sign*step*wave) })
			slope += sign * weighted(must(m.Run(moved, output.Name))[output.Name]) / (2 * step)
		}
		program := must(engine.Compile(must(f.VJP(at)), nil))
		results := must(program.Run(args...))
		program.Close()
		gradient, i := floats(results[len(results)-1]), -1
		got := weighted(wave(x, func(x, _ float64) float64 { i++; return x * gradient[i] }))
		if numtest.Far(got, slope, 1e-5*(1+math.Abs(slope))) {
			t.Errorf("the slope in %s is %v, but a central difference gives %v", port.Name, got, slope)
		}
	}
}
