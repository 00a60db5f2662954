package bench

import (
	"fmt"
	"testing"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

var shapes = [][3]int{{64, 64, 1}, {10000, 16, 128}, {256, 1024, 32}, {1024, 4096, 64}, {512, 32768, 16}}

func BenchmarkStep(b *testing.B) {
	for _, update := range []struct {
		name   string
		rule   learn.Rule
		radius float64
	}{{"adam", learn.Adam, 0}, {"projected", learn.Adam, 1}, {"eg", learn.ExponentiatedGradient, 1}} {
		for _, shape := range shapes {
			b.Run(fmt.Sprintf("learner=%s/dim=%d/width=%d/batch=%d", update.name, shape[0], shape[1], shape[2]), func(b *testing.B) {
				c := measure.Case{Net: nets.Net{Dim: shape[0], Hidden: shape[1:2], Radius: update.radius, OutputRadius: update.radius}, Batch: shape[2]}
				step := backendtest.Must(measure.NewRandomStep(c, learn.Settings{Rule: update.rule}))(b)
				defer step.Close()
				if err := step.Repeat(2); err != nil {
					b.Fatal(err)
				}
				b.ReportAllocs()
				for b.Loop() {
					if err := step.Update(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(c.Operations()*float64(b.N)/b.Elapsed().Seconds()/1e9, "GFLOP/s")
			})
		}
	}
}
