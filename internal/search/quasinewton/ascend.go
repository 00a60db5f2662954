package quasinewton

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
)

// Ascend maximises a function that gives its own gradient, over a finite box, by projected
// L-BFGS. It is for models, whose values cost no queries. The value is -Inf if the start has none.
func Ascend(f func([]float64) (float64, []float64, error), start, lower, upper []float64) (point []float64, value float64, err error) {
	const iterations, halvings, pairs, sufficient, enough = 300, 30, 20, 1e-4, 1e-9
	value, gradient, err := f(start)
	if err != nil || !finite.All(value) {
		return start, math.Inf(-1), err
	}
	var model lbfgs
	point, first := start, value
	for range iterations {
		var held []int
		for i, x := range point {
			if gradient[i] >= 0 && x >= upper[i] || gradient[i] <= 0 && x <= lower[i] {
				held = append(held, i)
			}
		}
		direction, sized := model.step(gradient, held)
		step, before := floats.Distance(upper, lower, math.Inf(1))/floats.Norm(direction, math.Inf(1)), value
		if sized {
			step = min(step, 1)
		}
		for k := 0; k < halvings && value == before && finite.All(step); k, step = k+1, step/2 {
			next := domain.Moved(point, step, direction)
			for i, x := range next {
				next[i] = min(max(x, lower[i]), upper[i])
			}
			reached, slopes, err := f(next)
			if err != nil {
				return nil, 0, err
			}
			if move := domain.Moved(next, -1, point); reached > value+sufficient*max(floats.Dot(move, gradient), 0) && finite.All(reached) {
				keep := max(0, len(model.Moves)-pairs)
				model.Moves, model.Falls = model.Moves[keep:], model.Falls[keep:]
				model.learn(move, domain.Moved(gradient, -1, slopes))
				point, value, gradient = next, reached, slopes
			}
		}
		if value-before <= enough*(value-first) {
			if !sized {
				break
			}
			model = lbfgs{}
		}
	}
	return point, value, nil
}
