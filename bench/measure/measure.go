// Package measure times the engine: the learner's step, the cost of each kind of
// derivative, and the machine's own ceilings.
package measure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// Case is a net, a batch and a place to run them.
type Case struct {
	Net     nets.Net
	Batch   int
	Backend *engine.Backend
	Seed    uint64
}

func (c Case) dtype() tensor.Dtype {
	if c.Net.Float64 {
		return tensor.Float64
	}
	return tensor.Float32
}

func (c Case) elementBytes() float64 { return float64(c.dtype().Size()) }

// Weights returns the number of weights in the hidden layers.
func (c Case) Weights() (count float64) {
	fanIn := c.Net.Dim
	for _, width := range c.Net.Hidden {
		count, fanIn = count+float64(fanIn)*float64(width), width
	}
	return count
}

// Operations returns those of a step's matrix products. Four vectors a sample pass
// through each layer twice, and through a deeper layer once more on the way back.
func (c Case) Operations() float64 {
	return float64(c.Batch) * (24*c.Weights() - 8*float64(c.Net.Dim)*float64(c.Net.Hidden[0]))
}

// Check refuses sizes that are not positive, or whose arrays could not even be indexed.
func (c Case) Check() error {
	if len(c.Net.Hidden) == 0 || min(c.Net.Dim, c.Batch, slices.Min(c.Net.Hidden)) < 1 {
		return fmt.Errorf("dim, width and batch must be at least 1, not %d, %v and %d", c.Net.Dim, c.Net.Hidden, c.Batch)
	}
	least := c.elementBytes() * (3*c.Weights() + 4*float64(c.Batch)*float64(c.Net.Dim+slices.Max(c.Net.Hidden)))
	if least > 1<<42 {
		return hostmem.Reserve(hostmem.Bytes(least))
	}
	_, err := c.Net.Class()
	return err
}

// Repeat does something n times, and waits until it is done.
type Repeat func(n int) error

// Seconds returns the median time of one go, for each job. The jobs take turns in
// blocks of about 50 ms, so that a drifting machine treats them alike.
func Seconds(ctx context.Context, jobs ...Repeat) ([]float64, error) {
	return secondsInBlocks(ctx, nil, usualBlock, jobs)
}

const usualBlock = 0.05

// secondsInBlocks gives ranks that work together the mean of their times, so that they all choose alike.
func secondsInBlocks(ctx context.Context, g *comm.Group, block float64, jobs []Repeat) ([]float64, error) {
	const rounds, patience = 11, 2.0
	counts, samples, spent := slices.Repeat([]int{1}, len(jobs)), make([][]float64, len(jobs)), make([]float64, len(jobs))
	for round := -3; round < rounds; round++ { // the first three warm up, and size the blocks
		for i, job := range jobs {
			if spent[i] > patience && (round < 0 || round >= 3) {
				continue
			}
			began := time.Now()
			if err := job(counts[i]); err != nil {
				return nil, err
			}
			total := []float64{time.Since(began).Seconds()}
			if err := cmp.Or(g.Cancelled(ctx), g.Sum(raw.Bytes(total), raw.Float64)); err != nil {
				return nil, err
			}
			elapsed := max(total[0]/float64(g.Size()), 1e-7)
			if spent[i] += elapsed; round < 0 {
				counts[i] = max(1, int(block*float64(counts[i])/elapsed))
			} else {
				samples[i] = append(samples[i], elapsed/float64(counts[i]))
			}
		}
	}
	medians := make([]float64, len(jobs))
	for i, times := range samples {
		slices.Sort(times)
		medians[i] = times[len(times)/2]
	}
	return medians, nil
}

func repeat(on *engine.Backend, once func() error) Repeat {
	return func(n int) error {
		for range n {
			if err := once(); err != nil {
				return err
			}
		}
		return on.Wait()
	}
}
