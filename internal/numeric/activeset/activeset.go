// Package activeset solves convex quadratic programs whose linear constraints may be broken
// at a price. It works on the dual, where the prices are bounds on the multipliers, so it
// needs no feasible start and tolerates dependent rows.
package activeset

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
)

const (
	// jitter keeps the factor of dependent rows regular. It slows a Newton step and does not bias it.
	jitter = 1e-13
	// refinements are the Newton steps on one active set. All but the first remove rounding.
	refinements = 3
	// slack is the excess, as a share of the step's length, that rounding explains.
	slack = 1e-13
)

// Row is the constraint Value + Normal.d <= 0, or = 0. Each unit of excess adds Price to
// the objective; a price of +Inf forbids any.
type Row struct {
	Normal   []float64
	Value    float64
	Equality bool
	Price    float64
}

// At returns the left side at d.
func (r Row) At(d []float64) float64 { return r.Value + floats.Dot(r.Normal, d) }

func (r Row) leastMultiplier() float64 {
	if r.Equality {
		return -r.Price
	}
	return 0
}

// Nearest returns the shortest d that meets the rows, if any does.
func Nearest(dim int, rows []Row) []float64 {
	return solve(nil, make([]float64, dim), rows, make([]float64, len(rows)))
}

// dual is a program in the coordinates where its Hessian is the identity.
type dual struct {
	factor      *blas64.Triangular // U, where U'U is the Hessian; nil for the identity
	rows        []Row
	multipliers []float64
	normals     [][]float64 // of length 1, made when first needed
	lengths     []float64   // of the normals before that
	step        []float64
	active      []int       // the rows whose multipliers are free
	gram        [][]float64 // the lower Cholesky factor of their normals' products
}

// solve minimises gradient.d + d'U'Ud / 2. It starts from the multipliers, and updates them.
func solve(factor *blas64.Triangular, gradient []float64, rows []Row, multipliers []float64) []float64 {
	p := dual{factor: factor, rows: rows, multipliers: multipliers, normals: make([][]float64, len(rows)), lengths: make([]float64, len(rows))}
	p.step = p.divide(blas.Trans, gradient)
	floats.Scale(-1, p.step)
	sizes := make([]float64, len(rows))
	for i, row := range rows {
		sizes[i] = floats.Norm(row.Normal, 2)
		start := min(max(multipliers[i], row.leastMultiplier()), row.Price)
		if multipliers[i] = 0; start != 0 && sizes[i] > 0 {
			if p.move(i, start); math.Abs(start) < row.Price {
				p.activate(i)
			}
		}
	}
	for limit := 4 * (len(rows) + 2); ; limit-- {
		p.settle()
		d := p.divide(blas.NoTrans, p.step)
		worst, most := -1, slack*floats.Norm(d, 2)
		for i, row := range rows {
			side := row.At(d) / sizes[i]
			free := side > 0 && multipliers[i] < row.Price || side < 0 && multipliers[i] > row.leastMultiplier()
			if free && sizes[i] > 0 && math.Abs(side) > most && !slices.Contains(p.active, i) {
				worst, most = i, math.Abs(side)
			}
		}
		if worst < 0 || limit == 0 {
			return d
		}
		p.activate(worst)
	}
}

// divide returns the factor's inverse, or its transpose's, times v.
func (p *dual) divide(t blas.Transpose, v []float64) []float64 {
	v = slices.Clone(v)
	if p.factor != nil {
		blas64.Trsv(t, *p.factor, blas64.Vector{N: len(v), Inc: 1, Data: v})
	}
	return v
}

// transform makes a row's normal in these coordinates, unless it has been made.
func (p *dual) transform(i int) {
	if p.normals[i] == nil {
		p.normals[i] = p.divide(blas.Trans, p.rows[i].Normal)
		p.lengths[i] = floats.Norm(p.normals[i], 2)
		floats.Scale(1/p.lengths[i], p.normals[i])
	}
}

func (p *dual) move(i int, change float64) {
	p.transform(i)
	p.multipliers[i] += change
	floats.AddScaled(p.step, -change*p.lengths[i], p.normals[i])
}

func (p *dual) activate(i int) {
	p.transform(i)
	k := len(p.active)
	row := make([]float64, k+1)
	for j, other := range p.active {
		row[j] = (floats.Dot(p.normals[i], p.normals[other]) - floats.Dot(row[:j], p.gram[j][:j])) / p.gram[j][j]
	}
	row[k] = math.Sqrt(max(1-floats.Dot(row[:k], row[:k]), 0) + jitter)
	p.active, p.gram = append(p.active, i), append(p.gram, row)
}

// release takes the kth active row out, and makes the factor triangular again by rotations.
func (p *dual) release(k int) {
	p.active, p.gram = slices.Delete(p.active, k, k+1), slices.Delete(p.gram, k, k+1)
	for j := k; j < len(p.gram); j++ {
		length := math.Hypot(p.gram[j][j], p.gram[j][j+1])
		cos, sin := p.gram[j][j]/length, p.gram[j][j+1]/length
		for _, row := range p.gram[j:] {
			row[j], row[j+1] = cos*row[j]+sin*row[j+1], cos*row[j+1]-sin*row[j]
		}
	}
}

// newton returns the changes of the active multipliers that make their rows hold exactly.
func (p *dual) newton() []float64 {
	changes := make([]float64, len(p.active))
	for j, i := range p.active {
		side := p.rows[i].Value/p.lengths[i] + floats.Dot(p.normals[i], p.step)
		changes[j] = (side - floats.Dot(p.gram[j][:j], changes[:j])) / p.gram[j][j]
	}
	for j := len(changes) - 1; j >= 0; j-- {
		changes[j] /= p.gram[j][j]
		floats.AddScaled(changes[:j], -changes[j], p.gram[j][:j])
		changes[j] /= p.lengths[p.active[j]]
	}
	return changes
}

// settle finds the best active multipliers, and releases those that meet a bound on the way.
func (p *dual) settle() {
	for whole := 0; whole < refinements && len(p.active) > 0; {
		changes := p.newton()
		share, blocked, bound := 1.0, -1, 0.0
		for j, i := range p.active {
			next := p.multipliers[i] + share*changes[j]
			if held := min(max(next, p.rows[i].leastMultiplier()), p.rows[i].Price); held < next || held > next {
				share, blocked, bound = (held-p.multipliers[i])/changes[j], j, held
			}
		}
		for j, i := range p.active {
			p.move(i, share*changes[j])
			p.multipliers[i] = min(max(p.multipliers[i], p.rows[i].leastMultiplier()), p.rows[i].Price)
		}
		if whole++; blocked >= 0 {
			p.multipliers[p.active[blocked]], whole = bound, 0
			p.release(blocked)
		}
	}
}
