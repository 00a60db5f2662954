// Command poisson is a physics-informed net for Poisson's equation on the unit disc, with
// the source 16 r^2, whose solution is 1 - r^4.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

func main() { fmt.Printf("largest error along a radius: %.2g\n", largestError(4000)) }

func largestError(steps int) (worst float64) {
	random := rand.New(rand.NewPCG(1, 1))
	t, u := models.Poisson([]int{2, 32, 32, 1}, trainer.Settings{Rate: 0.01, Schedule: trainer.Schedule{Steps: steps}})
	defer t.Close()
	for range steps {
		check(t.Feed(collocation(random, 128)))
	}

	solution, point, value := must(engine.Compile(u, nil)), must(engine.NewArray(nil, tensor.Float32, 2)), must(engine.NewArray(nil, tensor.Float32))
	for r := 0.0; r <= 1; r += 0.125 {
		check(point.Write(tensor.New(tensor.WithBacking([]float32{float32(r), 0}))))
		check(solution.RunInto([]*engine.Array{value}, append(t.Params(), point)...))
		worst = max(worst, math.Abs(must(value.Values())[0]-(1-math.Pow(r, 4))))
	}
	return worst
}

// collocation returns points in the disc, the source at each, and points on the circle.
func collocation(random *rand.Rand, rows int) (inside, source, edge *tensor.Dense) {
	var in, at, on []float32
	for range rows {
		r := math.Sqrt(random.Float64())
		sin, cos := math.Sincos(2 * math.Pi * random.Float64())
		in, at, on = append(in, float32(r*cos), float32(r*sin)), append(at, float32(16*r*r)), append(on, float32(cos), float32(sin))
	}
	return tensor.New(tensor.WithShape(rows, 2), tensor.WithBacking(in)), tensor.New(tensor.WithBacking(at)),
		tensor.New(tensor.WithShape(rows, 2), tensor.WithBacking(on))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
