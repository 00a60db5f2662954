package rl

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
)

// Settings configures a run. The zero value works, and assumes nothing about the environment.
type Settings struct {
	// Episodes is the number of real episodes in all, stored ones included; 0 means 10,
	// or no limit if Steps is set.
	Episodes int
	Seed     uint64

	// Policy, if set, is the first policy, and fixes the class, the noise and the
	// bounds of the later ones. It is planned by whole rollouts, which is precise on short
	// smooth tasks, and needs continuous actions. The default is a net on standardised
	// observations, improved by short rollouts and a learned value.
	Policy *nets.Policy
	// Dynamics, if set, is the class of the models. It maps an observation and an
	// action, joined into one vector, to the next observation.
	Dynamics *nets.Class
	// Reward, if set, is the known reward of an observation, an action and, if it takes
	// a third input, the next observation. Otherwise the reward is learned.
	Reward *engine.Function
	// Start, if set, draws a first observation. Otherwise the model's rollouts begin at
	// real observations.
	Start func(*rand.Rand) []float64

	// Width is the number of units in a hidden layer of the default dynamics and the default
	// policy. 0 means 128 or, with a Policy, 64 or twice the length of an observation.
	Width int
	// Ensemble is the number of models; 0 means 4.
	Ensemble int
	// Lookahead is the most steps in a rollout of the model; 0 means 100. Those that
	// end in a learned value take at most 32.
	Lookahead int
	Backend   *engine.Backend

	// Journal, if set, is the file that stores each episode as it finishes. A run with
	// the same file carries on from there.
	Journal string
	// Name, if set, is stored in the journal, which then refuses another environment's run.
	Name string
	// Progress, if set, is called after each episode with its number, from 1, and its return.
	Progress func(episode int, total float64)
	// Steps, unless it is 0, is the most real steps in all. The episode that reaches it is cut short.
	Steps int
	// Objective names what defines the environment, such as its reward's weights. If an entry that the journal was
	// made with has changed, a stored episode is played again, and an environment that answers otherwise is refused.
	// The default is this program: its executable, its arguments and the files that they name.
	Objective map[string]string
}

const (
	// defaultEpisodes is enough for the built-in tasks.
	defaultEpisodes = 10
	// deepWidth does not grow with the observation, so a model's size is linear in that.
	deepWidth = 128
	// leastWidth and widthPerDim give a lone hidden layer room to mix every observation with the others.
	leastWidth, widthPerDim = 64, 2
	// defaultEnsemble averages several models, so that the planner gains little from the errors of one.
	defaultEnsemble = 4
	// wholeLookahead ends a rollout before a model's errors, which compound, take it over.
	wholeLookahead = 100
	// shortLookahead bounds a rollout that ends in a value, so that a batch has room for several.
	shortLookahead = 32
)

// setup is the settings, checked and with their defaults filled in.
type setup struct {
	Settings
	given Settings // without the defaults
	spec  Spec
	first nets.Policy
}

func (s Settings) setup(spec Spec) (*setup, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	if min(s.Episodes, s.Steps, s.Width, s.Ensemble, s.Lookahead) < 0 {
		return nil, fmt.Errorf("episodes, steps, width, ensemble and lookahead must not be negative, but are %d, %d, %d, %d and %d", s.Episodes, s.Steps, s.Width, s.Ensemble, s.Lookahead)
	}
	if err := dynamics.Check(s.Dynamics, s.Reward, spec.ObservationDim, len(spec.ActionLow)); err != nil {
		return nil, err
	}
	u := &setup{Settings: s.withDefaults(spec), given: s, spec: spec}
	if err := u.checkRoom(); err != nil {
		return nil, err
	}
	_, err := u.knownStarts(s.random(startStream, 0))
	if err != nil {
		return nil, err
	}
	if s.Policy != nil {
		u.first = *s.Policy
		return u, spec.Accepts(u.first)
	}
	u.first, err = u.deepPolicy()
	return u, err
}

func (s Settings) withDefaults(spec Spec) Settings {
	episodes, width, lookahead := defaultEpisodes, deepWidth, cmp.Or(s.Lookahead, wholeLookahead)
	if s.Steps > 0 {
		episodes = math.MaxInt
	}
	if s.Policy != nil {
		width = shallowWidth(spec)
	} else {
		lookahead = min(lookahead, shortLookahead)
	}
	s.Episodes, s.Steps = cmp.Or(s.Episodes, episodes), cmp.Or(s.Steps, math.MaxInt)
	s.Width, s.Ensemble, s.Lookahead = cmp.Or(s.Width, width), cmp.Or(s.Ensemble, defaultEnsemble), min(lookahead, spec.Horizon)
	return s
}

func shallowWidth(spec Spec) int { return max(leastWidth, widthPerDim*spec.ObservationDim) }

// modelSettings describes the models whose dynamics have these hidden layers.
func (u *setup) modelSettings(hidden []int) dynamics.Settings {
	return dynamics.Settings{
		States: u.spec.ObservationDim, Actions: u.spec.actions(), Dynamics: u.Dynamics, Reward: u.Reward,
		Hidden: hidden, Members: u.Ensemble, Backend: u.Backend,
	}
}

// checkRoom refuses sizes that cannot fit, before a real episode is spent.
func (u *setup) checkRoom() error {
	dim := float64(u.spec.ObservationDim) + float64(len(u.spec.ActionLow))
	// These are generous: the copies of a matrix in a fit, the weights that do not grow with
	// dim, and the values that a batch of rollouts keeps for each number of each step.
	const copies, spare, kept = 8, 1024, 256
	member := float64(u.Width)*dim + spare
	if u.Policy == nil {
		member += float64(u.Width) * float64(u.Width)
	}
	return reserve(copies*float64(u.Ensemble)*member + kept*float64(u.Lookahead)*dim)
}

// The streams of random numbers.
const (
	resetStream = iota
	noiseStream
	planStream
	reinforceStream
	startStream
	learnerStream
)

// random returns a generator that depends only on the seed and on what it is for.
func (s Settings) random(stream, index int) *rand.Rand {
	var key [32]byte
	for i, word := range []uint64{s.Seed, uint64(stream), uint64(index)} {
		binary.LittleEndian.PutUint64(key[8*i:], word)
	}
	return rand.New(rand.NewPCG(rand.NewChaCha8(key).Uint64(), 0))
}

// resetSeed avoids the seeds of evaluation, and fits the 32-bit integers of any program.
func (u *setup) resetSeed(episode int) uint64 {
	const reserved = 1 << 20
	return reserved + u.random(resetStream, episode).Uint64N(math.MaxInt32-reserved)
}
