package dynamics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/rl/internal/fitting"
)

func TestRidgeFitIsExactOnExactDataAndShyOfNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var features, targets [][]float64
	for range 200 {
		x, y := random.NormFloat64(), random.NormFloat64()
		features, targets = append(features, []float64{x, y, 0}), append(targets, []float64{5 + 2*x - 3*y, random.NormFloat64()})
	}
	weights, residuals, err := ridgeFit(features, targets)
	if err != nil || !floats.EqualApprox(weights[0], []float64{2, -3, 0}, 1e-6) || numtest.Far(residuals[0][0], 5, 1e-6) || numtest.Far(floats.Norm(weights[1], 2), 0, 0.1) {
		t.Errorf("the weights are %v (%v)", weights, err)
	}
}

func TestOnlyExponentialGrowthIsCut(t *testing.T) {
	for name, c := range map[string]struct {
		position func(time float64) float64
		steps    int
	}{
		"steady":   {func(time float64) float64 { return time }, 1000},
		"at rest":  {func(float64) float64 { return 3 }, 1000},
		"falling":  {func(time float64) float64 { return time * time }, 1000},
		"doubling": {math.Exp2, 10},
	} {
		var steps []Step
		for time := range 1000 {
			steps = append(steps, Step{State: []float64{c.position(float64(time))}, Next: []float64{c.position(float64(time + 1))}})
		}
		if got := len(withoutRunaways([][]Step{steps})[0]); got != c.steps {
			t.Errorf("%s: %d steps are kept, want %d", name, got, c.steps)
		}
	}
}

func TestDrawGivesAShortEpisodeItsShare(t *testing.T) {
	long, short := make([]Step, 999), []Step{{Terminated: true}}
	for _, steps := range [][]Step{long, short} {
		for i := range steps {
			steps[i].State, steps[i].Next = []float64{0}, []float64{0}
		}
	}
	replay, random := NewReplay([][]Step{long, short}), rand.New(rand.NewPCG(1, 2))
	draws := make([]float64, 20000)
	for i := range draws {
		if replay.Draw(random).Terminated {
			draws[i] = 1
		}
	}
	// The last of n has the chance 1 - (1 - 1/n)^2, among 2 episodes and among 1,000 steps.
	if got, want := stat.Mean(draws, nil), (0.75+0.002)/2; numtest.Far(got, want, 0.02) {
		t.Errorf("the short episode has the share %v, want %v", got, want)
	}
}

// The state is the cosine of an angle, a height and the sine. The action turns the angle, the
// height moves at random by 0.05, and the episode ends with a prize above a height of 0.5.
func TestFitLearnsEveryPart(t *testing.T) {
	const wobble = 0.05
	step := func(angle, height, turn, rise float64) Step {
		s := Step{
			State: []float64{math.Cos(angle), height, math.Sin(angle)}, Action: []float64{turn},
			Next: []float64{math.Cos(angle + turn), height + rise, math.Sin(angle + turn)}, Reward: math.Sin(2 * angle), Terminated: height+rise > 0.5,
		}
		if s.Terminated {
			s.Reward = 10
		}
		return s
	}
	random := rand.New(rand.NewPCG(3, 4))
	var episodes [][]Step
	for range 2000 {
		episodes = append(episodes, []Step{step(7*random.Float64(), 2*random.Float64()-1, random.Float64()-0.5, wobble*random.NormFloat64())})
	}
	settings := Settings{States: 3, Actions: choice.Space{Low: []float64{-1}, High: []float64{1}}, Hidden: []int{32, 32}, Members: 1, Device: cpu.OrDefault(nil)}
	worlds := backendtest.Must(NewEnsemble(settings, random))(t)
	defer worlds.Close()
	if err := worlds.Fit(t.Context(), NewReplay(episodes), nil, 3000, 0); err != nil {
		t.Fatal(err)
	}
	session := backendtest.Must(backend.Open(settings.Device, backendtest.Must(worlds.World())(t)))(t)
	member, units := backendtest.Must(fitting.Read(worlds.Member(0)))(t), worlds.Units()
	// Each step is taken with noise of one deviation on the height.
	for _, want := range []Step{step(1, 0, 0.3, wobble), step(4, -0.5, -0.2, wobble), step(2, 0.9, 0, wobble)} {
		got := backendtest.Must(session.Floats(1, append([][]float64{units.Standard(want.State), want.Action, {0, 1, 0}}, member...)...))(t)
		next, reward, survival := units.Inverse().Standard(got[0]), got[1][0]*worlds.measured.reward.Scale[0], 1.0
		if want.Terminated {
			survival = 0
		}
		if numtest.Far(floats.Distance(next, want.Next, 2), 0, 0.025) || numtest.Far(reward, want.Reward, 0.3) || numtest.Far(got[2][0], survival, 0.02) {
			t.Errorf("got the state %v, the reward %v and the survival %v, want %+v", next, reward, got[2], want)
		}
		if variance := wobble * wobble / (3 * units.Scale[1] * units.Scale[1]); numtest.Far(got[3][0]/variance, 1, 0.5) {
			t.Errorf("the variance is %v, want %v", got[3][0], variance)
		}
	}
}

func TestAWideModelGrowsInALine(t *testing.T) {
	size := func(states int) (size float64) {
		s := Settings{States: states, Actions: choice.Space{Low: []float64{-1}, High: []float64{1}}, Hidden: []int{16, 16}}
		loss, _, err := s.loss(batchSize)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range slices.Concat(loss.Inputs(), loss.Nodes()) {
			size += float64(n.Shape.Size())
		}
		return size
	}
	if growth := size(2000) / size(250); !(growth <= 8) {
		t.Errorf("eight times the observations take %v times the values", growth)
	}
}
