//go:build cudadrv && standin

package cuda

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
)

var (
	target = regexp.MustCompile(`\.target (sm_\d+)`)
	spills = regexp.MustCompile(`.*\n.* [1-9]\d* bytes spill .*`)
)

// The stand-in keeps every module that some other tests load, and NVIDIA's assembler must take each without a spill.
func TestThePTXAssemblesWithoutSpills(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	others := exec.CommandContext(t.Context(), os.Args[0], "-test.short", "-test.run="+strings.Join([]string{
		"TestConformance/^(plain-large|fast|tensor)$", "TestAHundredSteps//float32/adamw", "TestAHundredSteps/tensor", "TestEpilogues/tensor", "TestRounded", "TestStepsBeyond/fast",
	}, "|"))
	others.Env = append(os.Environ(), "STANDIN_MODULES="+folder)
	if output, err := others.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%.2000s", err, output)
	}
	files, kernels := backendtest.Must(filepath.Glob(filepath.Join(folder, "*.ptx")))(t), 0
	for _, file := range files {
		text := string(backendtest.Must(os.ReadFile(file))(t))
		kernels += strings.Count(text, ".entry ")
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			for _, card := range []string{"sm_75", "sm_80", "sm_90"} {
				if card < target.FindStringSubmatch(text)[1] {
					continue
				}
				output, err := exec.CommandContext(t.Context(), os.Getenv("PTXAS"), "-v", "-Werror", "-arch", card, "-o", os.DevNull, file).CombinedOutput()
				if err != nil {
					t.Errorf("%s: %v\n%.2000s", card, err, output)
				} else if found := spills.Find(output); found != nil {
					t.Errorf("%s: %s", card, found)
				}
			}
		})
	}
	if t.Logf("%d kernels in %d modules", kernels, len(files)); kernels < 100 {
		t.Fail()
	}
}
