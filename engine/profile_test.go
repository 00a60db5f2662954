package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

func TestAProfileNamesTheLayersAndCountsTheirWork(t *testing.T) {
	const rows, inputs, hidden, runs = 6, 50, 70, 3
	g := expr.New(tensor.Float32)
	y := nn.Linear(nn.Root(g).In("encoder").At(0), g.Input("x", g.Axis("rows"), inputs), hidden, nn.NoBias)
	model, err := g.Model(expr.Outputs{"y": y})
	if err != nil {
		t.Fatal(err)
	}
	x := tensor.New(tensor.WithShape(rows, inputs), tensor.Of(tensor.Float32))
	profile, err := engine.Profiled(func() (err error) {
		for i := 0; i < runs && err == nil; i++ {
			_, err = model.Run(engine.Tensors{"x": x})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	step := profile.Total()
	if step.Calls != runs || step.Operations != runs*2*rows*inputs*hidden || step.Bytes != runs*4*(rows*inputs+inputs*hidden+rows*hidden) {
		t.Errorf("the product is counted as %+v", step)
	}
	if !strings.Contains(profile.String(), "encoder.0 at profile_test.go:") {
		t.Errorf("the table does not name the layer:\n%s", profile)
	}
	type event struct {
		Name, Ph string
		Ts, Dur  float64
	}
	var file bytes.Buffer
	var trace struct{ TraceEvents []event }
	if err := errors.Join(profile.WriteTrace(&file), json.Unmarshal(file.Bytes(), &trace)); err != nil {
		t.Fatal(err)
	}
	if events := trace.TraceEvents; len(events) != runs || events[1].Ts < events[0].Ts+events[0].Dur ||
		slices.ContainsFunc(events, func(e event) bool { return e.Ph != "X" || !strings.HasPrefix(e.Name, "encoder.0") }) {
		t.Errorf("the trace holds %+v", events)
	}
}

func TestAProfileReportsWhatWentWrong(t *testing.T) {
	for want, run := range map[string]func() error{
		"is nil":          nil,
		"no program ran":  func() error { return nil },
		"another profile": func() error { _, err := engine.Profiled(func() error { return nil }); return err },
	} {
		if _, err := engine.Profiled(run); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
