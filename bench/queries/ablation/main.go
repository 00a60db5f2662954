// Command ablation runs the default method without some of its models, to minimise over a
// box from its centre. It prints each action as a line of JSON, and reads a line with its cost.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/portfolio"
)

func main() {
	dim := flag.Int("dim", 1, "the length of an action")
	bound := flag.Float64("bound", 1, "half of the box's width")
	seed := flag.Uint64("seed", 0, "the same seed gives the same run")
	explore := flag.Bool("explore", false, "open with the survey")
	flag.Parse()
	search := portfolio.Search{
		Domain: domain.Domain{
			Start: make([]float64, *dim), Lower: slices.Repeat([]float64{-*bound}, *dim), Upper: slices.Repeat([]float64{*bound}, *dim),
			Log: make([]bool, *dim), Integer: make([]bool, *dim), Choice: make([]bool, *dim),
		},
		Pool: &pool.Pool{Round: round(bufio.NewReader(os.Stdin), json.NewEncoder(os.Stdout))}, Random: rand.New(rand.NewPCG(*seed, 0)), Notice: func(string) {},
		Explore: *explore,
	}
	for _, name := range flag.Args() {
		part := portfolio.Part(name)
		if !slices.Contains([]portfolio.Part{portfolio.Sparse, portfolio.Additive, portfolio.Local, portfolio.Trend, portfolio.Survey, portfolio.Evolution}, part) {
			log.Fatalf("unknown model %q", name)
		}
		search.Without = append(search.Without, part)
	}
	var err error
	for more := true; more && err == nil; {
		more, err = search.Step()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func round(costs io.Reader, out *json.Encoder) func(...[]float64) ([]pool.Reply, error) {
	return func(actions ...[]float64) (rewards []pool.Reply, err error) {
		for _, action := range actions {
			var cost float64
			if err := out.Encode(action); err != nil {
				return nil, err
			}
			if _, err := fmt.Fscanln(costs, &cost); err != nil {
				return nil, err
			}
			rewards = append(rewards, pool.Reply{Reward: -cost})
		}
		return rewards, nil
	}
}
