// Command widenet trains a wide two-layer net through Hessian terms: on the values,
// slopes and curvatures of the function sin(a[0]) of many inputs.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/examples/models"
)

func main() {
	dim, width := flag.Int("dim", 32, "inputs"), flag.Int("width", 1024, "hidden units")
	rows, steps := flag.Int("batch", 256, "samples"), flag.Int("steps", 500, "training steps")
	flag.Parse()

	t := models.WideNet(*dim, *width, nil)
	defer t.Close()
	batch := samples(*rows, *dim)
	check(t.Step(batch...))
	first, began := must(t.Loss()), time.Now()
	for range *steps {
		check(t.Step(batch...))
	}
	fmt.Printf("the loss went from %.3g to %.3g, at %v a step\n", first, must(t.Loss()), time.Since(began)/time.Duration(max(*steps, 1)))
}

// samples returns the batch, on the back end.
func samples(rows, dim int) (batch []*engine.Array) {
	random := rand.New(rand.NewPCG(1, 1))
	var firsts [4][]float64 // of action, base, u and v
	for k := range firsts {
		vectors := must(engine.NewArray(nil, tensor.Float32, rows, dim))
		check(vectors.Fill(func(i int) float64 {
			x := random.NormFloat64()
			if i%dim == 0 {
				firsts[k] = append(firsts[k], x)
			}
			return x
		}))
		batch = append(batch, vectors)
	}
	action, base, u, v := firsts[0], firsts[1], firsts[2], firsts[3]
	for _, label := range []func(i int) float64{
		func(i int) float64 { return math.Sin(action[i]) },
		func(i int) float64 { return math.Sin(base[i]) },
		func(i int) float64 { return math.Cos(base[i]) * u[i] },
		func(i int) float64 { return -math.Sin(base[i]) * u[i] * v[i] },
	} {
		labels := must(engine.NewArray(nil, tensor.Float32, rows))
		check(labels.Fill(label))
		batch = append(batch, labels)
	}
	return batch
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
