package dynamics

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/backend/backendtest"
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

// fit learns steps with three states and one action. move takes a state in standard units, an action and
// noise, and gives the next state, the reward, the survival and the variance.
func fit(t *testing.T, episodes [][]Step, random *rand.Rand) (worlds *Ensemble, move func(args ...[]float64) [][]float64) {
	settings := Settings{States: 3, Actions: choice.Space{Low: []float64{-1}, High: []float64{1}}, Hidden: []int{32, 32}, Members: 1}
	worlds = backendtest.Must(NewEnsemble(settings, random))(t)
	t.Cleanup(worlds.Close)
	if err := worlds.Fit(t.Context(), NewReplay(episodes), nil, 3000, 0); err != nil {
		t.Fatal(err)
	}
	g := expr.New(tensor.Float32)
	w, state, action, noise := worlds.World(g), g.Input("state", 3, 1), g.Input("action", 1, 1), g.Input("noise", 3, 1)
	m := w.Move(state, action, noise)
	f := backendtest.Must(g.Function(append([]expr.Value{state, action, noise}, w.Inputs()...), m.Next, w.Reward(state, action, m), m.Survival, m.Variance))(t)
	program, member := backendtest.Must(engine.Compile(f, nil))(t), backendtest.Must(fitting.Read(worlds.Member(0)))(t)
	t.Cleanup(program.Close)
	return worlds, func(args ...[]float64) [][]float64 {
		return backendtest.Must(engine.RunSlices(program, append(args, member...)...))(t)
	}
}

// The state is an angle's sine, its cosine and a speed. The angle falls away from 0, so in the data the cosine's
// distance from 1 grows at each step. A model that takes that for a law blows up where a real pole would stand.
func TestAStateOffTheDataDoesNotRunAway(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	observe := func(angle, speed float64) []float64 { return []float64{math.Sin(angle), math.Cos(angle), speed} }
	episodes := make([][]Step, 100)
	for i := range episodes {
		for angle, speed := 0.05*random.NormFloat64(), 0.05*random.NormFloat64(); math.Abs(angle) < 0.8; {
			step := Step{State: observe(angle, speed), Action: []float64{0.2 * random.NormFloat64()}}
			speed += 0.25*math.Sin(angle) + 0.1*step.Action[0]
			angle += 0.25 * speed
			step.Next = observe(angle, speed)
			episodes[i] = append(episodes[i], step)
		}
	}
	worlds, move := fit(t, episodes, random)
	upright := worlds.Units().Standard(observe(0, 0))
	cosineAfter := func(offset float64) float64 {
		return move([]float64{upright[0], upright[1] + offset, upright[2]}, []float64{0}, make([]float64, 3))[0][1]
	}
	if growth := (cosineAfter(0.02) - cosineAfter(-0.02)) / 0.04; !(math.Abs(growth) < 1) {
		t.Errorf("a step multiplies an error in the cosine by %v", growth)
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
	worlds, move := fit(t, episodes, random)
	units := worlds.Units()
	// Each step is taken with noise of one deviation on the height.
	for _, want := range []Step{step(1, 0, 0.3, wobble), step(4, -0.5, -0.2, wobble), step(2, 0.9, 0, wobble)} {
		got := move(units.Standard(want.State), want.Action, []float64{0, 1, 0})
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
	size := func(states int) float64 {
		s := Settings{States: states, Actions: choice.Space{Low: []float64{-1}, High: []float64{1}}, Hidden: []int{16, 16}}
		loss, _, err := s.loss()
		if err != nil {
			t.Fatal(err)
		}
		program := backendtest.Must(engine.Compile(loss, nil))(t)
		defer program.Close()
		total := float64(program.Bytes(0))
		for _, shape := range loss.Inputs() {
			total += float64(tensor.Float32.Size()) * float64(shape.TotalSize())
		}
		return total
	}
	if growth := size(2000) / size(250); !(growth <= 8) {
		t.Errorf("eight times the observations take %v times the values", growth)
	}
}
