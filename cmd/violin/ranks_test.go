package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
)

const irisTraining = "train ../../examples/training/iris.csv --target species --epochs 1 --json --out "

func TestThePlainBuildRefusesToBeOneOfSeveralRanks(t *testing.T) {
	t.Setenv("PMI_SIZE", "2")
	line := irisTraining + filepath.Join(t.TempDir(), "net.safetensors")
	invoke(t, line).refused(t, exitBadInput, "make mpi")
	if r := decode[trainReport](t, invoke(t, line+" --split none"), 0); r.Device != "cpu" {
		t.Errorf("got %+v", r)
	}
}

func TestAnInteractiveShellUnderSlurmIsOnItsOwn(t *testing.T) {
	t.Setenv("SLURM_STEP_NUM_TASKS", "4")
	t.Setenv("SLURM_PTY_PORT", "40000")
	if r := decode[trainReport](t, invoke(t, irisTraining+filepath.Join(t.TempDir(), "net.safetensors")), 0); r.Device != "cpu" {
		t.Errorf("got %+v", r)
	}
}

func TestAnUnknownSplitIsRefused(t *testing.T) {
	invoke(t, irisTraining+filepath.Join(t.TempDir(), "net.safetensors")+" --split depth").refused(t, exitBadInput, "rows, width or none")
}

func TestRatesAreThoseOfTrain(t *testing.T) {
	const data = "../../examples/training/iris.csv --target species --epochs 2 --json "
	out := t.TempDir()
	type rates struct {
		Widths []struct {
			Losses   []float64
			BestRate float64 `json:"best_rate"`
		}
	}
	got := decode[rates](t, invoke(t, "bench rates "+data+"--widths 16,256 --rates 0.01,0.00001 --out "+out), 0).Widths[1]
	want := decode[trainReport](t, invoke(t, "train "+data+"--width 256 --depth 2 --mup --lr 0.01 --validation 0 --patience 0 --decay 0 --out "+out+"/net.safetensors"), 0)
	if got.BestRate != 0.01 || got.Losses[1] != float64(want.TrainingLoss) {
		t.Errorf("got %+v, but train gives %v", got, want.TrainingLoss)
	}
	lines := backendtest.Must(csv.NewReader(strings.NewReader(string(fileBytes(t, out+"/rates.csv")))).ReadAll())(t)
	if _, err := os.Stat(out + "/rates.png"); err != nil || len(lines) != 5 {
		t.Errorf("the table has %d lines; %v", len(lines), err)
	}
	invoke(t, "bench rates "+data+"--rates 0").refused(t, exitBadInput, "above 0")
}
