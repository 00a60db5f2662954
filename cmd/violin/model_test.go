package main

import (
	"math"
	"path/filepath"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

func TestARunSavesItsNetInTheUsersUnitsAndCanStartFromIt(t *testing.T) {
	for _, flags := range []string{"--model net", "--model net --ensemble 3", "--model net --minimize", "--model linear --ensemble 2 --bounds 0.9:1"} {
		folder := t.TempDir()
		saved, common := filepath.Join(folder, "model.safetensors"), "optimize --dim 3 --bounds -1:2 --start 1 --json "
		r := decode[searchReport](t, invoke(t, common+flags+" --budget 300 --out "+folder+" --", self("hill")...), 0)
		best := &train.Data{Inputs: tensor.New(tensor.WithShape(1, 3), tensor.WithBacking(numbers(t, r.BestAction)))}
		p := backendtest.Must(train.EvaluateTerms(t.Context(), backendtest.Must(nets.Read(saved, nets.ReadSettings{}))(t), best, nil, train.Value))(t)
		gain := math.Abs(float64(r.BestReward) - hill([]float64{1, 1, 1}))
		if values, err := gorgon.FloatsOf(p.Value); err != nil || numtest.Far(values[0], float64(r.BestReward), 0.2*gain) {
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
