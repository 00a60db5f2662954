//go:build cudadrv && standin

package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	// largeStep is just large enough for auto to want a GPU.
	largeStep = "bench step --dim 320 --width 320 --batch 64 --json --device "
	smallStep = "bench step --dim 9 --width 5 --batch 3 --json --device "
)

func TestAWholeRunOnTheDevice(t *testing.T) {
	r := decode[runReport](t, invoke(t, "run sparse-net --dim 100 --device cuda --json"), 0)
	if t.Logf("%v of the gain in %d queries", r.ShareOfGain, r.Queries); r.Device != "cuda:0" || !(r.ShareOfGain >= 0.99) {
		t.Errorf("it ran on %s", r.Device)
	}
}

func TestOtherCommandsGetTheCPUsResultsOnTheDevice(t *testing.T) {
	folder, table := t.TempDir(), "x,z,y\n"
	for i := range 60 {
		x, z := math.Sin(float64(i)), math.Cos(float64(3*i))
		table += fmt.Sprintf("%v,%v,%v\n", x, z, x*z)
	}
	t.Chdir(folder)
	if err := os.WriteFile("data.csv", []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	type report struct {
		Device     string
		MeanReturn float64 `json:"mean_return"`
		Scores     []struct{ RMSE float64 }
	}
	for _, line := range []string{
		"rl lqr --episodes 2 --eval-episodes 5 --ensemble 1 --lookahead 2 --width 4",
		"rl pendulum --steps 4 --eval-episodes 2 --ensemble 1 --lookahead 2 --width 4",
		"train data.csv --width 5 --epochs 5 --out DEVICE.safetensors",
		"eval cpu.safetensors data.csv --out DEVICE.csv",
	} {
		var results []float64
		for _, device := range []string{"cpu", "cuda:0"} {
			r := decode[report](t, invoke(t, strings.ReplaceAll(line, "DEVICE", device), "--json", "--device", device), 0)
			if results = append(results, r.MeanReturn); r.Scores != nil {
				results[len(results)-1] = r.Scores[0].RMSE
			}
			if r.Device != device {
				t.Errorf("%s ran on %s, not %s", line, r.Device, device)
			}
		}
		if !(math.Abs(results[1]/results[0]-1) < 1e-3) {
			t.Errorf("%s gave %v on the CPU and %v on the device", line, results[0], results[1])
		}
	}
}

func TestTheDeviceThatIsNamedIsUsed(t *testing.T) {
	for _, c := range []struct{ line, capability, cublas, device, kernel string }{
		{smallStep + "cuda:1", "86", "off", "cuda:1", "tiled"},
		{smallStep + "cuda+tf32", "90", filepath.Join(os.Getenv("LD_LIBRARY_PATH"), "libcublas.so.13"), "cuda:0", "cublas-tf32"},
		{smallStep + "cuda+tf32", "86", "off", "cuda:0", "tensor-tf32"},
		{smallStep + "cuda:1+bf16", "80", "", "cuda:1", "cublas-bf16"},
		{smallStep + "cuda:1+bf16", "80", "off", "cuda:1", "tensor-bf16"},
		{smallStep + "cuda+tf32", "75", "", "cuda:0", "cublas"},
		{smallStep + "cuda+bf16", "75", "off", "cuda:0", "tiled"},
		{largeStep + "auto", "90", "", "cuda:0", "cublas-3xtf32"},
	} {
		t.Setenv("STANDIN_CAPABILITY", c.capability)
		t.Setenv("VIOLIN_CUBLAS", c.cublas)
		o := invoke(t, c.line)
		if r := decode[stepReport](t, o, 0); r.Device != c.device || r.Kernel != c.kernel || r.Bytes <= 0 || o.stderr != "" {
			t.Errorf("%s gave %+v", c.line, o)
		}
	}
	invoke(t, smallStep+"cuda:2").refused(t, exitBadInput, "there is no cuda:2; the last GPU is cuda:1")
	o := invoke(t, smallStep+"auto")
	if o.refused(t, 0, "using the CPU: this job is too small"); decode[stepReport](t, o, 0).Device != "cpu" {
		t.Errorf("auto took the GPU for a small job")
	}
}

func TestDevicesListsEveryCard(t *testing.T) {
	t.Setenv("STANDIN_CAPABILITY", "75")
	t.Setenv("STANDIN_PLANT", "wrong:endings")
	t.Setenv("VIOLIN_CUDA_OFF", "Graphs, uploads")
	o := invoke(t, "devices --json")
	found := decode[devicesReport](t, o, 0).Devices
	if len(found) != 3 || len(found[2].Paths) != 7 {
		t.Fatalf("found %+v", found)
	}
	failure := found[2].Paths[4].Reason
	want := deviceReport{Device: "cuda:1", Usable: true, Kernel: "cublas", Name: "Stand-in 1", Capability: "7.5", Bytes: 2 << 30, Bandwidth: 3_352_320_000_000, Paths: []pathReport{
		{"formulas", true, ""}, {"tensor", false, "it needs compute capability 8.0"}, {"cublas", true, ""}, {"cudnn", true, ""},
		{"endings", false, failure}, {"graphs", false, "VIOLIN_CUDA_OFF names it"}, {"uploads", false, "VIOLIN_CUDA_OFF names it"},
	}}
	if !reflect.DeepEqual(found[2], want) || !strings.Contains(failure, "differs from the plain path's") {
		t.Errorf("found %+v", found)
	}
	if !strings.HasPrefix(o.stderr, `violin: cuda:0 goes on without its fast path "endings": `) {
		t.Errorf("the notice is %q", o.stderr)
	}
	t.Setenv("VIOLIN_CUDA_OFF", "all")
	if o := invoke(t, "devices"); strings.Count(o.stdout, "off: VIOLIN_CUDA_OFF names it") != 14 || !strings.Contains(o.stdout, "tiled kernels") || o.stderr != "" {
		t.Errorf("with all paths off, devices gave %+v", o)
	}
}

func TestAFaultOnTheDeviceNamesItsPath(t *testing.T) {
	for _, path := range []string{"formulas", "tensor", "endings", "graphs"} {
		t.Setenv("STANDIN_PLANT", "fault:"+path)
		t.Setenv("VIOLIN_CUDA_OFF", "")
		o := invoke(t, smallStep+"cuda")
		if o.refused(t, exitBadInput, "a kernel failed"); !regexp.MustCompile(`VIOLIN_CUDA_OFF=\S*` + path).MatchString(o.stderr) {
			t.Errorf("a fault in %s gave %q", path, o.stderr)
		}
		t.Setenv("VIOLIN_CUDA_OFF", path)
		decode[stepReport](t, invoke(t, smallStep+"cuda"), 0)
	}
}

func TestCuBLASOfPythonServesTheDevice(t *testing.T) {
	standin, driverOnly, python := os.Getenv("LD_LIBRARY_PATH"), t.TempDir(), t.TempDir()
	folder := filepath.Join(python, "lib/python3.12/site-packages/nvidia/cu13/lib")
	for _, err := range []error{
		os.MkdirAll(folder, 0o777),
		os.Symlink(filepath.Join(standin, "libcuda.so.1"), filepath.Join(driverOnly, "libcuda.so.1")),
		os.Symlink(filepath.Join(standin, "libcuda.so.1"), filepath.Join(folder, "libcublas.so.13")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("LD_LIBRARY_PATH", driverOnly)
	t.Setenv("VIRTUAL_ENV", python)
	if found := decode[devicesReport](t, invoke(t, "devices --json"), 0).Devices; found[1].Kernel != "cublas-3xtf32" {
		t.Errorf("found %+v", found)
	}
}

// withoutDriver returns an empty folder, or on a machine that has a driver one that hides it.
func withoutDriver(t *testing.T) string {
	folder := t.TempDir()
	if known, _ := os.ReadFile("/etc/ld.so.cache"); bytes.Contains(known, []byte("libcuda.so.1")) {
		if err := os.WriteFile(filepath.Join(folder, "libcuda.so.1"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestADeviceThatCannotBeUsed(t *testing.T) {
	libraries, err := elf.Open(self()[0])
	if err != nil {
		t.Fatal(err)
	}
	if needed, _ := libraries.ImportedLibraries(); slices.ContainsFunc(needed, func(name string) bool { return strings.HasPrefix(name, "libcu") }) {
		t.Errorf("the binary needs %v", needed)
	}
	for _, c := range []struct{ name, variable, value, reason string }{
		{"no driver", "LD_LIBRARY_PATH", withoutDriver(t), "no NVIDIA driver was found"},
		{"NVIDIA's driver and no card", "LD_LIBRARY_PATH", os.Getenv("REAL_DRIVER"), "the NVIDIA driver found no GPU"},
		{"an old driver", "STANDIN_VERSION", "11080", "is for CUDA 11.8, and 12.0 (driver 525) or later is needed"},
		{"an old card", "STANDIN_CAPABILITY", "70", "has compute capability 7.0, and 7.5 or later is needed"},
		{"wrong results", "STANDIN_SKIP_AT", "2", "cuda:0 failed its self-test"},
		{"a path that does not exist", "VIOLIN_CUDA_OFF", "graph", `VIOLIN_CUDA_OFF names "graph", and takes all or some of formulas,`},
		{"a cuBLAS that is not there", "VIOLIN_CUBLAS", "/nowhere/libcublas.so", "VIOLIN_CUBLAS=/nowhere/libcublas.so cannot be loaded"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("CUDA_VISIBLE_DEVICES", "")
			t.Setenv(c.variable, c.value)
			invoke(t, smallStep+"cuda").refused(t, exitBadInput, c.reason)
			o := invoke(t, largeStep+"auto")
			if o.refused(t, 0, c.reason); decode[stepReport](t, o, 0).Device != "cpu" {
				t.Errorf("auto gave %+v", o)
			}
			if o := invoke(t, "devices"); o.status != 0 || !strings.Contains(o.stdout, c.reason) {
				t.Errorf("devices gave %+v", o)
			}
		})
	}
}

func TestADeviceThatFailsDuringARun(t *testing.T) {
	for variable, text := range map[string]string{
		"STANDIN_REFUSE_AT": "cuda:0: launching ",
		"STANDIN_FAULT_AT":  "cuda:0: a kernel failed: ",
		"STANDIN_LOSE_AT":   "cuda:0: the device is lost",
	} {
		t.Run(variable, func(t *testing.T) {
			line, out := "run sparse-net --dim 20 --budget 150 --json --out", t.TempDir()
			t.Setenv("VIOLIN_CUDA_OFF", "graphs") // so that the count passes 3,000, and the refusal is a kernel's
			t.Setenv(variable, "3000")
			o := invoke(t, line, out, "--device", "cuda")
			o.refused(t, exitFailed, text)
			failed := decode[runReport](t, o, exitFailed)
			// No query is lost: the CPU carries on from the journal.
			if resumed := decode[runReport](t, invoke(t, line, out, "--device", "cpu"), 0); failed.Queries == 0 || resumed.Queries <= failed.Queries {
				t.Errorf("it failed after %d queries, and was resumed to %d", failed.Queries, resumed.Queries)
			}
		})
	}
}

func TestADeviceWithTooLittleMemory(t *testing.T) {
	const staging, workspace = 16 << 20, 32 << 20 // for uploads, and for cuBLAS
	t.Setenv("STANDIN_MEMORY", fmt.Sprint(50_000_000+staging+workspace))
	invoke(t, "bench step --dim 4096 --width 4096 --device cuda").refused(t, exitBadInput, "MB of memory on cuda:0, and 50 MB is available")
}
