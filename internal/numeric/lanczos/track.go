package lanczos

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/linear"
)

const (
	// remembered is how many pairs below the wanted ones are kept from call to call.
	remembered = 8
	// A rival is measured again when it would have caught up by rising this share of the operator's norm in
	// each call since. The most urgent one is held to the first pace, and any further one to the second.
	firstPace, furtherPace = 0.06, 0.04
	// An audit takes so many products, once in so many calls.
	auditSteps, auditPeriod = 5, 20
	// caution multiplies the estimate of a wanted value's error, and rivalCaution that of a rival's.
	caution, rivalCaution = 3, 8
	// checkedRivals is how many must be shown to lie below the wanted pairs. A cold start has a random vector for each.
	checkedRivals = 2
	// leastGap is the least distance, as a share of the norm, that the preconditioner trusts.
	leastGap = 0.05
)

// Tracker follows the greatest eigenpairs of an operator that changes a little from call to call, by Davidson's
// method (Davidson 1975; Morgan and Scott 1986).
//
// It remembers a model of the operator: some leading pairs, and a constant for the rest of the spectrum. The model
// gives the starting vectors, preconditions the residuals, and estimates each value's error from its residual.
// The pairs below the wanted ones are rivals. They are measured in turns, the nearest most often, since
// a residual cannot show that another eigenvalue has overtaken its own. Now and then an audit looks beyond the model.
type Tracker struct {
	random  *rand.Rand
	pairs   []modelPair // greatest first
	bulk    float64     // the constant
	norm    float64
	calls   int // since the cold start
	settled int // the pairs that converged in the last call; for more, the model is no guide
}

type modelPair struct {
	value  float64
	vector linear.Vector
	age    float64 // the calls since it was measured
}

// NewTracker returns one that has seen nothing yet.
func NewTracker(random *rand.Rand) *Tracker { return &Tracker{random: random} }

// Free releases the model, so that the next call starts cold.
func (t *Tracker) Free() {
	for _, p := range t.pairs {
		p.vector.Free()
	}
	*t = Tracker{random: t.random}
}

func (t *Tracker) vectors() (vectors []linear.Vector) {
	for _, p := range t.pairs {
		vectors = append(vectors, p.vector)
	}
	return vectors
}

// Next returns the greatest pairs of the operator as it is now. Their vectors are on loan. Here
// the Tolerance and the Floor bound the estimated error of a value, and not its residual.
func (t *Tracker) Next(ctx context.Context, o *linear.Operator, s Settings) (result Result[linear.Vector], err error) {
	s.Floor = max(s.Floor, o.Roundoff())
	if s.Top > t.settled { // a cold start first makes a rough model
		t.Free()
		before := o.Products()
		if result, err = t.pass(ctx, o, s); err != nil || !result.Converged {
			return result, err
		}
		if s.Products -= o.Products() - before; s.Products < s.Top {
			result.Converged = false
			return result, nil
		}
		o.Release(vectorsOf(result.Top)...)
		t.calls = 0
	}
	return t.pass(ctx, o, s)
}

func (t *Tracker) pass(ctx context.Context, o *linear.Operator, s Settings) (result Result[linear.Vector], err error) {
	d := &davidson{Tracker: t, subspace: newSubspace(ctx, o, LeastBasis(s.Top)), Settings: s, measured: make([]bool, len(t.pairs))}
	if result.Converged, err = d.search(); err != nil || len(d.basis) == 0 {
		return result, err
	}
	for j := range min(s.Top, len(d.values)) {
		r, norm := d.residual(j)
		result.Top = append(result.Top, Pair[linear.Vector]{d.values[j], d.combination(r, d.basis, d.weights(j)), math.Hypot(norm, o.Roundoff()*t.norm)})
	}
	if result.Norm, t.settled, t.calls = t.norm, 0, t.calls+1; result.Converged {
		t.settled = s.Top
	}
	return result, d.remember()
}

// davidson is one pass of Next.
type davidson struct {
	*Tracker
	*subspace
	Settings
	measured []bool // for each pair of the model
}

func (d *davidson) cold() bool { return len(d.pairs) == 0 }

func (d *davidson) mayGoOn() bool {
	return d.err == nil && d.products < d.Products && len(d.basis) < d.Dim()
}

func (d *davidson) search() (converged bool, err error) {
	for i := 0; !d.cold() && i < d.Top && d.mayGoOn(); i++ {
		d.extend(d.measure(i))
	}
	for d.cold() && len(d.basis) < d.Top+checkedRivals && d.mayGoOn() {
		d.extend(d.randomVector())
	}
	if !d.cold() && d.calls%auditPeriod == 0 {
		d.audit()
	}
	for pace := firstPace; d.err == nil && len(d.basis) >= d.Top; pace = furtherPace {
		d.norm = max(d.values[0], -d.values[len(d.values)-1], d.modelNorm())
		d.bulk = min(0, d.values[0]-d.norm/2)
		v := d.rival(pace)
		if v == nil {
			v = d.correction()
		}
		if v == nil || !d.mayGoOn() {
			return v == nil || len(d.basis) == d.Dim(), d.Err()
		}
		if len(d.basis) == d.room {
			d.shrink(d.room / 2)
		}
		if !d.extend(v) { // it lies within the basis, which a new direction will leave
			d.extend(d.randomVector())
		}
	}
	return false, d.err
}

func (d *davidson) randomVector() linear.Vector {
	v := d.New()
	d.Normal(v, d.random)
	return v
}

// measure lends a copy of one of the model's vectors.
func (d *davidson) measure(i int) linear.Vector {
	d.measured[i] = true
	return d.copyOf(d.pairs[i].vector)
}

// audit takes a few Lanczos steps from a random vector, away from the model, where a new outlier would soon show.
func (d *davidson) audit() {
	v := d.randomVector()
	for step := 0; step < auditSteps && d.mayGoOn(); step++ {
		if along, norm := d.Orthonormalize(v, d.vectors()); norm <= independent*floats.Norm(along, 2) {
			break
		}
		if !d.extend(v) {
			return
		}
		v = d.copyOf(d.images[len(d.images)-1])
	}
	d.Release(v)
}

// modelNorm is that of the rivals.
func (d *davidson) modelNorm() float64 {
	if len(d.pairs) <= d.Top {
		return 0
	}
	return math.Abs(d.pairs[d.Top].value)
}

// rival returns a vector to measure for the most urgent rival, or nil if none is due.
func (d *davidson) rival(pace float64) linear.Vector {
	best, least := -1, pace*d.norm
	for i, p := range d.pairs {
		if needed := (d.values[d.Top-1] - p.value) / (p.age + 1); !d.measured[i] && needed <= least {
			best, least = i, needed
		}
	}
	if best < 0 {
		return nil
	}
	return d.measure(best)
}

// correction returns a vector that improves the first pair which needs it, or nil if none does. A wanted
// pair needs it until its error is small. A rival needs it while its error would let it overtake them.
func (d *davidson) correction() linear.Vector {
	for j := range min(d.Top+checkedRivals, len(d.values)) {
		r, norm := d.residual(j)
		value := d.values[j]
		margin := max(d.Tolerance*math.Abs(value), d.Floor*d.norm)
		weights, estimate := d.precondition(r, norm, value)
		var settled bool
		switch {
		case d.cold():
			settled = norm*norm <= margin*d.norm || value+rivalCaution*norm <= d.values[d.Top-1]
		case j < d.Top:
			settled = min(norm, caution*estimate) <= margin
		default:
			settled = value+min(norm, rivalCaution*estimate) <= d.values[d.Top-1]+margin
		}
		if !settled {
			d.Combine(r, 1, weights, d.vectors()...)
			return r
		}
		d.Release(r)
	}
	return nil
}

// precondition returns the weights of the model's vectors that turn a residual r into a multiple of (value - M)^-1 r,
// for the model M. It also returns r'(value - M)^-1 r, which is the value's error to second order.
func (d *davidson) precondition(r linear.Vector, norm, value float64) (weights []float64, estimate float64) {
	if len(d.pairs) == 0 {
		return nil, math.Inf(1)
	}
	gap := func(other float64) float64 { return max(value-other, leastGap*d.norm) }
	weights = d.Dots(r, d.vectors()...)
	// What the model lacks may lie as high as its last pair.
	estimate = max(norm*norm-floats.Dot(weights, weights), 0) / gap(max(d.bulk, d.pairs[len(d.pairs)-1].value))
	for i, p := range d.pairs {
		estimate += weights[i] * weights[i] / gap(p.value)
		weights[i] *= gap(d.bulk)/gap(p.value) - 1
	}
	return weights, estimate
}

// remember makes a new model. It agrees with the products just taken, and with the old model where they say nothing.
// Its space has the leading residuals too, so the next start is one step better than this result.
func (d *davidson) remember() error {
	known, old := len(d.basis), d.pairs
	var candidates []linear.Vector
	for _, p := range old {
		candidates = append(candidates, d.copyOf(p.vector))
	}
	for j := range min(d.Top+checkedRivals, known) {
		if r, norm := d.residual(j); norm > d.Floor*d.norm {
			d.Combine(r, 1/norm, nil)
			candidates = append(candidates, r)
		}
	}
	span := slices.Clone(d.basis)
	for _, v := range candidates {
		if _, norm := d.Orthonormalize(v, span); norm > independent {
			span = append(span, v)
		}
	}
	model, ages, along := mat.NewSymDense(len(span), nil), mat.NewSymDense(len(span), nil), make([]float64, len(span))
	for _, p := range old {
		copy(along[known:], d.Dots(p.vector, span[known:]...))
		model.SymRankOne(model, p.value-d.bulk, mat.NewVecDense(len(span), along))
		ages.SymRankOne(ages, p.age+1, mat.NewVecDense(len(span), along))
	}
	for i := range span {
		model.SetSym(i, i, model.At(i, i)+d.bulk)
	}
	for i, image := range d.images {
		for j, x := range d.Dots(image, span...) {
			model.SetSym(i, j, x)
		}
	}
	r, err := newRitz(model, 0)
	if err = cmp.Or(d.Err(), err); err != nil {
		return err
	}
	d.Release(d.images...)
	defer d.Release(slices.Concat(d.basis, candidates)...)
	var pairs []modelPair
	for j := len(span) - 1; j >= max(len(span)-d.Top-remembered, 0); j-- {
		y := r.vectors.ColView(j)
		pairs = append(pairs, modelPair{r.values[j], d.combination(d.New(), span, mat.Col(nil, j, &r.vectors)), mat.Inner(y, ages, y)})
	}
	if d.Err() != nil {
		return d.Err()
	}
	for _, p := range old {
		p.vector.Free()
	}
	for _, p := range pairs {
		d.Keep(p.vector)
	}
	d.pairs = pairs
	return nil
}
