package choice_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/numeric/choice"
)

var mixed = choice.Space{Low: []float64{-1, -5, 7, 2}, High: []float64{1, 5, 8, 2}, Discrete: []bool{true, false, true, true}}

func TestChooseAndEncode(t *testing.T) {
	low, high := mixed.Bounds()
	actions := mixed.Choose([]float64{0.1, 0.3, 0.3, 4.5, -1, 1, -1})
	if !slices.Equal(low, []float64{-1, -1, -1, -5, -1, -1, -1}) || !slices.Equal(high, []float64{1, 1, 1, 5, 1, 1, 1}) ||
		!slices.Equal(actions, []float64{0, 4.5, 8, 2}) || !slices.Equal(mixed.Encode(actions), []float64{0, 1, 0, 4.5, 0, 1, 1}) {
		t.Errorf("the bounds are %v and %v, and the actions %v, or %v", low, high, actions, mixed.Encode(actions))
	}
}

func TestCheck(t *testing.T) {
	for text, s := range map[string]choice.Space{
		"but 2 are marked": {Low: []float64{0}, High: []float64{1}, Discrete: []bool{true, true}},
		"no number lies":   {Low: []float64{math.NaN()}, High: []float64{1}},
		"not 0.5 and 2":    {Low: []float64{0.5}, High: []float64{2}, Discrete: []bool{true}},
		"not 0 and 1000":   {Low: []float64{0}, High: []float64{1000}, Discrete: []bool{true}},
		"not 0 and +Inf":   {Low: []float64{0}, High: []float64{math.Inf(1)}, Discrete: []bool{true}},
	} {
		if err := s.Check(); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}
