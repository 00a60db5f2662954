//go:build peers

package curvature_test

import (
	"fmt"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/sys/peertest"
)

func TestPeerEveryMeasureAgreesWithPyTorchsDenseMatrices(t *testing.T) {
	var sums misses
	studies := []study{newStudy(false, 37, 5, 8, 6, 2), newStudy(true, 37, 5, 8, 6, 4)}
	for i, answer := range peertest.Run[[]map[string][]float64](t, "testdata/dense.py", studies) {
		s := studies[i]
		p := s.problem(tensor.Float64)
		for _, name := range []string{"hessian", "ggn", "fisher"} {
			for _, settings := range []curvature.Settings{{Batch: 1}, {Batch: 16, Cache: 1}, {Batch: 37}} {
				t.Run(fmt.Sprintf("%s of study %d in batches of %d", name, i, settings.Batch), func(t *testing.T) {
					o := must(operators[name](p, settings))
					expectEverything(t, o, mat.NewSymDense(o.Dim(), answer[name]), s.Params, &sums)
				})
			}
		}
		args := []tensor.Tensor{dense(s.X, s.Rows, s.Sizes[0])}
		for j, shape := range p.Model.Inputs()[1:] {
			args = append(args, dense(s.Params[j], shape...))
		}
		laplacians := must(must(engine.Compile(must(must(p.Model.Laplacian(0)).Batch(0)), nil)).Run(args...))
		expectClose(t, "the Laplacian", laplacians[0].Float64s(), answer["laplacian"], 1e-12)
	}
	sums.expectFew(t, "traces and densities")
}

func TestPeerAModelsHessianOnBatchesOfDifferentLengthsIsPyTorchs(t *testing.T) {
	m := sequenceModel(func(q sequence) expr.Value { return counted(q).Add(q.w.Square().Sum().Sqrt()) })
	batches := []engine.Tensors{sequenceData(1, 3, 4), sequenceData(2, 5, 2)}
	job := map[string][]float64{"Vector": direction, "Scale": batches[0]["scale"].Data().([]float64)}
	for _, p := range m.Params() {
		job["Weights"] = append(job["Weights"], must(p.Value.Values())...)
	}
	for _, batch := range batches {
		job["X"] = append(job["X"], batch["x"].Data().([]float64)...)
		for _, label := range batch["labels"].Data().([]int) {
			job["Labels"] = append(job["Labels"], float64(label))
		}
	}
	o := must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(batches...)}.Hessian(curvature.Settings{Batch: 2}))
	expectClose(t, "the product", product(t, o), peertest.Run[[]float64](t, "testdata/sequence.py", job), 1e-11)
}
