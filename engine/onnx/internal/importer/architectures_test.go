//go:build peers

package importer_test

import (
	"cmp"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	vectors "gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/peertest"
	"github.com/violin/violin/internal/sys/tensors"
)

// written returns the models that a script writes to a folder, or those already in the folder VIOLIN_ONNX_FOLDER.
func written(t *testing.T, script string, args ...string) []string {
	folder := os.Getenv("VIOLIN_ONNX_FOLDER")
	if folder == "" {
		folder = t.TempDir()
		command := exec.CommandContext(t.Context(), peertest.Python(t), append([]string{"../../testdata/" + script, folder}, args...)...)
		if printed, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, printed)
		}
	}
	paths := must(filepath.Glob(filepath.Join(folder, "*.onnx")))
	if len(paths) == 0 {
		t.Fatalf("%s has no models", folder)
	}
	return paths
}

func readArrays(path string) map[string]*tensor.Dense {
	file := must(os.Open(path))
	defer func() { _ = file.Close() }()
	archive, arrays := must(npz.Open(file, must(file.Stat()).Size())), map[string]*tensor.Dense{}
	for _, name := range archive.Names() {
		array := must(archive.Read(name))
		arrays[name] = tensors.New(array.DType, array.Shape, array.Data)
	}
	return arrays
}

// converted returns a tensor in the model's type.
func converted(m *engine.Model, t *tensor.Dense) *tensor.Dense {
	array, values := must(engine.NewArray(nil, m.Dtype(), t.Shape()...)), floats(t)
	check(array.Fill(func(i int) float64 { return values[i] }))
	return must(array.Read())
}

func largest(t *tensor.Dense) (most float64) {
	for _, x := range floats(t) {
		if !math.IsNaN(x) && !math.IsInf(x, 0) {
			most = max(most, math.Abs(x))
		}
	}
	return most
}

// far lets NaN match NaN.
func far(got, want, tolerance float64) bool {
	return numtest.Far(got, want, tolerance) && (!math.IsNaN(got) || !math.IsNaN(want))
}

func compare(t *testing.T, name string, got, want *tensor.Dense, absolute, relative float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s has shape %v, want %v", name, got.Shape(), want.Shape())
	}
	wanted := floats(want)
	for i, x := range floats(got) {
		if tolerance := absolute + relative*math.Abs(wanted[i]); far(x, wanted[i], tolerance) {
			t.Errorf("%s[%d] is %v, want %v within %.2g", name, i, x, wanted[i], tolerance)
			return
		}
	}
}

// gradients returns those of the weighted sum of the only output, by each parameter's place.
func gradients(m *engine.Model, x, weights *tensor.Dense) []*tensor.Dense {
	var args []tensor.Tensor
	var places []int
	for i, p := range m.Params() {
		args, places = append(args, must(p.Value.Read())), append(places, i)
	}
	program := must(engine.Compile(must(must(m.Function()).VJP(places...)), nil))
	defer program.Close()
	all := must(program.Run(append(args, x, converted(m, weights))...))
	return all[len(all)-len(places):]
}

// ARCHITECTURES holds the script's arguments.
func TestArchitecturesMatchPyTorch(t *testing.T) {
	for _, path := range written(t, "architectures.py", strings.Fields(os.Getenv("ARCHITECTURES"))...) {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		t.Run(name, func(t *testing.T) {
			architecture, _, _ := strings.Cut(name, "-")
			own := must(filepath.Glob(strings.TrimSuffix(path, "onnx") + "npz"))
			want := readArrays(append(own, filepath.Join(filepath.Dir(path), architecture+".npz"))[0])
			for _, dtype := range []tensor.Dtype{{}, tensor.Float64} {
				m, notes, err := onnx.LoadWith(path, onnx.Settings{Dtype: dtype})
				if err != nil {
					t.Fatal(err)
				}
				if m.Dtype() != cmp.Or(dtype, tensor.Float32) {
					t.Errorf("the model is %v", m.Dtype())
				}
				x := converted(m, want["x"])
				got, err := m.Run(engine.Tensors{"x": x})
				if err != nil {
					t.Fatal(err)
				}
				compare(t, "y", got["y"], want["y"], 2e-4*largest(want["y"]), 0)
				foldsNorms := slices.Contains([]string{"resnet", "mobilenet", "efficientnet"}, architecture) && strings.HasSuffix(name, "folded")
				if changed := foldsNorms || name == "fresh-dynamo-folded"; changed != (len(notes) > 0) { // which loses its zero biases
					t.Errorf("the notes are %q", notes)
				} else if !changed {
					compareGradients(t, m, gradients(m, x, want["weights"]), want)
				}
				m.Close()
			}
		})
	}
}

// compareGradients also holds the trainable parameters to be exactly PyTorch's.
func compareGradients(t *testing.T, m *engine.Model, got []*tensor.Dense, want map[string]*tensor.Dense) {
	covered, scale := []string{"x", "y", "weights"}, 0.0
	for _, gradient := range got {
		scale = max(scale, largest(gradient))
	}
	for i, p := range m.Params() {
		if (want[p.Name] != nil) != p.Trainable() {
			t.Errorf("%s: trainable is %v, unlike in PyTorch", p.Name, p.Trainable())
		} else if p.Trainable() {
			compareGradient(t, p.Name, got[i], want[p.Name], 1e-3*scale)
			covered = append(covered, p.Name)
		}
	}
	for name, gradient := range want {
		tied := func(other string) bool { return slices.Equal(floats(want[other]), floats(gradient)) }
		if !slices.Contains(covered, name) && !slices.ContainsFunc(covered, tied) {
			t.Errorf("the model lacks the parameter %s", name)
		}
	}
}

// compareGradient goes by the norm in float32. There a ReLU or a pool may choose otherwise than
// PyTorch's float64 did, which moves a few elements far.
func compareGradient(t *testing.T, name string, got, want *tensor.Dense, floor float64) {
	if got.Dtype() == tensor.Float64 {
		compare(t, name, got, want, 1e-4*(largest(want)+floor), 0)
		return
	}
	norm := vectors.Norm(floats(want), 2)
	if distance := vectors.Distance(floats(got), floats(want), 2); numtest.Far(distance, 0, 2e-2*(norm+floor)) {
		t.Errorf("the gradient in %s is %g from PyTorch's, whose norm is %g", name, distance, norm)
	}
}
