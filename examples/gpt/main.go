// Command gpt trains a character model on a text file, and saves it for examples/gpt/generate.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

const window = 64

func main() {
	steps, out := flag.Int("steps", 1000, "batches to train on"), flag.String("out", "gpt.violin", "the model file to write")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: gpt [-steps N] [-out MODEL] TEXT")
	}
	if _, err := os.Stat(*out); err == nil {
		log.Fatalf("%s exists; remove it, or name another file with -out", *out)
	}
	model := must(models.GPT(4, 128, 4, window, 0.1))
	fmt.Printf("loss %.3f\n", train(model, must(os.ReadFile(flag.Arg(0))), *steps, os.Stderr))
	if err := model.Save(*out); err != nil {
		log.Fatal(err)
	}
}

// train returns the last batch's loss.
func train(model *engine.Model, text []byte, steps int, progress io.Writer) float64 {
	rows := (len(text) - 1) / window
	if rows < 1 {
		log.Fatalf("the text needs more than %d bytes", window)
	}
	windows := func(text []byte) tensor.Tensor {
		return tensor.New(tensor.WithShape(rows, window), tensor.WithBacking(text[:rows*window]))
	}
	t := must(trainer.For(model, "loss", trainer.Settings{Rate: 2e-3}))
	defer t.Close()
	data := engine.Tensors{"text": windows(text), "following": windows(text[1:])}
	losses := must(t.Fit(context.Background(), data, trainer.Loop{Steps: steps, Batch: 16, Progress: progress})).Steps
	return losses[len(losses)-1]
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
