// Command peers is violin's side of step.py. It reads a net and a batch from a
// safetensors file. For each number on standard input it takes so many steps and
// prints their seconds; for any other line it saves the weights to that path.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	if len(os.Args) != 3 {
		return errors.New("usage: peers MODEL BATCH")
	}
	net, err := nets.Read(os.Args[1], nets.ReadSettings{Activation: nets.Tanh})
	if err != nil {
		return err
	}
	step, err := load(net, os.Args[2])
	if err != nil {
		return err
	}
	defer step.Close()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		began := time.Now()
		if n, notNumber := strconv.Atoi(lines.Text()); notNumber == nil {
			err = step.Repeat(n)
		} else {
			err = save(net, step, lines.Text())
		}
		if err != nil {
			return err
		}
		fmt.Println(time.Since(began).Seconds())
	}
	return lines.Err()
}

// load reads x, of 4 x batch x dim, and y, of 4 x batch.
func load(net nets.Fitted, path string) (*measure.Step, error) {
	file, err := safetensors.Read(path)
	if err != nil {
		return nil, err
	}
	x, y, dim := file.Tensors["x"].Values, file.Tensors["y"].Values, net.Net.Dim
	batch := len(y) / 4
	if len(x) != 4*batch*dim {
		return nil, fmt.Errorf("%s does not fit the model", path)
	}
	step, err := measure.NewStep(measure.Case{Net: net.Net, Batch: batch}, learn.Settings{Start: net.Values})
	for i := 0; err == nil && i < batch; i++ {
		vector := func(k int) []float64 { return x[(k*batch+i)*dim:][:dim] }
		err = step.Observe(learn.Sample{
			Action: vector(0), Base: vector(1), U: vector(2), V: vector(3),
			Reward: y[i], BaseReward: y[batch+i], SlopeU: y[2*batch+i], SlopeV: math.NaN(), Curvature: y[3*batch+i],
		})
	}
	return step, err
}

func save(net nets.Fitted, step *measure.Step, path string) error {
	model, err := step.Mean()
	if err != nil {
		return err
	}
	net.Values = model.Values
	return net.Save(path)
}
