package ir_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/violin/violin/internal/compiler/ir"
)

// Arithmetic on lengths must commute with giving the axes their values.
func TestLengthsFollowArithmetic(t *testing.T) {
	values := ir.Lengths{ir.RowsName: 7, "a": 11, "b": 13}
	var draw func(t *rapid.T, depth int) (ir.Dim, int)
	draw = func(t *rapid.T, depth int) (ir.Dim, int) {
		kind := rapid.IntRange(0, min(1+3*depth, 4)).Draw(t, "kind")
		switch kind {
		case 0:
			n := rapid.IntRange(-3, 5).Draw(t, "number")
			return ir.Whole(n), n
		case 1:
			name := rapid.SampledFrom([]string{ir.RowsName, "a", "b"}).Draw(t, "axis")
			return ir.Axis(name), int(values[name])
		}
		d, x := draw(t, depth-1)
		e, y := draw(t, depth-1)
		return []ir.Dim{d.Plus(e), d.Minus(e), d.Times(e)}[kind-2], []int{x + y, x - y, x * y}[kind-2]
	}
	rapid.Check(t, func(t *rapid.T) {
		d, x := draw(t, 3)
		if got := values.Of(d); got != ir.Whole(x) {
			t.Fatalf("%v is %v, want %d", d, got, x)
		}
		if e, _ := draw(t, 2); e != 0 {
			if quotient, ok := d.Times(e).Over(e); !ok || quotient != d {
				t.Fatalf("%v times and over %v is %v", d, e, quotient)
			}
		}
	})
	if quotient, ok := ir.Axis("a").Plus(1).Over(2); ok {
		t.Errorf("half of a+1 is %v", quotient)
	}
}
