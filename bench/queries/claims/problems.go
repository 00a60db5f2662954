package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/violin"
)

// bound is half the width of every problem's box.
const bound = 3

// A form is a cost of the offset from a random centre.
type form struct {
	name string
	cost func(z []float64) float64
}

func sum(z []float64, term func(i int, x float64) float64) (total float64) {
	for i, x := range z {
		total += term(i, x)
	}
	return total
}

func square(_ int, x float64) float64 { return x * x }

// oneOptimum holds forms that are least, at 0, at the centre.
var oneOptimum = []form{
	{"bowl", func(z []float64) float64 { return sum(z, square) }},
	{"ellipsoid", func(z []float64) float64 {
		return sum(z, func(i int, x float64) float64 { return math.Pow(100, float64(i)/float64(len(z))) * square(i, x+z[0]) })
	}},
	{"cone", func(z []float64) float64 { return math.Sqrt(sum(z, square)) }},
	{"valley", func(z []float64) float64 {
		return sum(z, func(i int, x float64) float64 { return x*x + 10*square(i, z[(i+1)%len(z)]-x*x/2) })
	}},
	{"exponential", func(z []float64) float64 { return sum(z, func(_ int, x float64) float64 { return math.Expm1(x) - x }) }},
}

var severalOptima = []form{
	{"waves", func(z []float64) float64 {
		return sum(z, func(_ int, x float64) float64 { return 0.1*x*x + math.Sin(3*x) + 1 })
	}},
	{"ripples", func(z []float64) float64 {
		return sum(z, func(_ int, x float64) float64 { return x*x + 2 - 2*math.Cos(5*x) })
	}},
	{"wells", func(z []float64) float64 {
		other := sum(z, func(i int, x float64) float64 { return square(i, x-2*math.Cos(3*float64(i))) })
		return 1.2 - math.Exp(-sum(z, square)) - 0.7*math.Exp(-other/2)
	}},
}

// A kind of noise gives the mean and deviation of a reply, and one reply, from the true cost and
// the problem's level of noise, which is a share of the typical cost.
type kind struct {
	name  string
	forms []form
	reply func(cost, typical, level float64, random *rand.Rand) (mean, deviation, reply float64)
}

func additive(cost, typical, level float64, random *rand.Rand) (mean, deviation, reply float64) {
	return cost, level * typical, cost + level*typical*random.NormFloat64()
}

var kinds = []kind{
	{"additive", oneOptimum, additive},
	{"growing", oneOptimum, func(cost, _, level float64, random *rand.Rand) (mean, deviation, reply float64) {
		return additive(1+cost, 1+cost, math.Sqrt(level), random)
	}},
	{"skewed", oneOptimum, func(cost, typical, level float64, random *rand.Rand) (mean, deviation, reply float64) {
		const logNormalMean, logNormalDeviation = 1.6487212707001282, 2.1611974158950877
		return cost, level * typical, cost + level*typical*(math.Exp(random.NormFloat64())-logNormalMean)/logNormalDeviation
	}},
	{"0 or 1", oneOptimum, func(cost, typical, level float64, random *rand.Rand) (mean, deviation, reply float64) {
		least := math.Sqrt(level) / 2
		if mean = 1 - (1-least)*math.Exp(-2*cost/typical); random.Float64() < mean {
			reply = 1
		}
		return mean, math.Sqrt(mean * (1 - mean)), reply
	}},
	{"several optima", severalOptima, additive},
}

// problem is a noisy cost, and the settings to minimise it with.
type problem struct {
	kind     kind
	form     form
	level    float64
	settings violin.Settings
	reply    func(action []float64) (mean, deviation, reply float64)
}

// draw takes the kinds in turn, and the rest at random. One problem in eight starts at its
// centre, and one in eight has an integer.
func draw(seed uint64) problem {
	random := rand.New(rand.NewPCG(seed, 24))
	pick := func(values ...int) int { return values[random.IntN(len(values))] }
	p := problem{kind: kinds[seed%uint64(len(kinds))], level: 0.002 * math.Pow(100, random.Float64())}
	p.form = p.kind.forms[random.IntN(len(p.kind.forms))]
	dim, variant := pick(1, 2, 2, 3, 4, 6, 10), random.IntN(8)
	p.settings = violin.Settings{
		Dim: dim, Budget: pick(60, 100, 200, 300, 500, 1000), Seed: seed, Minimize: true,
		Lower: slices.Repeat([]float64{-bound}, dim), Upper: slices.Repeat([]float64{bound}, dim), Integer: make([]bool, dim),
	}
	if variant == 1 {
		p.settings.Integer[0], p.settings.Budget = true, min(p.settings.Budget, 150)
	}
	centre := make([]float64, dim)
	for i := 0; variant != 0 && i < dim; i++ {
		centre[i] = 4*random.Float64() - 2
	}
	cost := func(action []float64) float64 {
		z := slices.Clone(action)
		for i := range z {
			z[i] -= centre[i]
		}
		return p.form.cost(z)
	}
	typical := p.form.cost(slices.Repeat([]float64{-1}, dim))
	p.reply = func(action []float64) (mean, deviation, reply float64) {
		return p.kind.reply(cost(action), typical, p.level, random)
	}
	return p
}
