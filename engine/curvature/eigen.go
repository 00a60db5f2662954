package curvature

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/numeric/linear"
)

const (
	// The default limit on products is several times what the outliers of a net's spectrum take.
	baseProducts, productsPerPair = 1000, 100
	// An eigenvalue below this share of the operator's norm is found as closely as one of that size.
	negligible = 1e-3
)

// The streams of random numbers that one seed gives. A trace's probes must be independent of the eigenvectors.
const (
	eigenStream = iota
	traceStream
	densityStream
)

// EigenSettings says which eigenpairs to find. The zero value gives the greatest.
type EigenSettings struct {
	// Top and Bottom count the greatest and the least eigenvalues to find, with their signs.
	Top, Bottom int
	// Tolerance bounds each residual, as a share of its eigenvalue, or of a thousandth of the
	// operator's norm if that is more. 0 means 1e-4 in float32 and 1e-8 in float64.
	Tolerance float64
	// Products is the most to take; 0 means 1000, and 100 more for each pair.
	Products int
	// Seed chooses the starting vectors.
	Seed uint64
}

// Eigenpair is an estimate of an eigenvalue and its unit vector.
type Eigenpair struct {
	Value  float64
	Vector *engine.Array
	// Residual is the norm of Av - Value v, with an allowance for rounding. An eigenvalue lies within it of Value.
	Residual float64
}

// Spectrum holds the ends of an operator's spectrum, with each eigenvalue as often as it occurs.
type Spectrum struct {
	// Top begins with the greatest eigenvalue, and Bottom with the least. Where they meet they share vectors.
	Top, Bottom []Eigenpair
	// Converged is false if the products ran out first. The pairs are then the best so far, and may be too few.
	Converged bool
}

// Close closes the eigenvectors.
func (s Spectrum) Close() {
	for _, pair := range slices.Concat(s.Top, s.Bottom) {
		pair.Vector.Close()
	}
}

// Eigenpairs runs the thick-restart Lanczos method. For k pairs it holds about 2k+9 vectors,
// however many products it takes.
func (o *Operator) Eigenpairs(ctx context.Context, s EigenSettings) (Spectrum, error) {
	return with(o, nil, func(l *linear.Operator, _ []linear.Vector) (Spectrum, error) {
		settings, err := s.resolve(l)
		if err != nil {
			return Spectrum{}, err
		}
		found, err := lanczos.Eigenpairs(ctx, l, rand.New(rand.NewPCG(s.Seed, eigenStream)), settings)
		if err != nil {
			return Spectrum{}, err
		}
		return publish(l, found), nil
	})
}

// resolve checks the settings, and fills in their defaults.
func (s EigenSettings) resolve(l *linear.Operator) (lanczos.Settings, error) {
	if min(s.Top, s.Bottom) < 0 || max(s.Top, s.Bottom) > l.Dim() {
		return lanczos.Settings{}, fmt.Errorf("a matrix of %d rows has no top %d and bottom %d eigenvalues", l.Dim(), s.Top, s.Bottom)
	}
	if s.Top+s.Bottom == 0 {
		s.Top = 1
	}
	tolerance, err := resolveTolerance(l, s.Tolerance, s.Products)
	return lanczos.Settings{
		Top: s.Top, Bottom: s.Bottom, Tolerance: tolerance, Floor: negligible * tolerance,
		Products: cmp.Or(s.Products, baseProducts+productsPerPair*(s.Top+s.Bottom)),
	}, err
}

// publish hands the vectors of a result over to the user.
func publish(l *linear.Operator, found lanczos.Result[linear.Vector]) Spectrum {
	public := func(pairs []lanczos.Pair[linear.Vector]) (kept []Eigenpair) {
		for _, pair := range pairs {
			kept = append(kept, Eigenpair{pair.Value, keep(l, pair.Vector), pair.Residual})
		}
		return kept
	}
	return Spectrum{public(found.Top), public(found.Bottom), found.Converged}
}

// resolveTolerance checks the limits of an iteration. The default tolerance is about the root of the
// precision's rounding error, since an eigenvalue's error goes as the square of its residual.
func resolveTolerance(l *linear.Operator, tolerance float64, products int) (float64, error) {
	switch {
	case !(tolerance >= 0 && tolerance < 1):
		return 0, fmt.Errorf("the tolerance must be at least 0 and below 1, not %v", tolerance)
	case products < 0:
		return 0, fmt.Errorf("the limit on products must not be negative, as %d is", products)
	case l.DType() == ir.Float32:
		return cmp.Or(tolerance, 1e-4), nil
	}
	return cmp.Or(tolerance, 1e-8), nil
}
