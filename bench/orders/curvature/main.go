// Command curvature prints, as one JSON object a line, what clipped per-example gradients cost
// beside a plain gradient, and what tracking the sharpness costs beside cold starts.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"math/rand/v2"
	"os"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
)

func main() {
	seed := flag.Uint64("seed", 100, "of the weights, the data and the starting vectors")
	only := flag.String("only", "", "per-example or tracking")
	flag.Parse()
	if *only != "tracking" {
		for _, n := range clippedNets {
			report(n.clippedCost(*seed))
		}
	}
	if *only != "per-example" {
		report(trackingCost(*seed))
	}
}

func report[T clippedReport | trackingReport](line T) { check(json.NewEncoder(os.Stdout).Encode(line)) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// data returns inputs "x" for a model, and labels "y" that a net can learn: they follow from a row's first elements.
func (n net) data(m *engine.Model, seed uint64) engine.Tensors {
	random, data := rand.New(rand.NewPCG(seed, 1)), engine.Tensors{}
	var x []float32
	for _, in := range m.Inputs() {
		in.Shape[0] = n.rows
		values := make([]float32, in.Shape.TotalSize())
		for i := range values {
			switch {
			case in.Name == "x" && in.Dtype == tensor.Int:
				values[i] = float32(random.IntN(vocabulary))
			case in.Name == "x":
				values[i] = float32(random.NormFloat64())
			default:
				values[i] = n.label(x[i*(len(x)/len(values)):])
			}
		}
		x, data[in.Name] = values, tensor.New(tensor.WithShape(in.Shape...), tensor.WithBacking(values))
	}
	return data
}
