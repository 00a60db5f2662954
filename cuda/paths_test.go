//go:build cudadrv

package cuda

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
)

// exercise takes some steps and a convolution, which use every fast path of an eager device, and returns the results.
func exercise(t *testing.T, d backend.Device) []float64 {
	tr := newTraining(t, nets.Net{Dim: 36, Hidden: []int{20}}, 500, trainer.Param{}, trainer.Settings{Rule: trainer.SGD{}, Rate: 0.05, Backend: backendOf(d)})
	for _, from := range []int{0, 0, 0, 9, 17} {
		tr.stepOn(t, from, from+8)
	}
	f := grouped(t, ir.Float32, 1)
	args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
	for i := range args[1] { // so that these results are no larger than the weights
		args[1][i] /= 64
	}
	return slices.Concat(append(results(t, d, f, args...)[:2], tr.weights(t))...)
}

// These decide which paths a card may use. The check on a GPU runs each in a process of its own.
func TestEachPathOnItsOwn(t *testing.T) {
	want := exercise(t, cpu.OrDefault(nil))
	for _, p := range append(gpu.Path(gpu.AllPaths).Each(), 0) {
		if p == gpu.BLAS && withoutBLAS() || p == gpu.DNN && withoutDNN() || p == gpu.Tensor && !hasTensorCores(t) {
			continue
		}
		t.Run(cmp.Or(p.String(), "plain"), func(t *testing.T) {
			for precision, tolerance := range []float64{gpu.Float32: 1e-5, gpu.TF32: 5e-3, gpu.BFloat16: 2e-2} {
				if precision > 0 && p&(gpu.Tensor|gpu.BLAS|gpu.DNN) == 0 {
					break
				}
				d := deviceWith(t, gpu.Options{Paths: p, Precision: gpu.Precision(precision), Eager: true})
				if off := backendtest.Distance(exercise(t, d), want, 0); !(off < tolerance) {
					t.Errorf("at precision %d the result is off by %.2g", precision, off)
				}
			}
		})
	}
}
