// Command models is violin's side of models.py.
package main

import (
	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

func main() {
	serve.Main(map[string]serve.Maker{
		"widenet":   serve.Training(func(n []int, on *engine.Backend) *trainer.Trainer { return models.WideNet(n[0], n[1], on) }),
		"penalty":   serve.Training(models.Critic),
		"recurrent": serve.Training(func(n []int, on *engine.Backend) *trainer.Trainer { return models.Recurrent(n[0], n[1], n[2], on) }),
		"classifier": serve.Training(func(n []int, on *engine.Backend) *trainer.Trainer {
			t, _ := models.Classifier(n, on)
			return t
		}),
		"poisson": serve.Training(func(n []int, on *engine.Backend) *trainer.Trainer {
			t, _ := models.Poisson(n, trainer.Settings{Backend: on})
			return t
		}),
	})
}
