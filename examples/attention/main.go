// Command attention trains a one-block transformer to repeat a random sequence of
// tokens backwards. Each position must find its mirror image among the earlier ones.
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

const vocabulary, length = 10, 12

func main() {
	fmt.Printf("accuracy on the mirrored half of new sequences: %.1f%%\n", 100*accuracy(500))
}

func accuracy(steps int) float64 {
	random := rand.New(rand.NewPCG(1, 1))
	loss, predict, params := models.Transformer(vocabulary, length, 32, 2)
	t := must(trainer.New(loss, params, trainer.Settings{Rate: 0.005}))
	defer t.Close()
	for range steps {
		check(t.Feed(palindromes(random, 32)))
	}

	const rows = 200
	tokens, next := palindromes(random, rows)
	given, logits := must(engine.NewArray(nil, tensor.Float32, rows, length)), must(engine.NewArray(nil, tensor.Float32, rows, length, vocabulary))
	check(given.Write(tokens))
	check(must(engine.Compile(predict, nil)).RunInto([]*engine.Array{logits}, append(t.Params(), given)...))
	right := 0.0
	for i, guess := range must(must(logits.Read()).Argmax(2)).Ints() {
		if i%length >= length/2 && guess == next.Ints()[i] {
			right++
		}
	}
	return right / (rows * length / 2)
}

// palindromes returns sequences that read the same both ways, as the tokens but for
// the last, and the token that follows each.
func palindromes(random *rand.Rand, rows int) (tokens, next *tensor.Dense) {
	var before, after []int
	sequence := make([]int, length+1)
	for range rows {
		for i := range length/2 + 1 {
			sequence[i] = random.IntN(vocabulary)
			sequence[length-i] = sequence[i]
		}
		before, after = append(before, sequence[:length]...), append(after, sequence[1:]...)
	}
	return tensor.New(tensor.WithShape(rows, length), tensor.WithBacking(before)), tensor.New(tensor.WithShape(rows, length), tensor.WithBacking(after))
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
