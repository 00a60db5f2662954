package sqp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/activeset"
)

const (
	// A plan takes from leastIterations to mostIterations, as planningWork operations allow. It ends
	// sooner at a move of less than the share settled of its length.
	leastIterations, mostIterations, planningWork, settled = 3, 25, 1e8, 1e-5
	// mostHalvings bounds a line search on the models.
	mostHalvings = 12
	// A constraint's price is elasticPrice times the ratio of the total's slope to its own, and
	// its weight in the merit at least leastWeight times that ratio and weightFactor times its multiplier.
	elasticPrice, leastWeight, weightFactor = 1e3, 0.1, 1.5
	// overshoot is a share of what a constraint's steepest slope could change over the step.
	overshoot = 0.25
	// A slope counts in that ratio as at least this share of the steepest among the trials.
	leastSlope = 1e-2
)

// plan is the solution of the modelled problem in the trust region.
type plan struct {
	*models
	radius  float64
	margins []float64       // added to the constraints
	rows    []activeset.Row // the constraints as last linearised, and then the known ones
	known   []activeset.Row // at the centre
	prices  []float64       // of breaking each constraint
	floors  []float64       // the least weight of each constraint in the merit

	step     []float64
	solution activeset.Solution // of the last quadratic program
}

// newPlan runs sequential quadratic programming on the models. Their constraints are elastic,
// as in Fletcher's Sl1QP, so that a plan that cannot meet them comes as near as it can.
func newPlan(m *models, radius float64, known []activeset.Row, margins, multipliers []float64) *plan {
	dim := len(m.free)
	p := &plan{models: m, radius: radius, known: known, margins: margins, step: make([]float64, dim)}
	p.solution.Multipliers = make([]float64, len(m.sizes)+len(known))
	copy(p.solution.Multipliers, multipliers)
	work := float64(dim*(len(m.near)+dim)) * float64(len(m.centre.Residuals)+len(m.sizes)+4*dim)
	for i := range int(min(mostIterations, leastIterations+planningWork/work)) {
		p.solution = p.program().Solve(p.solution)
		// The first program has the curvature of the old multipliers, and may be no guide.
		if moved := p.search(); !(moved > settled*floats.Norm(p.step, 2)) && i > 0 {
			break
		}
	}
	return p
}

// expected returns the reply at an offset, with the margins.
func (p *plan) expected(offset []float64) Reply {
	r := p.at(offset)
	floats.Add(r.Inequalities, p.margins)
	return r
}

// price sets the constraints' prices from the objective's slope against theirs.
func (p *plan) price(gradient []float64, hessian *mat.SymDense, normals [][]float64) {
	slope := max(floats.Norm(gradient, 2)+p.radius*mat.Trace(hessian), p.steepest[cost]*leastSlope)
	if slope == 0 {
		slope = 1
	}
	for i, normal := range normals {
		var ratio float64
		if size := max(floats.Norm(normal, 2), leastSlope*p.sizes[i]); size > 0 {
			ratio = slope / size
		}
		p.prices, p.floors = append(p.prices, elasticPrice*ratio), append(p.floors, leastWeight*ratio)
	}
}

// program returns the convex quadratic program at the step so far.
func (p *plan) program() activeset.Program {
	r, normals := p.expected(p.step), p.normals(p.step)
	gradient, gaussNewton := p.objective(p.step, r)
	if p.rows == nil {
		p.price(gradient, gaussNewton, normals)
	}
	p.rows = make([]activeset.Row, 0, len(normals)+len(p.known))
	for i, value := range r.part(constraints) {
		p.rows = append(p.rows, activeset.Row{Normal: normals[i], Value: value, Equality: i >= len(r.Inequalities), Price: p.prices[i]})
	}
	for _, row := range p.known {
		row.Value = row.At(p.step)
		p.rows = append(p.rows, row)
	}
	q := activeset.Program{Gradient: gradient, Hessian: gaussNewton, Rows: p.rows, From: p.step, Radius: p.radius}
	weights := p.lagrangian(r, p.solution.Multipliers)
	for _, part := range []int{cost, constraints} {
		if p.parts[part] != nil {
			p.parts[part].AddHessian(q.Hessian, p.step, weights[part])
		}
	}
	if p.parts[residuals] != nil { // their curvature is used only where it leaves the program convex
		whole := copyOf(q.Hessian)
		if p.parts[residuals].AddHessian(whole, p.step, weights[residuals]); activeset.Convex(whole, 0) {
			q.Hessian = whole
			return q
		}
	}
	p.convexify(&q)
	return q
}

func copyOf(a *mat.SymDense) *mat.SymDense {
	b := mat.NewSymDense(a.SymmetricDim(), nil)
	b.CopySym(a)
	return b
}

// gradient returns the Lagrangian's at the centre.
func (p *plan) gradient() []float64 {
	centre := make([]float64, len(p.step))
	gradient, _ := p.objective(centre, p.at(centre))
	normals := p.normals(centre)
	for _, row := range p.known {
		normals = append(normals, row.Normal)
	}
	for i, normal := range normals {
		floats.AddScaled(gradient, p.solution.Multipliers[i], normal)
	}
	return gradient
}

// binding returns the rows that the last program held at 0.
func (p *plan) binding() (rows []activeset.Row) {
	for i, row := range p.rows {
		if size := math.Abs(p.solution.Multipliers[i]); size > 0 && size < row.Price {
			rows = append(rows, row)
		}
	}
	return rows
}

// convexify first adds the squares of the binding rows, which leave the solution as it is,
// and then a multiple of the identity.
func (p *plan) convexify(q *activeset.Program) {
	const stiffness, leastShift = 30, 1e-13
	size := mat.Norm(q.Hessian, 2)
	if !(size > 0 && size < math.Inf(1)) || activeset.Convex(q.Hessian, leastShift*size) {
		return
	}
	for _, row := range p.binding() {
		if squared := floats.Dot(row.Normal, row.Normal); squared > 0 {
			q.Hessian.SymRankOne(q.Hessian, stiffness*size/squared, mat.NewVecDense(len(row.Normal), row.Normal))
			floats.AddScaled(q.Gradient, stiffness*size/squared*row.Value, row.Normal)
		}
	}
	low, shift := leastShift*size, size
	for shift > 2*low {
		if middle := math.Sqrt(low) * math.Sqrt(shift); activeset.Convex(q.Hessian, middle) {
			shift = middle
		} else {
			low = middle
		}
	}
	for j := range q.Gradient {
		q.Hessian.SetSym(j, j, q.Hessian.At(j, j)+1.2*shift)
	}
}

// weights returns those for which the plan lowers the merit: above the multipliers.
func (p *plan) weights() []float64 {
	weights := slices.Clone(p.floors)
	for i := range weights {
		weights[i] = max(weights[i], min(weightFactor*math.Abs(p.solution.Multipliers[i]), p.prices[i]))
	}
	return weights
}

// overshoots reports whether the reply to the step breaks some constraint by so much more than the
// centre does, or was planned, that the models cannot be trusted that far. The merit alone could accept it,
// as its weights come from those models, and a cost that falls without end would then lead away.
func (p *plan) overshoots(r Reply, steepest []float64) bool {
	if r.Failed() {
		return false
	}
	centre, planned, length := p.centre.excesses(), p.at(p.step).excesses(), floats.Norm(p.step, 2)
	for i, excess := range r.excesses() {
		if steepest[i] > 0 && excess-max(centre[i], planned[i]) > overshoot*steepest[i]*length {
			return true
		}
	}
	return false
}

// search moves the step along the last program's solution, and returns how far. A move that
// fails is first corrected for the constraints' curvature.
func (p *plan) search() float64 {
	weights := p.weights()
	merit := func(offset []float64) float64 {
		return p.expected(offset).merit(weights) + p.solution.Damping*floats.Dot(offset, offset)/2
	}
	before, move := merit(p.step), slices.Clone(p.solution.Step)
	for range mostHalvings {
		next := floats.AddTo(make([]float64, len(move)), p.step, move)
		gains := merit(next) <= before
		if !gains && len(weights) > 0 {
			correction := p.correction(next, move)
			floats.Add(next, correction)
			gains = floats.Norm(correction, 2) < floats.Norm(move, 2) && merit(next) <= before
		}
		if gains {
			p.step = next
			return floats.Norm(move, 2)
		}
		floats.Scale(0.5, move)
	}
	return 0
}

// correction returns the least move from an offset that undoes what the constraints' curvature
// has added to their excess.
func (p *plan) correction(offset, move []float64) []float64 {
	values, rows := p.expected(offset).part(constraints), slices.Clone(p.rows)
	for i := range rows {
		linear := rows[i].At(move)
		switch rows[i].Value = linear; {
		case i >= len(values):
		case rows[i].Equality:
			rows[i].Value = values[i] - linear
		default:
			rows[i].Value = values[i] - max(linear, 0)
		}
		if i < len(values) {
			rows[i].Price = elasticPrice * floats.Norm(move, 2) / floats.Norm(rows[i].Normal, 2)
		}
	}
	return activeset.Nearest(len(offset), rows)
}
