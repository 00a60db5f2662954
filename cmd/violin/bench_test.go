package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBenchmarksReportAndWriteTheirFiles(t *testing.T) {
	step := decode[stepReport](t, invoke(t, "bench step --dim 33 --width 17 --batch 5 --device cpu --json"), 0)
	if operations := step.GFLOPS * 1e9 * step.Seconds; step.Allocations != 0 || step.Device != "cpu" || int(operations+0.5) != 16*33*17*5 {
		t.Errorf("got %+v", step)
	}
	folder := t.TempDir()
	widths := decode[widthReport](t, invoke(t, "bench width --widths 8,64 --dim 9 --device cpu --json --out "+folder), 0)
	if len(widths.Widths) != 2 || widths.Widths[1].Bytes <= widths.Widths[0].Bytes || !(widths.GFLOPS > 0 && widths.Bandwidth > 0) {
		t.Errorf("got %+v", widths)
	}
	compared := 0
	hessian := decode[hessianReport](t, invoke(t, "bench hessian --dim 5 --width 9,4 --batch 2 --precision float64 --activation softplus --device cpu --json --out "+folder), 0)
	if o := hessian.Orders; len(o) != 14 || o[0].Width != 2 || o[13].Width != 9 || o[13].Order != 6 || o[13].LeastProducts != 10 || o[13].TimeRatio != o[13].Seconds/o[7].Seconds {
		t.Errorf("the orders are %+v", o)
	}
	for _, c := range hessian.Costs {
		if c.DifferenceError > 0 && c.DifferenceError < 1e-5 {
			compared++
		}
	}
	if compared != 4 {
		t.Errorf("%d derivatives agree with finite differences, want 4", compared)
	}
	for _, name := range []string{"width.json", "width.csv", "width.png", "hessian.json", "hessian.csv", "hessian.png", "orders.csv", "orders.png", "orders-width.png"} {
		if info, err := os.Stat(filepath.Join(folder, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s was not written: %v", name, err)
		}
	}
}

func TestTheProfileCountsAStepsProducts(t *testing.T) {
	folder := t.TempDir()
	report := decode[profileReport](t, invoke(t, "bench profile --dim 330 --width 170 --batch 5 --json --out "+folder), 0)
	var operations int64
	for _, step := range report.Steps {
		operations += step.Operations / int64(report.Runs)
	}
	if products := int64(16 * 330 * 170 * 5); operations < products || operations > products*3/2 || !(report.Speedup > 0 && report.Speedup <= 32) {
		t.Errorf("a step has %d operations, of which %d are its products', and allows a speed-up of %v", operations, products, report.Speedup)
	}
	if info, err := os.Stat(filepath.Join(folder, "profile.trace.json")); err != nil || info.Size() == 0 {
		t.Errorf("the trace was not written: %v", err)
	}
}
