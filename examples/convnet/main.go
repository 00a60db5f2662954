// Command convnet trains a small convolutional net to tell the direction of a short
// stroke, anywhere in a noisy image.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

const side = 12

// directions holds a step down and a step across for each class.
var directions = [][2]int{{0, 1}, {1, 0}, {1, 1}, {1, -1}}

func main() { fmt.Printf("accuracy on new images: %.1f%%\n", 100*accuracy(400)) }

func accuracy(steps int) float64 {
	random := rand.New(rand.NewPCG(1, 1))
	loss, predict, params := models.Convnet(side, []int{1, 8, 8}, len(directions), 0.1)
	t := must(trainer.New(loss, params, trainer.Settings{Rate: 0.01}))
	defer t.Close()
	for range steps {
		check(t.Feed(strokes(random, 32)))
	}

	const rows = 500
	images, labels := strokes(random, rows)
	logits := must(engine.NewArray(nil, tensor.Float32, rows, len(directions)))
	check(must(engine.Compile(predict, nil)).RunInto([]*engine.Array{logits}, append(t.Params(), must(engine.Upload(nil, images)))...))
	right := 0.0
	for i, guess := range must(must(logits.Read()).Argmax(1)).Ints() {
		if guess == labels.Ints()[i] {
			right++
		}
	}
	return right / rows
}

// strokes returns images, and the direction of the stroke in each.
func strokes(random *rand.Rand, rows int) (images, labels *tensor.Dense) {
	const reach, noise = 2, 0.2
	pixels, classes := make([]float32, rows*side*side), make([]int, rows)
	for i := range pixels {
		pixels[i] = float32(noise * random.NormFloat64())
	}
	for i := range classes {
		classes[i] = random.IntN(len(directions))
		step, row, col := directions[classes[i]], reach+random.IntN(side-2*reach), reach+random.IntN(side-2*reach)
		for k := -reach; k <= reach; k++ {
			pixels[(i*side+row+k*step[0])*side+col+k*step[1]]++
		}
	}
	return tensor.New(tensor.WithShape(rows, 1, side, side), tensor.WithBacking(pixels)), tensor.New(tensor.WithBacking(classes))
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
