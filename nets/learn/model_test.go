package learn_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

func TestAnOnlineLearnerStartsFromAModelAndFitsIt(t *testing.T) {
	g := expr.New(tensor.Float32)
	x := g.Input("x", g.Axis("rows"), 2)
	model, err := g.Model(expr.Outputs{"y": x.Sub(g.Param("u", expr.Constant(0.5), 2)).Square().Sum(-1)})
	if err != nil {
		t.Fatal(err)
	}
	class, err := nets.ClassOf(model, "y")
	if err != nil {
		t.Fatal(err)
	}
	online, err := learn.NewOnline(class, learn.Settings{Steps: 600, Loss: learn.Loss{Reward: 1}})
	if err != nil {
		t.Fatal(err)
	}
	defer online.Close()
	expect := func(want ...float64) {
		t.Helper()
		if m, err := online.Mean(); err != nil || numtest.Far(floats.Distance(m.Values[0], want, 2), 0, 1e-3) {
			t.Fatalf("the centre is %v with the error %v, want %v", m.Values, err, want)
		}
	}
	expect(0.5, 0.5)
	for _, a := range [][]float64{{0, 0}, {1, 0}, {0, 1}, {2, 2}} {
		err = errors.Join(err, online.Observe(learn.Sample{Action: a, Reward: math.Pow(floats.Distance(a, []float64{1, -1}, 2), 2)}))
	}
	if err := errors.Join(err, online.Update()); err != nil {
		t.Fatal(err)
	}
	expect(1, -1)
}
