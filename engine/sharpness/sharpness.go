// Package sharpness records the greatest eigenvalues of a loss's Hessian while a model trains, and plots them.
package sharpness

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/file/chart"
)

const defaultEvery = 10

// Settings says what to record. The zero value gives the greatest eigenvalue every 10 steps.
type Settings struct {
	// Every is the number of steps from one measurement to the next.
	Every int
	// Top and Tolerance are as for [curvature.Operator.Track].
	Top       int
	Tolerance float64
	// Operator says how the Hessian runs. It is always live.
	Operator curvature.Settings
}

// Point is one measurement.
type Point struct {
	Step int
	// Values begins with the greatest eigenvalue, which is the sharpness.
	Values []float64
	// Products counts the Hessian-vector products that it took. Converged is false if they reached their limit.
	Products  int
	Converged bool
}

// Monitor measures a model's live weights, for one goroutine at a time.
type Monitor struct {
	Points []Point

	hessian  *curvature.Operator
	settings Settings
}

// New returns a monitor of the loss on some data, which should be the same throughout and may be a sample.
// Make it after the model's trainer.
func New(m *engine.Model, loss string, data engine.Tensors, s Settings) (*Monitor, error) {
	if s.Every < 0 || s.Top < 0 || !(s.Tolerance >= 0 && s.Tolerance < 1) {
		return nil, fmt.Errorf("the Every and Top of a monitor must not be negative, and its Tolerance must be from 0 to below 1, not %d, %d and %v", s.Every, s.Top, s.Tolerance)
	}
	s.Every, s.Operator.Live = cmp.Or(s.Every, defaultEvery), true
	hessian, err := curvature.Loss{Model: m, Output: loss, Data: curvature.InMemory(data)}.Hessian(s.Operator)
	if err != nil {
		return nil, err
	}
	return &Monitor{hessian: hessian, settings: s}, nil
}

var errEmpty = errors.New("the monitor is nil or empty; make one with New")

// After returns a function for [trainer.Loop.After], which measures after every so many steps.
func (m *Monitor) After(ctx context.Context) func(trainer.Status) error {
	return func(s trainer.Status) error {
		if m != nil && m.hessian != nil && s.Step%m.settings.Every != 0 {
			return nil
		}
		return m.Measure(ctx, s.Step)
	}
}

// Measure adds a point for the weights as they are now.
func (m *Monitor) Measure(ctx context.Context, step int) error {
	if m == nil || m.hessian == nil {
		return errEmpty
	}
	before := m.hessian.Products()
	spectrum, err := m.hessian.Track(ctx, curvature.EigenSettings{Top: m.settings.Top, Tolerance: m.settings.Tolerance})
	if err != nil {
		return fmt.Errorf("the sharpness at step %d: %w", step, err)
	}
	defer spectrum.Close()
	point := Point{Step: step, Products: m.hessian.Products() - before, Converged: spectrum.Converged}
	for _, pair := range spectrum.Top {
		point.Values = append(point.Values, pair.Value)
	}
	m.Points = append(m.Points, point)
	return nil
}

// Plot writes a PNG file of the eigenvalues against the steps.
func (m *Monitor) Plot(path string) error {
	if m == nil || len(m.Points) == 0 {
		return errors.New("there is no measurement to plot")
	}
	var curves []chart.Series
	for _, p := range m.Points {
		for i, value := range p.Values {
			if i == len(curves) {
				curves = append(curves, chart.Series{Name: fmt.Sprint("eigenvalue ", i+1), Marks: len(m.Points) == 1})
			}
			curves[i].Add(float64(p.Step), value)
		}
	}
	return chart.Chart{Title: "sharpness", X: "step", Y: "eigenvalue of the Hessian", Series: curves}.Save(path)
}

// Close releases the Hessian's memory, and keeps the points. It is needed on a GPU.
func (m *Monitor) Close() {
	if m != nil {
		m.hessian.Close()
	}
}
