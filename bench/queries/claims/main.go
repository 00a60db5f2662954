// Command claims checks what the default method says of noisy problems against their true
// means. It prints a Markdown table, and fails if the claims do not hold.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"

	"github.com/violin/violin/violin"
)

const (
	// A claim holds if the truth lies within covered standard errors, as the share leastCovered must.
	covered, leastCovered = 3, 0.95
	// A recommendation is clearly worse or better than the start if their means differ by the
	// share clearly of the deviation of one reply at the start.
	clearly = 0.5
)

// tally counts runs.
type tally struct{ runs, covered, worse, better int }

func (t *tally) add(other tally) {
	*t = tally{t.runs + other.runs, t.covered + other.covered, t.worse + other.worse, t.better + other.better}
}

func (t tally) holds() bool {
	return float64(t.covered) >= leastCovered*float64(t.runs) && t.worse == 0
}

// judge runs one problem, and logs it if a claim fails.
func judge(ctx context.Context, seed uint64) (tally, error) {
	p := draw(seed)
	r, err := violin.Maximize(ctx, func(_ context.Context, action []float64) (float64, error) {
		_, _, reply := p.reply(action)
		return reply, nil
	}, p.settings)
	if err != nil {
		return tally{}, err
	}
	start, deviation, _ := p.reply(make([]float64, p.settings.Dim))
	truth, _, _ := p.reply(r.RecommendedAction)
	t := tally{runs: 1}
	if math.Abs(r.RecommendedReward-truth) <= covered*r.StandardError {
		t.covered++
	}
	if truth < start-clearly*deviation {
		t.better++
	} else if !(truth <= start+clearly*deviation) {
		t.worse++
	}
	if !t.holds() {
		log.Printf("seed %d (%s, %s, dim %d, %d queries): %.4g ± %.2g is truly %.4g, and the start %.4g",
			seed, p.kind.name, p.form.name, p.settings.Dim, r.Queries, r.RecommendedReward, r.StandardError, truth, start)
	}
	return t, nil
}

// check returns the tally of each kind of noise, and then that of all.
func check(ctx context.Context, first, runs uint64) ([]tally, error) {
	tallies := make([]tally, len(kinds)+1)
	for seed := first; seed < first+runs; seed++ {
		t, err := judge(ctx, seed)
		if err != nil {
			return nil, fmt.Errorf("seed %d: %w", seed, err)
		}
		tallies[seed%uint64(len(kinds))].add(t)
		tallies[len(kinds)].add(t)
	}
	return tallies, nil
}

func main() {
	first := flag.Uint64("first", 100000, "the first seed")
	runs := flag.Uint64("runs", 100, "the number of problems")
	flag.Parse()
	log.SetFlags(0)
	tallies, err := check(context.Background(), *first, *runs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| noise | runs | truth within 3 standard errors | clearly worse than the start | clearly better |\n| --- | --- | --- | --- | --- |")
	for i, t := range tallies {
		name := "all"
		if i < len(kinds) {
			name = kinds[i].name
		}
		fmt.Printf("| %s | %d | %d | %d | %d |\n", name, t.runs, t.covered, t.worse, t.better)
	}
	if !tallies[len(kinds)].holds() {
		log.Fatal("the claims do not hold")
	}
}
