package main

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/violin/internal/virtual"
)

func TestARunSavesItsNetInTheUsersUnitsAndCanStartFromIt(t *testing.T) {
	for _, flags := range []string{"--model net", "--model net --ensemble 3", "--model net --minimize", "--model linear --ensemble 2 --bounds 0.9:1"} {
		folder := t.TempDir()
		saved, common := filepath.Join(folder, "model.safetensors"), "optimize --dim 3 --bounds -1:2 --start 1 --json "
		r := decode[searchReport](t, invoke(t, common+flags+" --budget 300 --out "+folder+" --", self("hill")...), 0)
		model := backendtest.Must(backendtest.Must(nets.Load(saved, ""))(t).Model())(t)
		p := backendtest.Must(virtual.New(model.Class))(t)
		p.Use(model.Values)
		gain := math.Abs(float64(r.BestReward) - hill([]float64{1, 1, 1}))
		if values, _, err := p.Gradients(numbers(t, r.BestAction)); err != nil || numtest.Far(values[0], float64(r.BestReward), 0.2*gain) {
			t.Errorf("%s: the saved net gives %v where the reward is %v; %v", flags, values, r.BestReward, err)
		}
		if flags != "--model net" {
			continue
		}
		if warm := decode[searchReport](t, invoke(t, common+"--budget 16 --start-model "+saved+" --", self("hill")...), 0); float64(warm.BestReward) < -0.05*gain {
			t.Errorf("three rounds from the saved net reached %v", warm.BestReward)
		}
	}
}
