//go:build peers

package engine_test

import (
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/sys/peertest"
)

func TestPeerTaylorModeAgreesWithJAXToOrderFour(t *testing.T) {
	type question struct {
		Op, Modes string
		Shapes    []shape
		Values    [][]float64
	}
	var questions []question
	var results [][][]float64
	for name, c := range opCases() {
		if _, isLayer := layerCases()[name]; isLayer { // JAX takes too long over these
			continue
		}
		f := must(c.underSine().Taylor(4))
		values := normal(f, 3)
		results = append(results, run(f, nil, values...))
		questions = append(questions, question{name, "ffff", c.shapes, append(values, slices.Repeat(values[len(c.shapes):], 3)...)})
	}
	for i, answer := range peertest.Run[[][][]float64](t, "testdata/ops.py", questions) {
		for k, got := range results[i] { // JAX gives an output for each subset of the directions
			if d := backendtest.Distance(got, answer[1<<k-1], 1e-3); !(d <= 1e-9) {
				t.Errorf("derivative %d of %s is off by %.3g", k, questions[i].Op, d)
			}
		}
	}
}
