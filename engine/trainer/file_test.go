package trainer_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/file/safetensors"
)

func TestResumingIsExact(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	for name, r := range recipes() {
		t.Run(name, func(t *testing.T) {
			first, second := train(t, r.open(t), 7), r.open(t)
			check(t, first.SetRate(0.003))
			check(t, first.Save(path))
			check(t, second.Load(path))
			expect(t, valuesOf(train(t, second, 7).State()), valuesOf(train(t, first, 7).State()), 0)
		})
	}
}

// Each sample holds three steps of this training, in which Adam moves each weight by the rate.
func TestEveryVersionOpens(t *testing.T) {
	for _, sample := range []string{"version1", "version2"} {
		tr := must(trainer.New(linear(2), []trainer.Param{{}}, trainer.Settings{Schedule: trainer.Schedule{Warmup: 4}}))
		check(t, tr.Load("testdata/"+sample+".safetensors"))
		check(t, tr.Feed(vector(3, -4)))
		expect(t, append(valuesOf(tr.Params()), float64(tr.Steps())), []float64{-0.25, 0.25, 4}, 1e-8)
	}
}

func TestAFileOfAnotherTrainingChangesNothing(t *testing.T) {
	folder := t.TempDir()
	saved := func(name string, change func(*safetensors.File)) string {
		path := filepath.Join(t.TempDir(), name)
		check(t, train(t, recipes()[name].open(t), 1).Save(path))
		file := must(safetensors.Read(path))
		change(&file)
		check(t, file.Write(path))
		return path
	}
	tr := train(t, recipe{}.open(t), 2)
	before := valuesOf(tr.State())
	for want, path := range map[string]string{
		"other parameters, rules": saved("momentum", func(*safetensors.File) {}),
		"version 3":               saved("adam", func(f *safetensors.File) { f.Metadata["violin_trainer"] = "3" }),
		"not a trainer's state":   saved("sgd", func(f *safetensors.File) { f.Metadata = nil }),
		"another type or shape":   saved("groups", func(f *safetensors.File) { f.Tensors["1.v"] = f.Tensors["0.W"] }),
		`W is "AdamW", but`:       saved("adamw", func(*safetensors.File) {}),
		"its rules are":           saved("adam", func(f *safetensors.File) { delete(f.Metadata, "rules") }),
		"absent":                  filepath.Join(folder, "absent"),
	} {
		if err := tr.Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect(t, valuesOf(tr.State()), before, 0)
}
