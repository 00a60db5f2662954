package dynamics

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Replay holds the real steps that models and policies learn from.
type Replay struct {
	Episodes     [][]Step
	steps, ended []Step
}

// NewReplay takes at least one episode, and leaves out the steps of any that blew up.
func NewReplay(episodes [][]Step) Replay {
	episodes = withoutRunaways(episodes)
	steps := slices.Concat(episodes...)
	return Replay{episodes, steps, slices.DeleteFunc(slices.Clone(steps), func(t Step) bool { return !t.Terminated })}
}

// Draw picks a step. Half the draws weigh all episodes alike, since a short one shows a
// failure that the many steps of the long ones would drown.
func (r Replay) Draw(random *rand.Rand) *Step {
	if random.IntN(2) == 0 {
		return &r.steps[recent(random, len(r.steps))]
	}
	steps := r.Episodes[recent(random, len(r.Episodes))]
	return &steps[random.IntN(len(steps))]
}

// recent draws an index, with a chance that grows in a line from the first to the last.
// Uniform draws would keep favouring the early steps, which every round has seen.
func recent(random *rand.Rand, count int) int {
	return min(int(float64(count)*math.Sqrt(random.Float64())), count-1)
}
