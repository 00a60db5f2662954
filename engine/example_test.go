package engine_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
)

// The exact Hessian of the sum of cubes.
func Example() {
	x := gorgonia.NewVector(gorgonia.NewGraph(), tensor.Float64, gorgonia.WithShape(2), gorgonia.WithName("x"))
	y := gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Cube(x))))
	f, err := engine.Import(gorgonia.Nodes{x}, y)
	if err != nil {
		log.Fatal(err)
	}
	hessian, err := f.Hessian(0)
	if err != nil {
		log.Fatal(err)
	}
	program, err := engine.Compile(hessian, nil)
	if err != nil {
		log.Fatal(err)
	}
	out, err := program.Run(tensor.New(tensor.WithBacking([]float64{1, 2})))
	fmt.Println(out[0].Data(), err)
	// Output: [6 0 0 12] <nil>
}

// The extreme curvatures of the sum of cosines, from Hessian-vector products alone.
func ExampleObjective_Extremes() {
	x := gorgonia.NewVector(gorgonia.NewGraph(), tensor.Float64, gorgonia.WithShape(3), gorgonia.WithName("x"))
	f, err := engine.Import(gorgonia.Nodes{x}, gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Cos(x)))))
	if err != nil {
		log.Fatal(err)
	}
	point := []float64{0, 1, 3}
	objective, err := engine.NewObjective(f, nil, 0, tensor.New(tensor.WithBacking(point)))
	if err != nil {
		log.Fatal(err)
	}
	least, greatest, err := objective.Extremes(point, engine.SpectrumSettings{})
	fmt.Printf("%.3f %.3f %v\n", least.Value, greatest.Value, err)
	// Output: -1.000 0.990 <nil>
}

// A rollout of the state s <- tanh(k s), and the slope of its end in k.
func ExampleFunction_Loop() {
	g := gorgonia.NewGraph()
	s, k := gorgonia.NewScalar(g, tensor.Float64, gorgonia.WithName("s")), gorgonia.NewScalar(g, tensor.Float64, gorgonia.WithName("k"))
	step, err := engine.Import(gorgonia.Nodes{s, k}, gorgonia.Must(gorgonia.Tanh(gorgonia.Must(gorgonia.Mul(k, s)))))
	if err != nil {
		log.Fatal(err)
	}
	rollout, err := step.Loop(1000, 1, 0)
	if err != nil {
		log.Fatal(err)
	}
	both, err := rollout.ValueAndGrad(1)
	if err != nil {
		log.Fatal(err)
	}
	program, err := engine.Compile(both, nil)
	if err != nil {
		log.Fatal(err)
	}
	out, err := program.Run(tensor.New(tensor.FromScalar(0.1)), tensor.New(tensor.FromScalar(2.0)))
	fmt.Printf("%.4f %.4f %v\n", out[0].Data(), out[1].Data(), err)
	// Output: 0.9575 0.0955 <nil>
}
