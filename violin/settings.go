package violin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// maxChoices bounds the alternatives of one coordinate, far above what a search can try.
const maxChoices = 1 << 20

// maxProbes bounds the probes, the repeats and the workers.
const maxProbes = 1 << 16

// defaultViolation is the violation that counts as feasible.
const defaultViolation = 1e-8

// Linear is the constraint Lower <= Row . action <= Upper. Its sides may be infinite or equal.
type Linear struct {
	Row          []float64
	Lower, Upper float64
}

// Settings describes a problem and how to search it. Only Dim and Budget are required.
type Settings struct {
	// Dim is the length of an action.
	Dim int
	// Budget is the most queries to make, those in the journal included.
	Budget int
	// Start is the first action. It defaults to 0, or for a coordinate whose bounds
	// do not have 0 inside them, to their middle. A NaN takes the default too.
	Start []float64
	// Lower and Upper bound each coordinate of every query. They may be infinite.
	Lower, Upper []float64
	// Log marks the coordinates to search on a log scale. They must be positive.
	Log []bool
	// Integer marks the coordinates that take only whole numbers. Their bounds are
	// rounded inward, and their default start to the nearest.
	Integer []bool
	// Choices gives the number of alternatives of each coordinate that is a choice,
	// and 0 for the others. A choice's value is an index from 0, and its order means
	// nothing. Its Lower and Upper are not read, and its default start is 0.
	Choices []int
	// Ball or Sphere, instead of bounds, is the radius that actions lie within or on.
	Ball, Sphere float64
	// Linear holds constraints that are known in advance. No query breaks them, unless
	// some coordinate is an integer, a choice or on a log scale; the result never does.
	Linear []Linear
	// Tolerance is the violation of a constraint that counts as feasible; 0 means 1e-8.
	Tolerance float64
	// Ridge adds the known penalty Ridge/2 times the action's squared norm.
	Ridge float64
	// Minimize seeks the least reward; the penalty is then added.
	Minimize bool
	// StopAt ends the run after the round in which the reward, penalty included,
	// first reaches this.
	StopAt *float64
	// Seed fixes every random choice.
	Seed uint64

	// Class, if set, is a class of models that may hold the reward. Its input is the action,
	// its output the reward without the penalty or the residuals, and its parameters the unknowns.
	// The default method follows it as far as it predicts fresh replies.
	Class *nets.Class
	// Explore opens the default method with a space-filling design and a Gaussian process, if
	// there are bounds and at most 12 coordinates. A run that begins with a small budget does so anyway.
	// With residuals or constraints, it follows the first local optimum with descents from random starts.
	Explore bool

	// Learner selects the paper's Algorithm 1, and makes its online learner. Without one
	// the default method runs.
	Learner func(seed uint64) (learn.Learner, error)
	// Restart, unless it is 0, begins again with a new Learner after every so many
	// rounds. The best of several tries succeeds with high probability.
	Restart int
	// Rescale shows the Learner actions and rewards in units of about 1, relative to
	// the start, and keeps steps within a trust region. It suits a class that knows
	// nothing of the problem.
	Rescale bool
	// Step is the Learner's finite-difference step; 0 chooses it from the reward's digits.
	Step float64
	// Repeats averages so many evaluations for each of the Learner's queries, for a
	// noisy reward; 0 means 1.
	Repeats int

	// Probes widens each round to at least this many probes, for Synchronous workers.
	// Without it, most rounds of the default method in a few coordinates are one query.
	Probes int
	// Workers is how many evaluations Maximize runs at once, and how many queries Ask keeps
	// open; 0 means 1. The default method gives each worker that falls free another query, so
	// its course depends on the order of the results. The journal keeps that order.
	Workers int
	// Synchronous waits for the whole of each round instead, as a Learner always does. The
	// result then depends on neither the workers nor their timing.
	Synchronous bool
	// Timeout, unless it is 0, cancels an evaluation's context and records a failure.
	Timeout time.Duration
	// Certify has Maximize spend the end of the budget on a Certificate.
	Certify *Tolerances

	// Journal is a file that receives each result before it is used. If it exists,
	// the run resumes from it. A file beside it, with ".state" added to the name, spares a
	// resumed run the method's computation so far, and may be deleted. A Learner needs
	// MarshalBinary and UnmarshalBinary for that, as those of package learn have.
	Journal string
	// Labels are stored in a new journal, and must match those of an old one.
	Labels map[string]string
	// Objective names what defines the reward, such as a digest of its data. If an entry that the journal was made
	// with has changed, stored actions are evaluated again, outside the budget, and other replies are refused. Ask
	// gives those queries IDs below 0. The default of Maximize is this program: its executable, its arguments and
	// the files that they name.
	Objective map[string]string
	// Earlier holds results from before the run. They cost no queries, and the
	// search starts from the best. Only Action and the parts of the reply are read.
	Earlier []Observation

	// Observer sees each result in the order that the method uses them, replayed ones included.
	// That is the order of the queries, unless several workers are not Synchronous.
	Observer func(Observation)
	// Notice receives a line when the search learns something that a user should know.
	Notice func(string)
}

func (s *Settings) check() error {
	if s.Dim < 1 || s.Budget < 1 {
		return fmt.Errorf("dim and budget must be at least 1, not %d and %d", s.Dim, s.Budget)
	}
	for _, field := range []struct {
		name  string
		value float64
	}{
		{"ridge", s.Ridge}, {"tolerance", s.Tolerance}, {"ball radius", s.Ball}, {"sphere radius", s.Sphere}, {"step", s.Step}, {"timeout", s.Timeout.Seconds()},
		{"restart", float64(s.Restart)}, {"repeats", float64(s.Repeats)}, {"probes", float64(s.Probes)}, {"workers", float64(s.Workers)},
	} {
		if !finite.All(field.value) || field.value < 0 {
			return fmt.Errorf("%s must be finite and not negative, not %v", field.name, field.value)
		}
	}
	for i, length := range []int{len(s.Start), len(s.Lower), len(s.Upper), len(s.Log), len(s.Integer), len(s.Choices)} {
		if length != 0 && length != s.Dim {
			return fmt.Errorf("%s has %d values, but dim is %d", []string{"the start", "the lower bound", "the upper bound", "the log scale", "the list of integers", "the list of choices"}[i], length, s.Dim)
		}
	}
	switch round := s.Ball > 0 || s.Sphere > 0; {
	case s.Ball > 0 && s.Sphere > 0, round && len(s.Lower)+len(s.Upper)+len(s.Log) > 0:
		return errors.New("choose one of bounds, a ball and a sphere")
	case s.Sphere > 0 && s.Dim < 2:
		return errors.New("a sphere needs a dim of at least 2")
	case s.StopAt != nil && math.IsNaN(*s.StopAt):
		return errors.New("the reward to stop at is NaN")
	case max(s.Probes, s.Repeats, s.Workers) > maxProbes:
		return fmt.Errorf("probes, repeats and workers can each be at most %d", maxProbes)
	}
	if err := cmp.Or(s.checkDiscrete(), s.checkStructure()); err != nil {
		return err
	}
	if err := s.Certify.check(s); err != nil {
		return err
	}
	// The method holds up to 96 vectors, and each probe 4 as points and as actions. The
	// collector lets the heap grow to twice that.
	vectors := 2 * (96 + 8*float64(max(s.Probes, 1)*max(s.Repeats, 1)))
	return hostmem.Reserve(hostmem.Bytes(8 * vectors * float64(s.Dim)))
}

// discrete reports whether any coordinate is an integer or a choice.
func (s *Settings) discrete() bool {
	return slices.Contains(s.Integer, true) || slices.ContainsFunc(s.Choices, func(count int) bool { return count != 0 })
}

func (s *Settings) checkDiscrete() error {
	for i, count := range s.Choices {
		if count < 0 || count > maxChoices {
			return fmt.Errorf("coordinate %d has %d choices, but there can be from 1 to %d", i+1, count, maxChoices)
		}
		if count > 0 && len(s.Log) > 0 && s.Log[i] {
			return fmt.Errorf("coordinate %d is a choice, so it cannot be on a log scale", i+1)
		}
	}
	switch {
	case !s.discrete():
	case s.Ball+s.Sphere > 0:
		return errors.New("integers and choices go with bounds, not with a ball or a sphere")
	case s.Learner != nil:
		return errors.New("a learner needs slopes, which integers and choices do not have; use the default method")
	case s.Certify != nil:
		return errors.New("a certificate needs slopes, which integers and choices do not have")
	case s.Ridge > 0 && slices.ContainsFunc(s.Choices, func(count int) bool { return count > 0 }):
		return errors.New("a ridge needs the action's norm, which choices do not have")
	}
	return nil
}

func (s *Settings) checkStructure() error {
	for i, l := range s.Linear {
		switch {
		case len(l.Row) != s.Dim || !finite.All(l.Row...):
			return fmt.Errorf("linear constraint %d needs %d finite coefficients, one for each coordinate", i+1, s.Dim)
		case !(l.Lower <= l.Upper) || math.IsInf(l.Lower, 1) || math.IsInf(l.Upper, -1):
			return fmt.Errorf("linear constraint %d has the sides %v:%v, which nothing lies between", i+1, l.Lower, l.Upper)
		}
	}
	switch {
	case len(s.Linear) > 0 && (s.Learner != nil || s.Certify != nil || s.Ball+s.Sphere > 0):
		return errors.New("linear constraints go with the default method and bounds, not with a learner, a certificate, a ball or a sphere")
	case s.Class == nil:
	case s.Learner != nil:
		return errors.New("a class joins the default method, so it goes with no learner")
	case s.Class.Dim() != s.Dim:
		return fmt.Errorf("the model takes %d inputs, but dim is %d", s.Class.Dim(), s.Dim)
	}
	return nil
}

// Check returns the error, if any, that New would give for the settings alone.
func (s *Settings) Check() error {
	_, err := s.domain()
	return err
}

// domain checks the settings, and fills in the defaults of the action set.
func (s *Settings) domain() (domain.Domain, error) {
	if err := s.check(); err != nil {
		return domain.Domain{}, err
	}
	d := domain.Domain{
		Start: orFilled(s.Start, 0, s.Dim), Lower: orFilled(s.Lower, math.Inf(-1), s.Dim), Upper: orFilled(s.Upper, math.Inf(1), s.Dim),
		Log: orFilled(s.Log, false, s.Dim), Radius: s.Ball + s.Sphere, Sphere: s.Sphere > 0, Ridge: s.Ridge,
		Integer: orFilled(s.Integer, false, s.Dim), Choice: make([]bool, s.Dim), Tolerance: cmp.Or(s.Tolerance, defaultViolation),
	}
	for _, l := range s.Linear {
		if finite.All(l.Lower) || finite.All(l.Upper) {
			d.Linear = append(d.Linear, domain.Linear{Row: slices.Clone(l.Row), Lower: l.Lower, Upper: l.Upper})
		}
	}
	for i, count := range s.Choices {
		if count > 0 {
			d.Integer[i], d.Choice[i], d.Lower[i], d.Upper[i] = true, true, 0, float64(count-1)
		}
	}
	for i, logarithmic := range d.Log {
		low, high := d.Lower[i], d.Upper[i]
		if !(low <= high) || math.IsInf(low, 1) || math.IsInf(high, -1) || finite.All(low) && finite.All(high) && !finite.All(high-low) {
			return d, fmt.Errorf("coordinate %d has the bounds %v:%v, which hold no usable range", i+1, low, high)
		}
		if logarithmic && low <= 0 {
			return d, fmt.Errorf("coordinate %d is on a log scale, so its lower bound must be positive, not %v", i+1, low)
		}
		if d.Integer[i] {
			if d.Lower[i], d.Upper[i] = math.Ceil(low)+0, math.Floor(high); d.Lower[i] > d.Upper[i] {
				return d, fmt.Errorf("coordinate %d is an integer, but its bounds %v:%v hold no whole number", i+1, low, high)
			}
		}
		switch {
		case len(s.Start) > 0 && !math.IsNaN(s.Start[i]):
		case d.Choice[i]:
			d.Start[i] = 0
		case d.Integer[i]:
			d.Start[i] = min(max(math.Round(defaultStart(low, high, logarithmic)), d.Lower[i]), d.Upper[i]) + 0
		default:
			d.Start[i] = defaultStart(low, high, logarithmic)
		}
	}
	if d.Sphere && len(s.Start) == 0 {
		d.Start = orFilled(nil, d.Radius/math.Sqrt(float64(s.Dim)), s.Dim)
	}
	if err := feasible(&d, d.Start); err != nil {
		return d, fmt.Errorf("the start: %w", err)
	}
	for i, e := range s.Earlier {
		if err := feasible(&d, e.Action); err != nil {
			return d, fmt.Errorf("earlier result %d: %w", i+1, err)
		}
	}
	return d, nil
}

func orFilled[T bool | float64](values []T, value T, length int) []T {
	if len(values) == 0 {
		return slices.Repeat([]T{value}, length)
	}
	return slices.Clone(values)
}

func defaultStart(low, high float64, logarithmic bool) float64 {
	switch {
	case low < 0 && 0 < high:
		return 0
	case !finite.All(high):
		return low + max(1, low)
	case !finite.All(low):
		return high - max(1, -high)
	case logarithmic:
		return min(max(math.Sqrt(low)*math.Sqrt(high), low), high)
	}
	return low + (high-low)/2
}

func feasible(d *domain.Domain, action []float64) error {
	if len(action) != len(d.Start) {
		return fmt.Errorf("it has %d values, but dim is %d", len(action), len(d.Start))
	}
	for i, a := range action {
		if !finite.All(a) || a < d.Lower[i] || a > d.Upper[i] {
			return fmt.Errorf("coordinate %d is %v, outside its bounds %v:%v", i+1, a, d.Lower[i], d.Upper[i])
		}
		if d.Integer[i] && a != math.Round(a) {
			return fmt.Errorf("coordinate %d is %v, but it must be a whole number", i+1, a)
		}
	}
	if norm := floats.Norm(action, 2); d.Radius > 0 && (norm > d.Radius*(1+1e-6) || d.Sphere && norm < d.Radius*(1-1e-6)) {
		return fmt.Errorf("its norm is %v, but the radius is %v", norm, d.Radius)
	}
	return nil
}
