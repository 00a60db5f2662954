package violin_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

func ExampleMaximize() {
	simulate := func(_ context.Context, a []float64) (float64, error) {
		return 5 - math.Cosh(a[17]-0.5) - math.Cosh(a[400]+a[17]), nil
	}
	result, err := violin.Maximize(context.Background(), simulate, violin.Settings{Dim: 1000, Budget: 100})
	fmt.Printf("%.3f at %.2f and %.2f, %v\n", result.BestReward, result.BestAction[17], result.BestAction[400], err)
	// Output: 3.000 at 0.50 and -0.50, <nil>
}

func ExampleOptimizer() {
	optimizer, err := violin.New(violin.Settings{Dim: 1, Budget: 30, Lower: []float64{0}, Upper: []float64{4}})
	if err != nil {
		log.Fatal(err)
	}
	for {
		queries, err := optimizer.Ask()
		if err != nil || len(queries) == 0 {
			break
		}
		for _, q := range queries {
			if err := optimizer.Tell(q.ID, math.Sin(q.Action[0])); err != nil {
				log.Fatal(err)
			}
		}
	}
	fmt.Printf("%.2f %v\n", optimizer.Result().BestAction[0], optimizer.Close())
	// Output: 1.57 <nil>
}

// Any Gorgonia graph can be the model class. This one is -|a - centre|^2.
func Example_customModel() {
	g := gorgonia.NewGraph()
	a := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithShape(3), gorgonia.WithName("a"))
	centre := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithShape(3), gorgonia.WithName("centre"))
	miss := gorgonia.Must(gorgonia.Sub(a, centre))
	class, err := nets.NewClass(a, gorgonia.Must(gorgonia.Neg(gorgonia.Must(gorgonia.Mul(miss, miss)))), nets.Param{Node: centre, Spread: 0.1})
	if err != nil {
		log.Fatal(err)
	}
	result, err := violin.Maximize(context.Background(), func(_ context.Context, a []float64) (float64, error) {
		x, y, z := a[0]-0.3, a[1]+0.5, a[2]-0.8
		return -x*x - y*y - z*z, nil
	}, violin.Settings{
		Dim: 3, Budget: 100,
		Learner: func(seed uint64) (learn.Learner, error) { return learn.NewOnline(class, learn.Settings{Seed: seed}) },
	})
	fmt.Printf("%.2f %v\n", result.BestAction, err)
	// Output: [0.30 -0.50 0.80] <nil>
}
