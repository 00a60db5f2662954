package dynamics

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/scaling"
)

// withoutRunaways cuts short the episodes in which an unstable system blew up. Their
// last steps would set the units, and leave the states that matter a speck near 0.
//
// The yardstick is the standard deviation of the first states, and of the first episode's early ones, which
// no feedback has yet driven. An episode that blew up is kept for as long as it stays within that.
func withoutRunaways(episodes [][]Step) [][]Step {
	const (
		early   = 10  // steps
		runaway = 100 // the yardsticks that a blown-up episode passes
		// surge is how many times further it is then than at half the time. Steady motion
		// gives 2, and steady acceleration 4.
		surge = 8
	)
	next := func(t Step) []float64 { return t.Next }
	units := scaling.Measure(each(thinned(slices.Concat(episodes...)), next)).Invertible()
	offset := make([]float64, len(units.Scale))
	distance := func(state []float64) float64 {
		return floats.Norm(floats.DivTo(offset, floats.SubTo(offset, state, episodes[0][0].State), units.Scale), 2)
	}
	firsts := each(episodes, func(steps []Step) []float64 { return steps[0].State })
	yardstick := slices.Max(each(append(firsts, each(episodes[0][:min(len(episodes[0]), early)], next)...), distance))
	return each(episodes, func(steps []Step) []Step {
		distances := each(each(steps, next), distance)
		if far := floats.MaxIdx(distances); yardstick == 0 || distances[far] <= max(runaway*yardstick, surge*distances[far/2]) {
			return steps
		}
		return steps[:max(slices.IndexFunc(distances, func(d float64) bool { return d > yardstick }), 1)]
	})
}
