package rl

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

func TestAChangedEnvironmentIsRefusedAndAMendedOneResumes(t *testing.T) {
	for _, noise := range []float64{0, 0.01} { // that the seed does not fix
		random := rand.New(rand.NewPCG(1, 1))
		s := Settings{Episodes: 2, Width: 2, Ensemble: 1, Journal: filepath.Join(t.TempDir(), "journal")}
		resume := func(version string, bonus, drift float64) (Result, int, error) {
			env := slider()
			step := env.step
			env.step = func(state, action []float64) (float64, bool) {
				reward, over := step(state, action)
				state[0] += drift
				return reward + bonus + noise*random.NormFloat64(), over
			}
			s.Objective = map[string]string{"the simulator": version}
			result, err := Learn(t.Context(), env, s)
			return result, len(env.seeds), err
		}
		first, _, err := resume("1", 0, 0)
		must(0, err)
		for _, change := range [][2]float64{{1, 0}, {0, 3}} {
			_, _, err = resume("2", change[0], change[1])
			wantError(t, err, "another environment: the simulator has changed")
		}
		for i, version := range []string{"1", "3", "3"} {
			if got, resets, err := resume(version, 0, 0); err != nil || !slices.Equal(got.Returns, first.Returns) || (resets > 0) != (i == 1) {
				t.Errorf("with noise %v, version %s gave %v and %v after %d resets", noise, version, got.Returns, err, resets)
			}
		}
	}
}
