package portfolio

import (
	"errors"
	"math"
	"slices"

	"github.com/violin/violin/internal/search/bayesopt"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
)

const (
	// mostJoint is the most coordinates for one Gaussian process. With more, it takes turns
	// on blocks of half as many discrete ones.
	mostJoint = 32
	// Its first turn has at least firstTurn trials, as a local search pays only after that.
	// A turn goes on for turnPerCoordinate trials a coordinate after each real gain.
	firstTurn, turnPerCoordinate = 100, 5
	// refinementPerCoordinate is the queries in a turn of the real coordinates, for each.
	refinementPerCoordinate = 50
	// idleTurns in a row end a search whose real coordinates have converged.
	idleTurns = 20
	// mostPolled is how far along its list a poll tries the values of a choice.
	mostPolled = 1000
	// After leastForNoise trials, noise is looked for at a point that lies beside the best.
	leastForNoise, beside = 15, 1e-9
)

// mixedState is a search with integers or choices. A Gaussian process over all the
// coordinates takes turns with a continuous search of the real ones.
type mixedState struct {
	Subspace subspace
	Model    bayesopt.Search
	Deadline int     // the count of trials at which the model's turn ends
	Origin   float64 // the cost that gains are measured from
	Idle     int     // turns in a row that gained nothing
	Checked  bool    // noise has been looked for

	Refinement *continuousState
	Refining   int  // the queries that are left of its turn
	Refined    bool // it has converged
}

type mixed struct {
	*Search
	*mixedState
	space           *domain.Space
	reals, discrete []int // the free coordinates
	refinement      *continuous
}

func (s *Search) stepMixed() (more bool, err error) {
	if s.Mixed == nil {
		s.Mixed = &mixedState{}
	}
	if s.mixed == nil {
		m := &mixed{Search: s, mixedState: s.Mixed, space: s.whole}
		m.reals = slices.DeleteFunc(m.space.Free(), func(i int) bool { return s.Domain.Integer[i] })
		m.discrete = slices.DeleteFunc(m.space.Free(), func(i int) bool { return !s.Domain.Integer[i] })
		s.mixed = m
	}
	m := s.mixed
	if m.Subspace.Base != nil && m.Refining == 0 {
		m.collect(m.space, &m.Subspace)
	}
	switch {
	case m.Subspace.Base == nil:
		more, err = true, m.start()
	case m.Refining > 0:
		more, err = true, m.refine()
	case m.Subspace.History.Count < m.Deadline:
		more, err = m.explore()
	default:
		more = m.nextTurn()
	}
	if !more && err == nil {
		more, err = m.poll()
	}
	if errors.Is(err, replies.ErrReclassified) {
		m.Refinement, m.Refining, m.refinement = nil, 0, nil
		if s.Replies.Kind == replies.Outliers { // no trial so far can be trusted
			*m.mixedState = mixedState{}
		}
	}
	return more, err
}

func (m *mixed) joint() bool { return len(m.reals)+len(m.discrete) <= mostJoint }

func (m *mixed) best() (point []float64, cost float64) {
	best := m.Subspace.History.Best
	return m.Subspace.extend(best.Point), best.Cost
}

// start takes in the earlier results, or evaluates the start.
func (m *mixed) start() error {
	known := m.Earlier
	if len(known) == 0 || m.Replies.Kind != replies.Exact {
		rewards, err := m.rewards(m.space, [][]float64{m.space.Start})
		if err != nil {
			return err
		}
		known = []pool.Result{{Job: pool.Job{Action: m.Domain.Start}, Reply: pool.Reply{Reward: rewards[0]}}}
	}
	last := known[len(known)-1]
	point := m.space.Point(last.Action)
	m.newBlock(point, cost(m.space, point, last.Reward))
	m.Origin = m.Subspace.History.Best.Cost
	for i, k := range known {
		m.Replies.Remember(k.Action, k.Reward)
		if p := m.space.Point(k.Action); i < len(known)-1 && i >= len(known)-objective.Memory && m.Subspace.holds(p) {
			m.Subspace.History.Add(objective.Trial{Point: m.Subspace.restrict(p), Cost: cost(m.space, p, k.Reward)})
		}
	}
	if m.joint() {
		m.Deadline = max(m.Deadline, firstTurn)
	}
	return nil
}

// newBlock gives the model its coordinates, and a turn.
func (m *mixed) newBlock(base []float64, cost float64) {
	coordinates := m.space.Free()
	if !m.joint() {
		coordinates = slices.Clone(m.discrete)
		m.Random.Shuffle(len(coordinates), func(i, j int) { coordinates[i], coordinates[j] = coordinates[j], coordinates[i] })
		coordinates = coordinates[:min(len(coordinates), mostJoint/2)]
	}
	m.Subspace, m.Model = subspace{Coordinates: coordinates, Base: base}, bayesopt.Search{}
	m.Subspace.History.Add(objective.Trial{Point: m.Subspace.restrict(base), Cost: cost})
	m.extendTurn()
}

func (m *mixed) extendTurn() {
	m.Deadline = max(m.Deadline, m.Subspace.History.Count+turnPerCoordinate*len(m.Subspace.Coordinates)*max(1, m.Probes/2))
}

func (s *Search) grid(space *domain.Space, v *subspace) bayesopt.Grid {
	g := bayesopt.Grid{
		Objective: s.objective(space, v),
		Stepped:   func(j int, x float64, steps int) float64 { return space.Stepped(v.Coordinates[j], x, steps) },
		Seen:      func(part []float64) bool { return s.taken(space.Action(v.extend(part))) },
	}
	for _, i := range v.Coordinates {
		g.Integer, g.Choices = append(g.Integer, s.Domain.Integer[i]), append(g.Choices, 0)
		if s.Domain.Choice[i] {
			g.Choices[len(g.Choices)-1] = int(s.Domain.Upper[i]) + 1
		}
	}
	return g
}

// explore takes a step of the Gaussian process.
func (m *mixed) explore() (more bool, err error) {
	g := m.grid(m.space, &m.Subspace)
	before := g.Best.Cost
	if more, err = m.Model.Step(g); err != nil {
		return false, err
	}
	if !more { // every point of the block has been tried
		m.Deadline = 0
		return !m.joint(), nil
	}
	if m.gained(before, g.Best.Cost) {
		m.Idle = 0
		m.extendTurn()
	}
	if m.due() {
		if point := m.Model.Optimum(g); point != nil {
			return true, m.confirm(m.space.Action(m.Subspace.extend(point)))
		}
	}
	if g.Count >= leastForNoise {
		return true, m.lookForNoise()
	}
	return true, nil
}

// gained reports whether a fall in cost is worth more of the model's trials.
func (m *mixed) gained(before, after float64) bool {
	const share = 1e-3 // of all that has been gained; a continuous search is better at less
	if math.IsInf(m.Origin, 1) {
		m.Origin = after
	}
	return before-after > share*(m.Origin-after) || len(m.reals) == 0 && after < before
}

// lookForNoise evaluates the best point again, once, unless a point beside it shows that there is none.
func (m *mixed) lookForNoise() error {
	if m.Checked || m.Replies.Kind != replies.Exact || m.Record.Action == nil {
		return nil
	}
	m.Checked = true
	point, least := m.space.Point(m.Record.Action), -m.Record.Value // a stored reward may have been rounded
	if len(m.reals) > 0 {
		near, i := slices.Clone(point), m.reals[0]
		near[i] += math.Copysign(beside, (m.space.Upper[i]-point[i])-(point[i]-m.space.Lower[i]))
		rewards, err := m.rewards(m.space, [][]float64{near})
		if err != nil || !(math.Abs(cost(m.space, near, rewards[0])-least) > math.Sqrt(beside)*(m.Origin-least)) {
			return err
		}
	}
	return m.screen().Check(m.Record.Action)
}

// poll comes before the search ends. It tries the best point's neighbours in each integer and
// every other value of each choice, and reports true if one gains, if the real coordinates have
// moved since their search converged, or if the replies are not exact after all.
func (m *mixed) poll() (more bool, err error) {
	point, least := m.best()
	var neighbours [][]float64
	for _, i := range m.discrete {
		reach := 1
		if m.Domain.Choice[i] {
			reach = min(int(m.Domain.Upper[i]), mostPolled)
		}
		for steps := -reach; steps <= reach; steps++ {
			neighbour := slices.Clone(point)
			if neighbour[i] = m.space.Stepped(i, point[i], steps); !m.Replies.Seen(m.space.Action(neighbour)) {
				neighbours = append(neighbours, neighbour)
			}
		}
	}
	rewards, err := m.rewards(m.space, neighbours)
	if err != nil {
		return false, err
	}
	for j, reward := range rewards {
		if c := cost(m.space, neighbours[j], reward); c < least {
			point, least, more = neighbours[j], c, true
		}
	}
	if more {
		m.Idle = 0
		m.adopt(point, least)
		return true, nil
	}
	if m.Refinement != nil && -least > m.Refinement.Climber.Best.Value+noGain*math.Abs(least) {
		m.Refinement, m.refinement = nil, nil
		return true, nil
	}
	return false, m.lookForNoise()
}

// adopt gives the model a turn from a point, which is the best.
func (m *mixed) adopt(point []float64, cost float64) {
	if !m.joint() {
		m.newBlock(point, cost)
		return
	}
	if history := &m.Subspace.History; cost < history.Best.Cost {
		history.Add(objective.Trial{Point: m.Subspace.restrict(point), Cost: cost})
	}
	m.extendTurn()
}

// nextTurn follows a turn of the model. It reports false once the search has converged.
func (m *mixed) nextTurn() bool {
	point, cost := m.best()
	if len(m.reals) > 0 && (!m.noisy() || !m.joint()) && !math.IsInf(cost, 1) {
		action := m.space.Action(point)
		if m.Refinement == nil || slices.ContainsFunc(m.discrete, func(i int) bool { return m.Refinement.Start[i] != action[i] }) {
			m.Refinement, m.refinement, m.Refined = &continuousState{Start: action, Nested: true}, nil, false
		}
		if !m.Refined {
			m.Refining = refinementPerCoordinate * len(m.reals)
			return true
		}
	}
	m.adopt(point, cost)
	m.Idle++
	return m.noisy() || m.Idle <= idleTurns*(1+len(m.discrete)/mostJoint)
}

// refine takes a step of the continuous search, with the discrete coordinates held.
func (m *mixed) refine() error {
	if m.refinement == nil {
		held := m.Domain
		held.Lower, held.Upper, held.Start = slices.Clone(held.Lower), slices.Clone(held.Upper), slices.Clone(held.Start)
		for _, i := range m.discrete {
			held.Lower[i], held.Upper[i], held.Start[i] = m.Refinement.Start[i], m.Refinement.Start[i], m.Refinement.Start[i]
		}
		m.refinement = newContinuous(m.Search, domain.New(held, domain.Free), m.Refinement)
	}
	before := m.Replies.Asked
	more, err := m.refinement.step()
	if err != nil {
		return err
	}
	if m.Refining -= m.Replies.Asked - before; more && m.Refining > 0 {
		return nil
	}
	m.Refining, m.Refined = 0, !more
	point, least := m.best()
	if refined, value := m.refinement.best(); -value < least {
		point, least = m.space.Point(m.refinement.space.Action(refined)), -value
	}
	m.adopt(point, least)
	return nil
}
