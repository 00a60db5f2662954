// Package lanczos finds the extreme eigenpairs and the spectral density of a symmetric
// operator, from its products with vectors.
package lanczos

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// Space holds vectors of type V, and computes with them. Its first error sticks.
type Space[V any] interface {
	Dim() int
	New() V
	Release(vectors ...V)
	// Orthonormalize makes w a unit vector that is orthogonal to an orthonormal basis.
	// It returns the components of w, and the norm of the rest.
	Orthonormalize(w V, basis []V) (along []float64, norm float64)
	// Rotate overwrites the first vectors with combinations of them all: one for each column of weights.
	Rotate(vectors []V, weights *mat.Dense)
	Err() error
}

// Problem is a symmetric operator on a space.
type Problem[V any] struct {
	Space[V]
	// Apply sets out to the product with v.
	Apply func(out, v V) error
	// Start fills v with new standard normal values.
	Start func(v V)
}

// fresh returns a random unit vector that is orthogonal to some others.
func (p Problem[V]) fresh(others []V) V {
	v := p.New()
	p.Start(v)
	p.Orthonormalize(v, others)
	return v
}

func (p Problem[V]) product(v V) (V, error) {
	out := p.New()
	if err := p.Err(); err != nil {
		return out, err
	}
	return out, p.Apply(out, v)
}

// Settings says what to search for.
type Settings struct {
	// Top and Bottom count the eigenpairs wanted at each end.
	Top, Bottom int
	// A pair has converged when its residual is at most Tolerance times its value, or
	// Floor times the operator's norm.
	Tolerance, Floor float64
	// Products is the most to take.
	Products int
	// Basis is the most vectors to hold, beside the newest. It is at least LeastBasis, or covers all the products.
	Basis int
	// Stride is the least products between two tests of convergence.
	Stride int
}

// LeastBasis returns the vectors that a search for so many pairs needs, for its restarts to cost few products.
func LeastBasis(pairs int) int { return max(2*pairs+8, 16) }

// Pair is an estimate of an eigenvalue and its unit vector.
type Pair[V any] struct {
	Value  float64
	Vector V
	// Residual is the norm of Av - Value v. An eigenvalue lies within it of Value.
	Residual float64
}

// Result holds each end's pairs, from the outermost in. A pair that belongs to both has one vector.
type Result[V any] struct {
	Top, Bottom []Pair[V]
	// Converged is false if the products ran out first.
	Converged bool
	// Norm is the greatest magnitude of an eigenvalue that was seen.
	Norm float64
}

// end is one end of the spectrum. Multiplied by its sign, it is the top.
type end struct {
	sign  float64
	count int
}

// outermost returns the items of an end, from a list that begins with the greatest.
func outermost[T any](e end, descending []T) []T {
	items := slices.Clone(descending)
	if e.sign < 0 {
		slices.Reverse(items)
	}
	return items[:min(e.count, len(items))]
}

type search[V any] struct {
	Problem[V]
	Settings
	top, bottom end
	locked      []Pair[V] // greatest first
	products    int
	quotient    float64 // the greatest magnitude of a basis vector's Rayleigh quotient
	norm        float64
}

// Search runs the thick-restart Lanczos method (Wu and Simon 2000).
//
// The Krylov space of one vector holds only one copy of a repeated eigenvalue. So the pairs found are
// locked, and a short check looks for further copies. If it finds a sign of one, a new round starts from
// a random vector that is orthogonal to the locked ones.
func Search[V any](p Problem[V], settings Settings) (result Result[V], err error) {
	s := &search[V]{Problem: p, Settings: settings, top: end{1, settings.Top}, bottom: end{-1, settings.Bottom}}
	for err == nil && !result.Converged && !s.spent() {
		result.Converged, err = s.round()
	}
	result.Top, result.Bottom, result.Norm = outermost(s.top, s.locked), outermost(s.bottom, s.locked), s.norm
	return result, cmp.Or(err, s.Err())
}

func (s *search[V]) spent() bool { return s.products >= s.Products }

func vectorsOf[V any](pairs []Pair[V]) (vectors []V) {
	for _, pair := range pairs {
		vectors = append(vectors, pair.Vector)
	}
	return vectors
}

// round locks the better pairs that one start leads to, and reports whether none can be missing now.
func (s *search[V]) round() (complete bool, err error) {
	k := newKrylov(s.Problem, vectorsOf(s.locked), s.Basis-len(s.locked))
	for untested := 1; ; untested++ {
		quotient, err := k.extend()
		if err != nil {
			return false, err
		}
		s.products, s.quotient = s.products+1, max(s.quotient, math.Abs(quotient))
		size := k.size()
		exhausted := k.beta <= s.Floor*s.quotient || len(s.locked)+size == s.Dim()
		// A test costs the cube of the size, so those of a large basis are spread out.
		if !exhausted && !s.spent() && !k.full() && untested < max(s.Stride, size*size/2048) {
			continue
		}
		untested = 0
		r, err := k.ritz()
		if err != nil {
			return false, err
		}
		s.norm = max(s.norm, -r.values[0], r.values[size-1])
		low, high := s.wanted(r.values, s.bottom), s.wanted(r.values, s.top)
		wanted := outer(size, low, high)
		switch pending := slices.ContainsFunc(wanted, func(j int) bool { return r.residual(j) > s.margin(r.values[j]) }); {
		case exhausted || len(wanted) > 0 && !pending:
			return s.conclude(k, r, wanted)
		case s.spent():
			s.lock(k.finish(r, wanted))
			return false, nil
		case k.full():
			k.restart(r, s.thickness(r.values, low, high))
		}
	}
}

// conclude locks the wanted pairs, which have converged, and checks for copies.
func (s *search[V]) conclude(k *krylov[V], r *ritz, wanted []int) (complete bool, err error) {
	suspects := s.suspects(r, wanted)
	spare := spares(r, wanted, suspects, s.Basis+1-chainVectors-len(s.locked)-len(wanted))
	pairs := k.finish(r, slices.Concat(wanted, spare))
	s.lock(pairs[:len(wanted)])
	defer s.Release(vectorsOf(pairs[len(wanted):])...)
	if len(wanted) == 0 || len(s.locked) < max(s.Top, s.Bottom) {
		return len(wanted) == 0, nil
	}
	return s.rulesOut(suspects, vectorsOf(slices.Concat(s.locked, pairs[len(wanted):])))
}

// margin returns the residual at which a value has converged.
func (s *search[V]) margin(value float64) float64 {
	return max(s.Tolerance*math.Abs(value), s.Floor*s.norm)
}

// wanted counts the Ritz values, which increase, that fill a vacancy at an end or clearly beat a locked value.
func (s *search[V]) wanted(values []float64, e end) (count int) {
	for held := outermost(e, s.locked); count < min(e.count, len(values)); count++ {
		value, place := values[count], e.count-1-count
		if e.sign > 0 {
			value = values[len(values)-1-count]
		}
		if place < len(held) && e.sign*(value-held[place].Value) <= s.margin(held[place].Value) {
			break
		}
	}
	return count
}

// lock adds pairs, and releases those that they displace.
func (s *search[V]) lock(pairs []Pair[V]) {
	s.locked = append(s.locked, pairs...)
	slices.SortStableFunc(s.locked, func(a, b Pair[V]) int { return cmp.Compare(b.Value, a.Value) })
	for len(s.locked) > s.Top+s.Bottom {
		s.Release(s.locked[s.Top].Vector)
		s.locked = slices.Delete(s.locked, s.Top, s.Top+1)
	}
}

// thickness returns the Ritz pairs to keep in a restart: the low least and the high greatest, and as many beside
// them as promise the most progress until the next. That is dynamic thick restarting (Stathopoulos, Saad and
// Wu 1998), where progress is the number of steps times the root of the relative gap to what is dropped.
func (s *search[V]) thickness(values []float64, low, high int) []int {
	const leastDropped = 0.4 // of the unwanted pairs; the model is too hopeful about short cycles
	size := len(values)
	if s.Bottom > 0 {
		low = max(low, 1)
	}
	if s.Top > 0 {
		high = max(high, 1)
	}
	least := max(2, int(leastDropped*float64(size-low-high)))
	best, kept := 0.0, [2]int{low, high}
	for first := low; first+least <= size-high; first++ {
		for last := first + least - 1; last < size-high; last++ {
			gap := math.Inf(1)
			if s.Bottom > 0 {
				gap = values[first] - values[low-1]
			}
			if s.Top > 0 {
				gap = min(gap, values[size-high]-values[last])
			}
			if progress := float64(last-first+1) * math.Sqrt(gap/(values[last]-values[first])); progress > best {
				best, kept = progress, [2]int{first, size - 1 - last}
			}
		}
	}
	return outer(size, kept[0], kept[1])
}

// outer returns the first low and the last high of so many indices.
func outer(size, low, high int) (indices []int) {
	for j := range size {
		if j < low || j >= size-high {
			indices = append(indices, j)
		}
	}
	return indices
}
