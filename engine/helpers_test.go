package engine_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type shape = tensor.Shape

// inputs returns inputs x0, x1, ... of a new graph.
func inputs(dtype tensor.Dtype, shapes ...shape) (nodes G.Nodes) {
	g := G.NewGraph()
	for i, s := range shapes {
		nodes = append(nodes, must(ops.Input(g, dtype, fmt.Sprint("x", i), s...)))
	}
	return nodes
}

// function imports what build makes of float64 inputs.
func function(build func(x G.Nodes) *G.Node, shapes ...shape) *engine.Function {
	x := inputs(tensor.Float64, shapes...)
	return must(engine.Import(x, build(x)))
}

func tensorsOf(f *engine.Function, values ...[]float64) (args []tensor.Tensor) {
	dtype := (*ir.Func)(f).DType()
	for i, s := range f.Inputs() {
		if len(s) > 0 && s[0] == engine.Rows {
			s[0] = len(values[i]) / -s.TotalSize()
		}
		args = append(args, tensors.New(dtype, s, backend.Encode(dtype, values[i])))
	}
	return args
}

func run(f *engine.Function, backend *engine.Backend, values ...[]float64) (outputs [][]float64) {
	for _, out := range must(must(engine.Compile(f, backend)).Run(tensorsOf(f, values...)...)) {
		outputs = append(outputs, must(gorgon.FloatsOf(out)))
	}
	return outputs
}

func normal(f *engine.Function, seed uint64) [][]float64 {
	return backendtest.Arguments(rand.New(rand.NewPCG(seed, 0)), (*ir.Func)(f), 3)
}

// onEveryBackend runs a test on the reference and on each level of kernels.
func onEveryBackend(t *testing.T, test func(*testing.T, *engine.Backend)) {
	t.Run("gorgonia", func(t *testing.T) { test(t, engine.Gorgonia()) })
	for _, level := range kernel.Levels() {
		t.Run(level, func(t *testing.T) { test(t, must(engine.CPU(engine.CPUSettings{Kernel: level}))) })
	}
}

func expect(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if d := backendtest.Distance(got, want, 1e-300); !(d <= 1e-10) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
