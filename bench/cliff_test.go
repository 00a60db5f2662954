package bench

import (
	"fmt"
	"testing"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// BenchmarkCliffs times the step at four neighbouring sizes around a whole number of tiles, in turns.
// It reports each one's milliseconds, and the greatest change in the time for a unit of the size.
func BenchmarkCliffs(b *testing.B) {
	for _, series := range []struct {
		first [3]int // dim, width and batch
		axis  int
	}{
		{[3]int{3001, 127, 250}, 1}, {[3]int{256, 127, 32}, 1}, {[3]int{256, 1023, 32}, 1}, {[3]int{1024, 1023, 64}, 1},
		{[3]int{127, 1024, 32}, 0}, {[3]int{1023, 256, 32}, 0}, {[3]int{256, 1024, 31}, 2}, {[3]int{1024, 128, 127}, 2},
	} {
		shape := series.first
		name := fmt.Sprintf("vary=%s/dim=%d/width=%d/batch=%d", []string{"dim", "width", "batch"}[series.axis], shape[0], shape[1], shape[2])
		b.Run(name, func(b *testing.B) {
			var jobs []measure.Repeat
			for next := shape; len(jobs) < 4; next[series.axis]++ {
				c := measure.Case{Net: nets.Net{Dim: next[0], Hidden: []int{next[1]}}, Batch: next[2]}
				step := backendtest.Must(measure.NewRandomStep(c, learn.Settings{}))(b)
				defer step.Close()
				jobs = append(jobs, step.Repeat)
			}
			var seconds []float64
			for b.Loop() {
				seconds = backendtest.Must(measure.Seconds(b.Context(), jobs...))(b)
			}
			least, most := seconds[0]/float64(shape[series.axis]), 0.0
			for i, s := range seconds {
				size := shape[series.axis] + i
				least, most = min(least, s/float64(size)), max(most, s/float64(size))
				b.ReportMetric(1e3*s, fmt.Sprint("ms@", size))
			}
			b.ReportMetric(100*(most/least-1), "%change")
			b.ReportMetric(0, "ns/op")
		})
	}
}
