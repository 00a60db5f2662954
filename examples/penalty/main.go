// Command penalty trains a critic under a gradient penalty, to estimate the Wasserstein
// distance between two normal distributions whose centres are 2 apart.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"

	"gorgonia.org/tensor"

	"github.com/violin/violin/examples/models"
)

const dim, shift = 8, 2

// The penalty is soft, so the best critic has a slope of 1 + shift/20, and overstates by that.
func main() { fmt.Printf("estimated distance: %.2f (the critic's optimum is 2.2)\n", distance(2000)) }

// distance returns the mean gap over the last quarter of the steps.
func distance(steps int) (mean float64) {
	random := rand.New(rand.NewPCG(1, 1))
	t := models.Critic([]int{dim, 64, 64}, nil)
	defer t.Close()
	for step := range steps {
		check(t.Feed(draw(random, 128)))
		if counted := steps / 4; step >= steps-counted {
			mean += must(t.Outputs()[1].Values())[0] / float64(counted)
		}
	}
	return mean
}

func draw(random *rand.Rand, rows int) (genuine, fake, between *tensor.Dense) {
	zeros := func() *tensor.Dense { return tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(rows, dim)) }
	genuine, fake, between = zeros(), zeros(), zeros()
	for row := range rows {
		share := random.Float32()
		for j := range dim {
			x, y, i := float32(random.NormFloat64()), float32(random.NormFloat64()), row*dim+j
			if j == 0 {
				x += shift
			}
			genuine.Float32s()[i], fake.Float32s()[i], between.Float32s()[i] = x, y, x+share*(y-x)
		}
	}
	return genuine, fake, between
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
