package expr_test

import (
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
)

func TestLengthsCompareAndDivide(t *testing.T) {
	g := expr.New(tensor.Float32)
	rows, length := g.Axis("rows"), g.Axis("length")
	area := g.Times(rows, length)
	for i, c := range []struct {
		m, n             int
		atLeast, divides bool
	}{
		{6, 3, true, true}, {3, 6, false, false}, {-2, -3, true, false}, {0, 0, true, false},
		{rows, 1, true, true}, {rows, 2, false, false}, {rows, -1, true, true}, {1, rows, false, false},
		{length - 1, 0, true, false}, {length - 2, 0, false, false}, {rows, length, false, false},
		{area, rows, true, true}, {rows, area, false, false}, {g.Times(4, length), 2, true, true},
	} {
		if atLeast, divides := g.AtLeast(c.m, c.n), g.Divides(c.n, c.m); atLeast != c.atLeast || divides != c.divides || g.Err() != nil {
			t.Errorf("case %d: AtLeast is %v and Divides is %v; error %v", i, atLeast, divides, g.Err())
		}
	}
}
