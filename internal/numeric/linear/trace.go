package linear

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/finite"
)

// leastSketch is the most vectors in a sketch of long ones. With a block of probes, that is
// about as many as a search for ten eigenpairs holds.
const leastSketch = 16

// Estimate is a value with its standard error.
type Estimate struct{ Value, StandardError float64 }

// Mean estimates the mean of what was sampled independently.
func Mean(samples []float64) Estimate {
	mean, deviation := stat.MeanStdDev(samples, nil)
	return Estimate{mean, stat.StdErr(deviation, float64(len(samples)))}
}

// Probing says how to estimate the diagonal.
type Probing struct {
	// Products is how many to take, at least 2. If they cover the dimension, the result is exact.
	Products int
	Random   *rand.Rand
	// Vectors and Values, if there are any, are eigenpairs that take the place of the sketch.
	// Errors in them add variance, but no bias.
	Vectors []Vector
	Values  []float64
	// Elements asks for the diagonal itself, and not only its sums.
	Elements bool
}

// Diagonal is an estimate of an operator's diagonal, and its sums.
type Diagonal struct {
	Trace Estimate
	Parts []Estimate
	// Elements and StandardErrors are on loan, and nil unless they were asked for.
	Elements, StandardErrors Vector
}

// Diagonal estimates the diagonal and its sums. It takes a part of low rank exactly, and probes
// the rest with random signs. The probes are independent of that part, so their standard deviation gives the
// standard errors.
//
// Without eigenpairs the rest is PAP, where P projects away from a sketch of the operator's range.
// For the trace that is Hutch++ (Meyer, Musco, Musco and Woodruff 2021); the elements are as in
// Diag++ (Baston and Nakatsukasa 2022), but deflated on both sides.
func (o *Operator) Diagonal(ctx context.Context, p Probing) (d Diagonal, err error) {
	if p.Elements {
		d.Elements, d.StandardErrors = o.New(), o.New()
		o.Zero(d.Elements, d.StandardErrors)
	}
	e := estimator{Operator: o, Probing: p, ctx: ctx, result: &d, exact: make([]float64, len(o.parts))}
	if p.Products >= o.dim {
		e.readOff()
	} else {
		e.probe(e.deflate())
	}
	if !finite.All(d.Trace.Value) {
		o.note(ErrNotFinite)
	}
	return d, o.err
}

type estimator struct {
	*Operator
	Probing
	ctx    context.Context
	result *Diagonal
	exact  []float64 // the sums of the diagonal of the part of low rank
	slack  float64   // their rounding error
}

// blocks calls visit with the product of each of count vectors that fill makes.
func (e *estimator) blocks(count int, fill func(i int, v Vector), visit func(i int, product Vector)) {
	in, out := e.Several(min(count, Block)), e.Several(min(count, Block))
	for first := 0; first < count && e.err == nil; first += Block {
		size := min(Block, count-first)
		for i, v := range in[:size] {
			fill(first+i, v)
		}
		e.note(e.Apply(e.ctx, out[:size], in[:size]))
		for i, product := range out[:size] {
			visit(first+i, product)
		}
	}
	e.Release(slices.Concat(in, out)...)
}

// readOff takes the product with every unit vector.
func (e *estimator) readOff() {
	elements := make([]float64, e.dim)
	e.blocks(e.dim, func(i int, v Vector) {
		e.Zero(v)
		e.write(v, i, 1)
	}, func(i int, product Vector) { elements[i] = e.read(product, i, 1)[0] })
	if e.Elements {
		e.write(e.result.Elements, 0, elements...)
	}
	e.result.Trace.Value = floats.Sum(elements)
	for _, length := range e.parts {
		e.result.Parts, elements = append(e.result.Parts, Estimate{Value: floats.Sum(elements[:length])}), elements[length:]
	}
}

// deflate accounts for the part of low rank, and returns the basis that P removes and the products that are left.
func (e *estimator) deflate() (basis []Vector, probes int) {
	if len(e.Vectors) > 0 {
		for i, v := range e.Vectors {
			e.addExact(v, v, e.Values[i])
			e.slack += e.Roundoff() * math.Abs(e.Values[i])
		}
		return nil, e.Probing.Products
	}
	sketch := min((e.Probing.Products-2)/3, e.Afford(leastSketch))
	e.blocks(sketch, func(_ int, v Vector) { e.Signs(v, e.Random) }, func(_ int, product Vector) {
		if along, norm := e.Orthonormalize(product, basis); norm > e.Roundoff()*floats.Norm(along, 2) {
			basis = append(basis, e.New())
			e.Set(basis[len(basis)-1], 1, product)
		}
	})
	// The diagonal of A - PAP is the sum over the basis of q * (Aq + PAq).
	e.blocks(len(basis), func(i int, v Vector) { e.Set(v, 1, basis[i]) }, func(i int, product Vector) {
		e.slack += e.Roundoff() * floats.Norm(e.subtract(product, 0.5, basis), 2)
		e.addExact(basis[i], product, 2)
	})
	return basis, e.Probing.Products - sketch - len(basis)
}

// addExact adds a multiple of the elementwise product of u and v to the diagonal.
func (e *estimator) addExact(u, v Vector, weight float64) {
	floats.AddScaled(e.exact, weight, e.partDots(u, v, e.parts))
	if e.Elements {
		e.run(formula{"add product", 3, 1}, 1, e.dim, append(e.views(0, e.result.Elements, u, v), e.send(weight)...), func(b *ir.Builder) (in, _ []*ir.Node) {
			in = inputs(b, 3, 1)
			return in, []*ir.Node{b.Add(in[0], b.Mul(b.Mul(in[1], in[2]), in[3]))}
		})
	}
}

// probe adds the mean of z * Rz over random signs z, where R is the rest of the operator.
func (e *estimator) probe(basis []Vector, count int) {
	totals, parts := make([]float64, count), make([][]float64, len(e.parts))
	signs, seeds := e.New(), make([]uint64, count) // a probe is drawn again, rather than held
	draw := func(i int, v Vector) { e.Signs(v, rand.New(rand.NewPCG(seeds[i], 0))) }
	var elements *moments
	if e.Elements {
		elements = newMoments(e.Space, e.result.StandardErrors)
	}
	e.blocks(count, func(i int, v Vector) {
		seeds[i] = e.Random.Uint64()
		draw(i, v)
		e.subtract(v, 1, basis)
	}, func(i int, product Vector) {
		draw(i, signs)
		if e.subtract(product, 1, basis); len(e.Vectors) > 0 {
			weights := e.Dots(signs, e.Vectors...)
			floats.Mul(weights, e.Values)
			floats.Scale(-1, weights)
			e.Combine(product, 1, weights, e.Vectors...)
		}
		for part, sum := range e.partDots(signs, product, e.parts) {
			parts[part], totals[i] = append(parts[part], sum), totals[i]+sum
		}
		if e.Elements {
			elements.add(signs, product)
		}
	})
	if e.Elements {
		elements.finish(e.result.Elements)
	}
	estimate := func(exact float64, samples []float64) Estimate {
		mean := Mean(samples)
		return Estimate{exact + mean.Value, math.Hypot(mean.StandardError, e.slack)}
	}
	e.result.Trace = estimate(floats.Sum(e.exact), totals)
	for part, samples := range parts {
		e.result.Parts = append(e.result.Parts, estimate(e.exact[part], samples))
	}
}
