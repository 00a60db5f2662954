//go:build cudadrv && standin

package cuda

import (
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
)

// notices collects what is logged during a test.
func notices(t *testing.T) *strings.Builder {
	text := new(strings.Builder)
	log.SetOutput(text)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return text
}

func offPaths(d *gpu.Device) (off gpu.Path) {
	for _, p := range gpu.Path(gpu.AllPaths).Each() {
		if d.WhyOff(p) != "" {
			off |= p
		}
	}
	return off
}

func TestAPlantedFaultInEachPathEndsInTheFallback(t *testing.T) {
	want := exercise(t, cpu.OrDefault(nil))
	for _, p := range gpu.Path(gpu.AllPaths).Each() {
		// cuBLAS takes the products that tensor cores would.
		options := gpu.Options{Paths: fast | gpu.Tensor | p, Eager: true}
		for _, kind := range []string{"wrong", "refused"} {
			t.Run(kind+":"+p.String(), func(t *testing.T) {
				t.Setenv("STANDIN_PLANT", kind+":"+p.String())
				if kind == "wrong" {
					if off := backendtest.Distance(exercise(t, newDevice(t, options)), want, 0); off < 1e-3 {
						t.Errorf("without the self-test, the fault moves the result by only %.2g", off)
					}
				}
				text, d := notices(t), newDevice(t, options)
				check(t, d.SelfTest())
				if off := backendtest.Distance(exercise(t, d), want, 0); !(off < 1e-5) || offPaths(d) != p {
					t.Errorf("the result is off by %.2g, without %v", off, offPaths(d))
				}
				if t.Log(text); strings.Count(text.String(), "\n") != 1 || !strings.Contains(text.String(), `without its fast path "`+p.String()) {
					t.Error("that is not the one notice")
				}
			})
		}
	}
}

// The self-test cannot see all that the driver will later be given.
func TestALaterRefusalEndsInTheFallback(t *testing.T) {
	want := exercise(t, cpu.OrDefault(nil))
	for _, p := range (gpu.Formulas | gpu.Epilogues | gpu.Graphs).Each() {
		t.Run(p.String(), func(t *testing.T) {
			text, d := notices(t), newDevice(t, gpu.Options{Paths: fast})
			check(t, d.SelfTest())
			t.Setenv("STANDIN_PLANT", "refused:"+p.String())
			if off := backendtest.Distance(exercise(t, d), want, 0); !(off < 1e-5) || offPaths(d) != p || strings.Count(text.String(), "\n") != 1 {
				t.Errorf("the result is off by %.2g, without %v, after %q", off, offPaths(d), text)
			}
		})
	}
}

func TestASoundCardKeepsEveryPathAtEachPrecision(t *testing.T) {
	for _, precision := range []Precision{Float32, TF32, BFloat16} {
		paths := Paths(backendtest.Must(Open(Settings{Precision: precision}))(t))
		if len(paths) != 7 || slices.ContainsFunc(paths, func(p Path) bool { return !p.On }) {
			t.Errorf("precision %d has %+v", precision, paths)
		}
	}
}
