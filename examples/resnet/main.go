// Command resnet trains ResNet-20 to tell the direction of stripes in noise.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

const classes = 6

func main() { fmt.Printf("accuracy on new images: %.1f%%\n", 100*accuracy(3, 2000, 32, os.Stderr)) }

func accuracy(blocks, rows, batch int, progress io.Writer) float32 {
	model, random := must(models.ResNet(blocks, classes)), rand.New(rand.NewPCG(1, 1))
	t := must(trainer.For(model, "loss", trainer.Settings{}))
	defer t.Close()
	must(t.Fit(context.Background(), stripes(random, rows), trainer.Loop{Epochs: 2, Batch: batch, Progress: progress}))
	return must(model.Run(stripes(random, 200), "accuracy"))["accuracy"].ScalarValue().(float32)
}

func stripes(random *rand.Rand, rows int) engine.Tensors {
	const size = 3 * 32 * 32
	images, labels := make([]byte, rows*size), make([]int, rows)
	for row := range labels {
		labels[row] = random.IntN(classes)
		sin, cos := math.Sincos(math.Pi * float64(labels[row]) / classes)
		phase := 2 * math.Pi * random.Float64()
		for i := range size {
			images[row*size+i] = byte(40 + 40*math.Sin(cos*float64(i%32)+sin*float64(i/32%32)+phase) + 175*random.Float64())
		}
	}
	return engine.Tensors{"images": tensor.New(tensor.WithShape(rows, 3, 32, 32), tensor.WithBacking(images)), "labels": tensor.New(tensor.WithBacking(labels))}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
