package main

import (
	"context"
	"math"

	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
)

const (
	steps, every = 400, 10
	tolerance    = 1e-3 // of an eigenvalue
)

// coldTolerances bound a cold start's residual. The first promises the tolerance, and the others often meet it.
var coldTolerances = [...]float64{tolerance, 3e-3, 1e-2, 3e-2, 1e-1}

type training struct {
	net
	settings trainer.Settings
	batch    int
}

// The tracker's constants were chosen on other models, and on other seeds than the default.
var trainings = []training{
	{net{"silu regression, Adam", 192, 1, mlp(expr.Value.SiLU, 6, 32, 32, 32)}, trainer.Settings{}, 64},
	{net{"cnn, momentum", 64, 5, cnn(8, 8, 16)}, trainer.Settings{Rule: trainer.SGD{Momentum: 0.9}, Rate: 0.005}, 32},
	{net{"transformer, Adam", 64, 3, transformer(6, 16, 1)}, trainer.Settings{Rate: 3e-4}, 16},
	{net{"tanh classifier, full-batch descent", 160, 7, mlp(expr.Value.Tanh, 24, 56)}, trainer.Settings{Rule: trainer.SGD{}, Rate: 0.3}, 160},
}

// trackingReport has the products of tracking over those of cold starts.
type trackingReport struct {
	Name string `json:"name"`
	// Ratio is for cold starts with the same tolerance. LoosestRatio is for those with the loosest that
	// turned out to be as accurate on that run, which only hindsight can choose.
	Ratio        float32       `json:"ratio"`
	LoosestRatio float32       `json:"ratio_to_loosest"`
	Runs         []trackingRun `json:"runs"`
}

type trackingRun struct {
	Model   string  `json:"model"`
	Warm    int     `json:"products"`
	Cold    int     `json:"cold_products"`
	Loosest int     `json:"loosest_cold_products"`
	Error   float32 `json:"worst_error"`
}

func trackingCost(seed uint64) trackingReport {
	r := trackingReport{Name: "sharpness-tracking"}
	var warm, cold, loosest float32
	for _, t := range trainings {
		run := t.track(seed)
		r.Runs, warm, cold, loosest = append(r.Runs, run), warm+float32(run.Warm), cold+float32(run.Cold), loosest+float32(run.Loosest)
	}
	r.Ratio, r.LoosestRatio = warm/cold, warm/loosest
	return r
}

// tally is what one method has taken, and its worst relative error.
type tally struct {
	products int
	worst    float64
}

func (t training) track(seed uint64) trackingRun {
	ctx, m := context.Background(), t.model(seed)
	data := t.data(m, seed)
	fit := must(trainer.For(m, "loss", t.settings))
	hessian := must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(data)}.Hessian(curvature.Settings{Live: true}))
	var warm tally
	var cold [len(coldTolerances)]tally
	must(fit.Fit(ctx, data, trainer.Loop{Steps: steps, Batch: t.batch, Seed: seed, After: func(s trainer.Status) error {
		if s.Step%every != 0 {
			return nil
		}
		exact := must(hessian.Eigenpairs(ctx, curvature.EigenSettings{Tolerance: tolerance / 10})).Top[0].Value
		count := func(to *tally, method func(context.Context, curvature.EigenSettings) (curvature.Spectrum, error), tolerance float64) {
			before := hessian.Products()
			value := must(method(ctx, curvature.EigenSettings{Tolerance: tolerance, Seed: seed + uint64(s.Step)})).Top[0].Value
			to.products, to.worst = to.products+hessian.Products()-before, max(to.worst, math.Abs(value/exact-1))
		}
		count(&warm, hessian.Track, tolerance)
		for i, tolerance := range coldTolerances {
			count(&cold[i], hessian.Eigenpairs, tolerance)
		}
		return nil
	}}))
	run := trackingRun{t.name, warm.products, cold[0].products, cold[0].products, float32(warm.worst)}
	for _, c := range cold {
		if c.worst <= max(tolerance, warm.worst) {
			run.Loosest = min(run.Loosest, c.products)
		}
	}
	return run
}
