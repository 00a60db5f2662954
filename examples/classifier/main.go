// Command classifier trains a three-layer net to tell apart the arms of a spiral.
package main

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/examples/models"
)

const arms = 5

func main() { fmt.Printf("accuracy on new points: %.1f%%\n", 100*accuracy(3000)) }

func accuracy(steps int) float64 {
	random := rand.New(rand.NewPCG(1, 1))
	t, predict := models.Classifier([]int{2, 64, 64, arms}, nil)
	defer t.Close()
	for range steps {
		check(t.Feed(spiral(random, 128)))
	}

	// The program reads the trainer's parameters where they are.
	const rows = 1000
	points, classes := spiral(random, rows)
	logits := must(engine.NewArray(nil, tensor.Float32, rows, arms))
	check(must(engine.Compile(predict, nil)).RunInto([]*engine.Array{logits}, append(t.Params(), must(engine.Upload(nil, points)))...))
	right := 0.0
	for i, guess := range must(must(logits.Read()).Argmax(1)).Ints() {
		right += float64(classes.Float32s()[i*arms+guess])
	}
	return right / rows
}

// spiral returns points, and their arms as one-hot rows.
func spiral(random *rand.Rand, rows int) (points, classes *tensor.Dense) {
	points = tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(rows, 2))
	classes = tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(rows, arms))
	for i := range rows {
		arm, radius := random.IntN(arms), 0.2+2*random.Float64()
		sin, cos := math.Sincos(2*math.Pi*float64(arm)/arms + 2*radius + 0.15*random.NormFloat64())
		points.Float32s()[2*i], points.Float32s()[2*i+1] = float32(radius*cos), float32(radius*sin)
		classes.Float32s()[i*arms+arm] = 1
	}
	return points, classes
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
