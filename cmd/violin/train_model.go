package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/file/chart"
)

// The defaults of a model that is trained further. Its rate is Adam's usual one.
const tuningEpochs, tuningBatch = 10, 32

type tuningReport struct {
	Loss      string           `json:"loss"`
	Epochs    []number         `json:"epoch_losses"`
	Sharpness []sharpnessPoint `json:"sharpness,omitempty"`
	Model     string           `json:"model"`
	Device    string           `json:"device"`
	Seconds   float64          `json:"seconds"`
}

// tune is train for --start-model.
func (f *trainFlags) tune(cmd *cobra.Command, dataPath string) error {
	began, c := time.Now(), newConsole(cmd)
	refused := []string{"width", "depth", "radius", "output-radius", "concave", "no-bias", "float64", "validation", "patience", "mup"}
	for _, label := range trainLabels {
		refused = append(refused, string(label)+"-weight", string(label)+"-clip")
	}
	if err := cmp.Or(onlyFor(cmd, "a new net, and not to --start-model", refused...), f.sharpness.check(cmd), spare([]string{f.start, dataPath}, f.out+".data")); err != nil {
		return err
	}
	var source modelFlags
	if cmd.Flags().Changed("activation") {
		source.model.Activation = f.net.Activation
	}
	model, err := source.anyModel(cmd, f.start, f.out+".data")
	if err != nil {
		return err
	}
	defer model.Close()
	f.targets, f.classify = f.columns.Targets, f.columns.Classify
	o, err := f.objective(model, model.Dtype(), dataPath)
	if err != nil {
		return err
	}
	defer o.Close()
	if err := prepareOutput(f.out); err != nil {
		return badInput(err)
	}
	stem := strings.TrimSuffix(f.out, ".safetensors")
	history, err := f.fit(cmd.Context(), c, o, stem+".checkpoint")
	if err == nil {
		err = c.saveTuned(model, o.Model, f.out)
	}
	if err != nil {
		return err
	}
	source.announce(c)
	o.data.announce(c)
	report, curve := tuningReport{Loss: o.title, Model: f.out, Device: c.describe(o.Backend())}, chart.Series{Name: "training"}
	for i, loss := range history.Epochs {
		report.Epochs = append(report.Epochs, number(loss))
		curve.Add(float64(i+1), loss)
	}
	report.Sharpness, err = f.sharpness.points(), c.once(func() error {
		losses := chart.Chart{Title: filepath.Base(dataPath), X: "epoch", Y: o.title, Falling: true, Series: []chart.Series{curve}}
		return errors.Join(losses.Save(stem+".loss.png"), f.sharpness.plot(c, stem+".sharpness.png"))
	})
	if report.Seconds = time.Since(began).Seconds(); f.json {
		return errors.Join(err, printJSON(c, report))
	}
	return errors.Join(err, c.table(
		[]string{"epochs", fmt.Sprint(len(curve.Y))},
		[]string{o.title, fmt.Sprintf("%.4g in the first epoch, and %.4g in the last", curve.Y[0], curve.Y[len(curve.Y)-1])},
		[]string{"time", fmt.Sprintf("%.2f s on %s", report.Seconds, report.Device)}, []string{"model", f.out},
	))
}

func (f *trainFlags) fit(ctx context.Context, c *console, o *objective, checkpoint string) (history trainer.History, err error) {
	const operations = 6 // for each parameter and row
	loop := trainer.Loop{Epochs: cmp.Or(f.settings.Epochs, tuningEpochs), Batch: cmp.Or(f.settings.Batch, tuningBatch), Seed: f.seed, Checkpoint: checkpoint}
	data, err := o.data.read(0, 0)
	if err == nil {
		err = c.place(o.Model, f.device, operations*loop.Batch)
	}
	if err != nil {
		return history, err
	}
	t, err := trainer.For(o.Model, lossOutput, trainer.Settings{Rule: trainer.Adam{WeightDecay: f.decay}, Rate: f.settings.Rate, Seed: f.seed})
	if err != nil {
		return history, badInput(err)
	}
	defer t.Close()
	rows, _ := o.data.rows() // 0 if the data is taken whole, and Fit reports rows that disagree
	if err := f.sharpness.open(o, rows); err != nil {
		return history, err
	}
	defer f.sharpness.monitor.Close()
	c.startBar(loop.Epochs * int(math.Ceil(float64(max(rows, 1))/float64(loop.Batch))))
	defer c.stopBar()
	loop.After = func(s trainer.Status) error {
		c.progress(s.Step, fmt.Sprintf("epoch %d, loss %.4g", s.Epoch, s.Loss))
		return f.sharpness.after(ctx, s)
	}
	if history, err = t.Fit(ctx, data, loop); len(history.Steps) == 0 {
		err = badInput(err)
	}
	return history, err
}

// saveTuned writes a model with the parameters of its trained copy.
func (c *console) saveTuned(model, trained *engine.Model, path string) error {
	for _, p := range model.Params() {
		array, err := trained.Param(p.Name)
		if err == nil {
			_, err = array.WriteTo(io.NewOffsetWriter(p.Value, 0))
		}
		if err != nil {
			return err
		}
	}
	return c.once(func() error {
		if isONNXName(path) {
			return onnx.Save(model, path)
		}
		return model.Save(path)
	})
}
