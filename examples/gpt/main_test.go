package main

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/examples/models"
)

func TestAnotherProgramContinuesTheText(t *testing.T) {
	model, path := must(models.GPT(1, 32, 2, window, 0.1)), filepath.Join(t.TempDir(), "gpt.violin")
	if loss := train(model, bytes.Repeat([]byte("abcdefg"), 150), 150, nil); !(loss < 0.5) {
		t.Errorf("the loss is %v", loss)
	}
	if err := model.Save(path); err != nil {
		t.Fatal(err)
	}
	got, err := exec.CommandContext(t.Context(), "go", "run", "./generate", "-bytes", "74", "-temperature", "0", path, "abc").CombinedOutput()
	if want := strings.Repeat("abcdefg", 11) + "\n"; err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
