package lanczos

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/linear"
)

// independent is the least share of a vector that must lie outside a space for it to add a direction.
const independent = 1e-3

// subspace is an orthonormal basis of any origin, with its products and its Ritz pairs. Its first error sticks.
type subspace struct {
	*linear.Operator
	ctx           context.Context
	basis, images []linear.Vector
	room          int
	projected     *mat.SymDense
	values        []float64 // decreasing
	ritz          *ritz
	products      int
	err           error
}

func newSubspace(ctx context.Context, o *linear.Operator, room int) *subspace {
	return &subspace{Operator: o, ctx: ctx, room: room, projected: mat.NewSymDense(room, nil)}
}

// extend takes v over, and reports whether it adds a direction.
func (s *subspace) extend(v linear.Vector) bool {
	along, norm := s.Orthonormalize(v, s.basis)
	if s.err = s.Err(); s.err != nil || norm <= independent*floats.Norm(along, 2) {
		s.Release(v)
		return false
	}
	image := s.New()
	if s.err = s.Apply(s.ctx, []linear.Vector{image}, []linear.Vector{v}); s.err != nil {
		return false
	}
	s.basis, s.images, s.products = append(s.basis, v), append(s.images, image), s.products+1
	for i, x := range s.Dots(image, s.basis...) {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			s.err = linear.ErrNotFinite
			return false
		}
		s.projected.SetSym(i, len(s.basis)-1, x)
	}
	s.solve()
	return true
}

func (s *subspace) solve() {
	if s.ritz, s.err = newRitz(s.projected.SliceSym(0, len(s.basis)), 0); s.err == nil {
		s.values = slices.Clone(s.ritz.values)
		slices.Reverse(s.values)
	}
}

// weights returns those of Ritz vector j, counted from the greatest.
func (s *subspace) weights(j int) []float64 { return mat.Col(nil, len(s.values)-1-j, &s.ritz.vectors) }

// copyOf lends a copy.
func (s *subspace) copyOf(u linear.Vector) linear.Vector {
	v := s.New()
	s.Set(v, 1, u)
	return v
}

// combination sets v to a weighted sum, and returns it.
func (s *subspace) combination(v linear.Vector, terms []linear.Vector, weights []float64) linear.Vector {
	s.Set(v, weights[0], terms[0])
	s.Combine(v, 1, weights[1:], terms[1:]...)
	return v
}

// residual lends that of Ritz pair j.
func (s *subspace) residual(j int) (r linear.Vector, norm float64) {
	y := s.weights(j)
	r = s.combination(s.New(), slices.Concat(s.images, s.basis), slices.Concat(y, floats.ScaleTo(make([]float64, len(y)), -s.values[j], y)))
	if _, norm = s.Orthonormalize(r, nil); norm > 0 { // which is safe from overflow
		s.Combine(r, norm, nil)
	}
	return r, norm
}

// shrink keeps the greatest Ritz vectors.
func (s *subspace) shrink(kept int) {
	weights := mat.NewDense(len(s.basis), kept, nil)
	s.projected.Zero()
	for j := range kept {
		weights.SetCol(j, s.weights(j))
		s.projected.SetSym(j, j, s.values[j])
	}
	s.Rotate(s.basis, weights)
	s.Rotate(s.images, weights)
	s.Release(slices.Concat(s.basis[kept:], s.images[kept:])...)
	s.basis, s.images = s.basis[:kept], s.images[:kept]
	s.solve()
}
