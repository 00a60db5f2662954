// Command generate continues a text with the model that examples/gpt saved. It has none of that model's source.
package main

import (
	"flag"
	"fmt"
	"log"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
)

func main() {
	count, temperature := flag.Int("bytes", 300, "how many to add"), flag.Float64("temperature", 0.7, "0 takes the likeliest byte")
	if flag.Parse(); flag.NArg() != 2 || flag.Arg(1) == "" {
		log.Fatal("usage: generate [-bytes N] [-temperature T] MODEL PROMPT")
	}
	text, err := generate(flag.Arg(0), []byte(flag.Arg(1)), *count, float32(*temperature))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", text)
}

func generate(path string, text []byte, count int, temperature float32) ([]byte, error) {
	model, err := engine.LoadModel(path)
	if err != nil {
		return nil, err
	}
	positions, err := model.Param("positions.weight")
	if err != nil {
		return nil, err
	}
	for range count {
		last := text[max(0, len(text)-positions.Shape()[0]):]
		out, err := model.Run(engine.Tensors{
			"text":        tensor.New(tensor.WithShape(1, len(last)), tensor.WithBacking(last)),
			"temperature": tensor.New(tensor.FromScalar(temperature)),
		}, "next")
		if err != nil {
			return nil, err
		}
		text = append(text, byte(out["next"].Ints()[0]))
	}
	return text, nil
}
