package violin

import (
	"cmp"
	"encoding"
	"encoding/gob"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/portfolio"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin/internal/virtual"
)

const (
	// The trust region, as the most that a coordinate may move from the best point. It grows
	// and shrinks so as to stay the same when two rounds in seven improve.
	leastTrust, firstTrust, mostTrust = 0.05, 0.3, 1
	trustGrowth, trustShrinkage       = 1.3, 0.9
	// usualReach is how far the planner looks where there is no trust region.
	usualReach = 0.5
	// mostLabel keeps a label's square, and sums of them, within float32.
	mostLabel = 1e9
)

// rounds is Algorithm 1.
type rounds struct {
	*Settings
	space   *domain.Space
	oracle  domain.Oracle // of actions
	random  *rand.Rand
	earlier []learn.Sample // values to learn from first

	planning
	attempt
}

// attempt is the state of the rounds since the last restart, but for the learner's.
type attempt struct {
	LearnerSeed uint64
	First       []float64 // the point that every attempt starts from
	FirstReward float64
	Round       int
	Taught      bool // the learner has seen the earlier values

	Previous, Best       []float64
	PreviousReward       float64 // without the penalty
	BestValue            float64 // with it
	Trust                float64 // 0 if there is no trust region
	ProbeStep            float64
	Offset, Unit, Spread float64 // the learner sees (reward - offset) / unit
	Squares, Freedom     float64 // of the repeats about their means
}

func newRounds(s *Settings, set domain.Domain, known []Observation, oracle domain.Oracle, random *rand.Rand) *rounds {
	coordinates := domain.Plain
	if s.Rescale {
		coordinates = domain.Scaled
	}
	r := &rounds{Settings: s, space: domain.New(set, coordinates), oracle: oracle, random: random}
	r.First, r.FirstReward = r.space.Start, math.NaN()
	best := math.Inf(-1)
	for _, o := range known {
		point, reward := r.space.Point(o.Action), s.sign()*o.Reward
		if value := reward - set.Penalty(o.Action); value > best {
			r.First, r.FirstReward, best = point, reward, value
		}
		if nan := math.NaN(); !math.IsNaN(reward) {
			r.earlier = append(r.earlier, learn.Sample{Action: point, Reward: reward, BaseReward: nan, SlopeU: nan, SlopeV: nan, Curvature: nan})
		}
	}
	return r
}

// step begins an attempt, or plays a round. There is always another.
func (r *rounds) step() (more bool, err error) {
	if r.learner == nil || r.Restart > 0 && r.Round == r.Restart {
		return true, r.begin()
	}
	action, err := r.plan()
	if err != nil {
		return false, err
	}
	if r.Round++; r.Round > 1 && r.Spread == 0 { // on a plateau the model has no advice
		action = domain.Moved(r.Best, 1, domain.Gaussian(r.random, r.Dim))
		r.space.Project(action)
	}
	samples, err := r.measure(action)
	if err != nil || r.Unit == 0 { // if nothing has varied yet, there is nothing to learn
		return true, err
	}
	if !r.Taught {
		samples, r.Taught = slices.Concat(r.earlier, samples), true
	}
	for _, s := range samples {
		if err := r.learner.Observe(r.normalized(s)); err != nil {
			return false, err
		}
	}
	return true, r.learner.Update()
}

func (r *rounds) begin() error {
	seed, evaluate := r.random.Uint64(), r.learner == nil && math.IsNaN(r.FirstReward)
	if err := r.newLearner(seed); err != nil {
		return err
	}
	if evaluate {
		rewards, err := r.query([][]float64{r.First})
		if err != nil {
			return err
		}
		r.FirstReward = rewards[0]
	}
	r.attempt = attempt{
		LearnerSeed: seed, First: r.First, FirstReward: r.FirstReward, Previous: r.First, PreviousReward: r.FirstReward,
		Best: r.First, BestValue: math.Inf(-1), ProbeStep: domain.ProbeStep(nil, 0, r.Dim), Squares: r.Squares, Freedom: r.Freedom,
	}
	if r.note(r.First, r.FirstReward); r.Rescale || !r.space.Confined() {
		r.Trust = firstTrust
	}
	return r.announceUnits()
}

func (r *rounds) newLearner(seed uint64) error {
	learner, err := r.Learner(seed)
	if err == nil {
		r.close()
		r.planning = planning{learner: learner}
	}
	return err
}

// query averages the repeats of each point.
func (r *rounds) query(points [][]float64) ([]float64, error) {
	repeats, actions := max(r.Repeats, 1), make([][]float64, len(points))
	for i, point := range points {
		actions[i] = r.space.Action(point)
	}
	all, err := r.oracle(slices.Repeat(actions, repeats)...)
	if err != nil {
		return nil, err
	}
	means := make([]float64, len(points))
	for i, reward := range all {
		means[i%len(points)] += reward / float64(repeats)
	}
	for i, reward := range all {
		if miss := reward - means[i%len(points)]; !math.IsNaN(miss) {
			r.Squares, r.Freedom = r.Squares+miss*miss, r.Freedom+1-1/float64(repeats)
		}
	}
	return means, nil
}

// recommendation prefers the latest plan to the best single result if repeats have differed.
func (r *rounds) recommendation(best portfolio.Estimate) portfolio.Estimate {
	const rounding = 1e-14 // a mean of equal values may miss them by this share
	standardError := math.Sqrt(r.Squares / r.Freedom / float64(r.Repeats))
	if r.Previous == nil || !(standardError > rounding*math.Abs(r.PreviousReward)) {
		return best
	}
	return portfolio.Estimate{Action: r.space.Action(r.Previous), Value: r.PreviousReward - r.space.Penalty(r.Previous), StandardError: standardError}
}

// plan maximises the mean reward under the learner's distribution, with no bonus
// for what is uncertain.
func (r *rounds) plan() ([]float64, error) {
	if err := r.adopt(r.Dim); err != nil {
		return nil, err
	}
	goal := virtual.Goal{Scale: cmp.Or(r.Unit, 1), Penalty: r.space.Penalty, Penalize: r.space.Penalize, Project: r.project, Reach: cmp.Or(r.Trust, usualReach)}
	action, _, err := r.planner.Maximize(goal, r.random, r.Best, r.Previous, r.space.Start)
	return action, err
}

func (r *rounds) project(point []float64) {
	for i := 0; r.Trust > 0 && i < len(point); i++ {
		point[i] = min(max(point[i], r.Best[i]-r.Trust), r.Best[i]+r.Trust)
	}
	r.space.Project(point)
}

// measure queries the action, and probes around the one before.
func (r *rounds) measure(action []float64) ([]learn.Sample, error) {
	probes, points := make([]domain.Probe, max(r.Probes, 1)), [][]float64{action}
	for i := range probes {
		probes[i] = r.space.NewProbe(r.Previous, cmp.Or(r.Step, r.ProbeStep), r.random, true)
		points = append(points, probes[i].Corners()...)
	}
	rewards, err := r.query(points)
	if err != nil {
		return nil, err
	}
	samples := make([]learn.Sample, len(probes))
	for i := range probes {
		samples[i] = r.sample(&probes[i], rewards[1+4*i:][:4])
	}
	samples[0].Action, samples[0].Reward = action, rewards[0]
	if err := r.calibrate(samples[0], rewards); err != nil {
		return nil, err
	}

	improved := r.note(action, rewards[0])
	if r.Trust > 0 && improved {
		r.Trust = min(trustGrowth*r.Trust, mostTrust)
	} else if r.Trust > 0 {
		r.Trust = max(trustShrinkage*r.Trust, leastTrust)
	}
	if !math.IsNaN(rewards[0]) { // probes stay away from an action that failed
		r.Previous, r.PreviousReward = action, rewards[0]
	}
	return samples, nil
}

// sample turns the corners' rewards into labels, which a failure leaves absent. The
// previous action's reward serves unless the centre had to move.
func (r *rounds) sample(p *domain.Probe, corners []float64) learn.Sample {
	s := learn.Sample{Reward: math.NaN(), Base: p.Centre, U: p.U, V: p.V, BaseReward: r.PreviousReward}
	if math.IsNaN(s.BaseReward) || !slices.Equal(r.Previous, p.Centre) {
		s.BaseReward = floats.Sum(corners) / 4
	}
	s.SlopeU, s.SlopeV, s.Curvature = p.Labels(corners)
	return s
}

func (r *rounds) note(point []float64, reward float64) (improved bool) {
	value := reward - r.space.Penalty(point)
	if improved = value > r.BestValue; improved {
		r.Best, r.BestValue = point, value
	}
	return improved
}

// calibrate follows the size of the reward's variation, which sets the difference
// step and, once, the units of a rescaled reward.
func (r *rounds) calibrate(s learn.Sample, rewards []float64) error {
	sizes := slices.DeleteFunc([]float64{s.SlopeU, s.SlopeV, s.Curvature, s.Reward - s.BaseReward}, math.IsNaN)
	r.Spread = max(r.Spread, floats.Norm(sizes, 2))
	r.ProbeStep = domain.ProbeStep(rewards, r.Spread, r.Dim)
	switch {
	case !r.Rescale:
		r.Unit = 1
	case r.Unit == 0 && r.Spread > 0:
		r.Offset, r.Unit = stat.Mean(slices.DeleteFunc(slices.Clone(rewards), math.IsNaN), nil), r.Spread
		return r.announceUnits()
	}
	return nil
}

func (r *rounds) announceUnits() error {
	if scaler, cares := r.learner.(domain.Scaler); cares {
		return scaler.SetUnits(r.space.Units(r.sign()*r.Offset, r.sign()*cmp.Or(r.Unit, 1)))
	}
	return nil
}

func (r *rounds) normalized(s learn.Sample) learn.Sample {
	s.Reward, s.BaseReward = s.Reward-r.Offset, s.BaseReward-r.Offset
	for _, label := range []*float64{&s.Reward, &s.BaseReward, &s.SlopeU, &s.SlopeV, &s.Curvature} {
		if *label /= r.Unit; math.Abs(*label) > mostLabel {
			*label = math.NaN()
		}
	}
	return s
}

// save writes the state between two steps, if the learner can give its own.
func (r *rounds) save(e *gob.Encoder) error {
	learner, can := r.learner.(encoding.BinaryMarshaler)
	if !can {
		return errors.ErrUnsupported
	}
	learned, err := learner.MarshalBinary()
	if err != nil {
		return err
	}
	return errors.Join(e.Encode(r.attempt), e.Encode(learned))
}

func (r *rounds) load(d *gob.Decoder) error {
	var learned []byte
	r.attempt = attempt{} // gob leaves out what is zero
	if err := errors.Join(d.Decode(&r.attempt), d.Decode(&learned)); err != nil {
		return err
	}
	if err := r.newLearner(r.LearnerSeed); err != nil {
		return err
	}
	if err := r.announceUnits(); err != nil {
		return err
	}
	learner, can := r.learner.(encoding.BinaryUnmarshaler)
	if !can {
		return errors.ErrUnsupported
	}
	if err := learner.UnmarshalBinary(learned); err != nil {
		return err
	}
	return r.adopt(r.Dim)
}
