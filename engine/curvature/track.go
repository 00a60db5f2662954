package curvature

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"

	"github.com/violin/violin/internal/numeric/lanczos"
	"github.com/violin/violin/internal/numeric/linear"
)

// trackTolerance is finer than any plot shows.
const trackTolerance = 1e-3

// Track finds the greatest eigenpairs, as Eigenpairs does, but starts from what its last call found. That takes
// far fewer products when the operator is [Settings.Live] and the weights have moved only a little.
//
// Here s.Tolerance bounds the estimated error of each value, as a share of it, and 0 means 1e-3. That error goes as the square of
// the residual, so the vectors are rougher than the values. s.Bottom must be 0, and only the first call reads s.Seed.
func (o *Operator) Track(ctx context.Context, s EigenSettings) (Spectrum, error) {
	return with(o, nil, func(l *linear.Operator, _ []linear.Vector) (Spectrum, error) {
		if s.Bottom != 0 {
			return Spectrum{}, errors.New("only the top of the spectrum can be tracked; use Eigenpairs for its bottom")
		}
		s.Tolerance = cmp.Or(s.Tolerance, trackTolerance)
		settings, err := s.resolve(l)
		if err != nil {
			return Spectrum{}, err
		}
		if o.tracker == nil {
			o.tracker = lanczos.NewTracker(rand.New(rand.NewPCG(s.Seed, eigenStream)))
		}
		found, err := o.tracker.Next(ctx, l, settings)
		if err != nil {
			return Spectrum{}, err
		}
		return publish(l, found), nil
	})
}
