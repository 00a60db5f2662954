package cpu

import (
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

func TestLargeProductsHaveTasksForManyCores(t *testing.T) {
	if testing.Short() {
		t.Skip("reserves the memory of 128 workers")
	}
	for name, c := range map[string]struct {
		m, n, k        ir.Dim
		transA, transB bool
	}{
		"a layer":                  {2048, 128, 128, false, true},
		"a wider layer":            {2048, 512, 128, false, true},
		"a small batch":            {128, 4096, 1024, false, true},
		"a few rows":               {4, 4096, 1024, false, true},
		"an input's gradient":      {2048, 128, 512, false, false},
		"a few rows' gradient":     {16, 8192, 1024, false, false},
		"a narrow layer":           {512, 16, 10000, false, true},
		"its gradient":             {16, 10000, 512, true, false},
		"a gradient of many rows":  {128, 128, 2048, true, false},
		"a wide layer's gradient":  {4096, 1024, 256, true, false},
		"an odd layer's gradient":  {129, 3001, 1000, true, false},
		"a square too deep to fit": {1024, 1024, 8192, true, false},
	} {
		b := ir.NewBuilder(ir.Float32)
		left, right := ir.Shape{c.m, c.k}, ir.Shape{c.k, c.n}
		left[0], left[1] = left.Matrix(c.transA)
		right[0], right[1] = right.Matrix(c.transB)
		in := []*ir.Node{b.Input("a", left), b.Input("b", right)}
		y := b.Apply(ir.Tanh, b.MatMul(in[0], in[1], c.transA, c.transB))
		f := backendtest.Must(b.Func(in, []*ir.Node{y, b.ReduceAxes(ir.Sum, y, 0)}))(t)
		for _, threads := range []int{32, 128} {
			device := backendtest.Must(New(kernel.Levels()[0], threads))(t)
			r := backendtest.Must(backendtest.Must(device.Compile(f, 0))(t).NewRunner())(t).(*runner)
			r.resize(1)
			if s := r.steps[0].(*productStep); 4*len(s.workers) < 3*threads {
				t.Errorf("%s has work for %d of %d cores", name, len(s.workers), threads)
			}
		}
	}
}
