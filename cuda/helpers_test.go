//go:build cudadrv

package cuda

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/nvidia"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
)

// These tests need a driver, real or the stand-in, and cuBLAS and cuDNN unless VIOLIN_CUBLAS and VIOLIN_CUDNN are off.

var dtypes = []ir.DType{ir.Float32, ir.Float64}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withoutBLAS() bool { return os.Getenv("VIOLIN_CUBLAS") == "off" }

func withoutDNN() bool { return os.Getenv("VIOLIN_CUDNN") == "off" }

func hasTensorCores(t testing.TB) bool { return backendtest.Must(nvidia.List())(t)[0].Major >= 8 }

// fast is every path that any card has.
const fast = gpu.AllPaths &^ (gpu.Tensor | gpu.BLAS | gpu.DNN)

// newDevice skips the self-test, so that a fault is found by the test that covers it.
func newDevice(t testing.TB, options gpu.Options) *gpu.Device {
	t.Helper()
	card := backendtest.Must(nvidia.Open(0))(t)
	if options.Paths&gpu.BLAS != 0 {
		if whyNot := backendtest.Must(card.LoadBLAS())(t); whyNot != "" {
			t.Fatal(whyNot + "; set VIOLIN_CUBLAS to its path, or to off")
		}
	}
	if options.Paths&gpu.DNN != 0 {
		if whyNot := backendtest.Must(card.LoadDNN())(t); whyNot != "" {
			t.Fatal(whyNot + "; set VIOLIN_CUDNN to its path, or to off")
		}
	}
	return gpu.New(0, card, options)
}

var devices = map[gpu.Options]*gpu.Device{}

// deviceWith returns a device that tests share. A path that falls back would hide its fault, and so fails the test.
func deviceWith(t testing.TB, options gpu.Options) *gpu.Device {
	t.Helper()
	if devices[options] == nil {
		devices[options] = newDevice(t, options)
	}
	t.Cleanup(func() {
		for _, p := range options.Paths.Each() {
			if reason := devices[options].WhyOff(p); reason != "" {
				t.Errorf("%v fell back: %s", p, reason)
			}
		}
	})
	return devices[options]
}

func backendOf(d backend.Device) *engine.Backend { return (*engine.Backend)(backend.NewHandle(d)) }

// way is a choice of paths to test.
type way struct {
	name string
	gpu.Options
}

// dtypes leaves out float64 where another way runs the same code for it.
func (w way) dtypes() []ir.DType {
	if w.Paths&gpu.Tensor != 0 {
		return dtypes[:1]
	}
	return dtypes
}

// ways reach every kernel that keeps float32's accuracy.
func ways(t testing.TB) []way {
	all := []way{
		{"plain", gpu.Options{}}, {"plain-large", gpu.Options{Eager: true}},
		{"fast", gpu.Options{Paths: fast}}, {"fast-large", gpu.Options{Paths: fast, Eager: true}},
	}
	if hasTensorCores(t) {
		all = append(all, way{"tensor", gpu.Options{Paths: fast | gpu.Tensor, Eager: true}})
	}
	if !withoutBLAS() {
		all = append(all, way{"cublas", gpu.Options{Paths: fast | gpu.BLAS, Eager: true}})
	}
	if !withoutDNN() {
		all = append(all, way{"cudnn", gpu.Options{Paths: fast | gpu.DNN}})
	}
	return all
}

func roundedWays(t testing.TB) []way {
	if !hasTensorCores(t) {
		return nil
	}
	all := []way{
		{"tf32", gpu.Options{Paths: fast | gpu.Tensor, Precision: gpu.TF32, Eager: true}},
		{"bf16", gpu.Options{Paths: fast | gpu.Tensor, Precision: gpu.BFloat16, Eager: true}},
	}
	// The real cuBLAS may keep more digits than it is asked to.
	if simulated {
		all = append(all, way{"cublas-tf32", gpu.Options{Paths: fast | gpu.BLAS, Precision: gpu.TF32, Eager: true}},
			way{"cublas-bf16", gpu.Options{Paths: fast | gpu.BLAS, Precision: gpu.BFloat16, Eager: true}})
	}
	return all
}

func eachWay(t *testing.T, test func(t *testing.T, d *gpu.Device, w way)) {
	for _, w := range ways(t) {
		t.Run(w.name, func(t *testing.T) { test(t, deviceWith(t, w.Options), w) })
	}
}

// plainAndFast runs a test with formulas interpreted, and compiled.
func plainAndFast(t *testing.T, test func(t *testing.T, d *gpu.Device)) {
	t.Run("plain", func(t *testing.T) { test(t, deviceWith(t, gpu.Options{})) })
	t.Run("fast", func(t *testing.T) { test(t, deviceWith(t, gpu.Options{Paths: fast})) })
}

type nodes = []*ir.Node

func build(t testing.TB, dtype ir.DType, body func(b *ir.Builder, in nodes) nodes, shapes ...ir.Shape) *ir.Func {
	t.Helper()
	b := ir.NewBuilder(dtype)
	var in nodes
	for i, shape := range shapes {
		in = append(in, b.Input(fmt.Sprint("x", i), shape))
	}
	return backendtest.Must(b.Func(in, body(b, in)))(t)
}

// results runs f on aligned memory, unlike the conformance suite.
func results(t testing.TB, d backend.Device, f *ir.Func, args ...[]float64) [][]float64 {
	t.Helper()
	session := backendtest.Must(backend.Open(d, f))(t)
	defer session.Free()
	return backendtest.Must(session.Floats(1, args...))(t)
}

// distance returns the worst error of f beside the CPU, on normal values.
func distance(t testing.TB, d backend.Device, f *ir.Func) (worst float64) {
	t.Helper()
	args := backendtest.Arguments(rand.New(rand.NewPCG(3, 4)), f, 1)
	got := results(t, d, f, args...)
	for i, want := range results(t, cpu.OrDefault(nil), f, args...) {
		worst = max(worst, backendtest.Distance(got[i], want, 1))
	}
	return worst
}

func agree(t *testing.T, d backend.Device, body func(b *ir.Builder, in nodes) nodes, shapes ...ir.Shape) {
	t.Helper()
	for _, dtype := range dtypes {
		if off := distance(t, d, build(t, dtype, body, shapes...)); !(off <= backendtest.Tolerance(dtype)) {
			t.Errorf("%v inputs %v: off by %.3g", dtype, shapes, off)
		}
	}
}

func matrix(rows, cols ir.Dim, transposed bool) ir.Shape {
	if transposed {
		return ir.Shape{cols, rows}
	}
	return ir.Shape{rows, cols}
}
