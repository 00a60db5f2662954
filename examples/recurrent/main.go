// Command recurrent trains a small recurrent net, through Loop, to repeat the number
// that it saw three steps before.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/violin/violin/examples/models"
)

const length, delay = 20, 3

func main() { fmt.Printf("mean squared error: %.2g (0.28 with no memory)\n", lastLoss(2000)) }

func lastLoss(steps int) float64 {
	random := rand.New(rand.NewPCG(1, 1))
	t := models.Recurrent(length, 1, 32, nil)
	defer t.Close()
	for range steps {
		check(t.Feed(sequences(random, 32)))
	}
	return must(t.Loss())
}

func sequences(random *rand.Rand, rows int) (inputs, targets *tensor.Dense) {
	seen, wanted := make([]float32, rows*length), make([]float32, rows*length)
	for i := range seen {
		if seen[i] = 2*random.Float32() - 1; i%length >= delay {
			wanted[i] = seen[i-delay]
		}
	}
	return tensor.New(tensor.WithShape(rows, length, 1), tensor.WithBacking(seen)), tensor.New(tensor.WithShape(rows, length), tensor.WithBacking(wanted))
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
