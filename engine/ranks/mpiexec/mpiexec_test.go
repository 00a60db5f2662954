//go:build mpiexec

// Package mpiexec_test runs the command on real ranks. "make test-mpi" builds it, and gives it two private hosts.
package mpiexec_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/numeric/numtest"
)

var (
	violin  = flag.String("violin", "", "the command, built with MPI")
	mpiexec = flag.String("mpiexec", "", "the launcher of its library")
	standin = flag.String("standin", "", "the folder of the stand-in driver")
)

type outcome struct {
	stdout, stderr string
	status         int
}

type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs a line of the shell. A job that hangs is a failure.
func start(t *testing.T, format string, args ...any) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, "bash", "-c", fmt.Sprintf(format, args...))}
	p.Stdout, p.Stderr, p.WaitDelay, p.Env = &p.stdout, &p.stderr, time.Second, append(os.Environ(), "TMPDIR="+t.TempDir())
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) finish() outcome {
	_ = p.Wait() // the status tells
	return outcome{p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
}

// on returns what starts the command on so many ranks, or with no launcher for 0.
func on(ranks int) string {
	if ranks == 0 {
		return *violin
	}
	return fmt.Sprintf("%s -n %d %s", *mpiexec, ranks, *violin)
}

type report struct {
	Device  string
	Resumed int       `json:"resumed_epochs"`
	Bytes   int64     `json:"device_bytes"`
	Top     []float64 `json:"eigenvalues"`
	notices string
}

// succeed requires that a line prints one report.
func succeed(t *testing.T, format string, args ...any) (r report) {
	t.Helper()
	o := start(t, format+" --json", args...).finish()
	if err := json.Unmarshal([]byte(o.stdout), &r); err != nil || o.status != 0 {
		t.Fatalf("%s: %v: %+v", fmt.Sprintf(format, args...), err, o)
	}
	r.notices = o.stderr
	return r
}

func (o outcome) refused(t *testing.T, cause string) {
	t.Helper()
	if o.status < 1 || strings.Count(o.stderr, "violin:") != 1 || !strings.Contains(o.stderr, cause) {
		t.Errorf("want one line with %q, got %+v", cause, o)
	}
}

// table writes 149 rows, so that batches of 37 leave a single one.
func table(t *testing.T, seed uint64) string {
	random, text := rand.New(rand.NewPCG(seed, 1)), "a,b,c,y\n"
	for range 149 {
		a, b, c := random.NormFloat64(), 3+random.NormFloat64(), 10*random.NormFloat64()
		text += fmt.Sprintf("%v,%v,%v,%v\n", a, b, c, math.Sin(a*b)+c/10)
	}
	path := filepath.Join(t.TempDir(), "data.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

const hundredSteps = " --target y --float64 --width 11,7,5 --batch 37 --epochs 20 --validation 0 --patience 0 --decay 1e-4"

// same compares the models in two folders, and all the state in their checkpoints.
func same(t *testing.T, got, want string) {
	t.Helper()
	for _, name := range []string{"net.safetensors", "net.checkpoint"} {
		ours, theirs := backendtest.Must(safetensors.Read(filepath.Join(got, name)))(t), backendtest.Must(safetensors.Read(filepath.Join(want, name)))(t)
		for key, tensor := range theirs.Tensors {
			if !slices.EqualFunc(ours.Tensors[key].Values, tensor.Values, func(x, y float64) bool { return !numtest.Far(x, y, 1e-10) }) {
				t.Fatalf("%s in %s is %v, not %v", key, name, ours.Tensors[key].Values, tensor.Values)
			}
		}
	}
}

func train(t *testing.T, command, data, flags string) (folder string, r report) {
	t.Helper()
	folder = t.TempDir()
	return folder, succeed(t, "%s train %s %s --out %s/net.safetensors", command, data, flags, folder)
}

func TestRanksGiveOneProcesssWeightsAndEigenvalues(t *testing.T) {
	data := table(t, 1)
	alone, _ := train(t, on(0), data, hundredSteps)
	spectrum := func(ranks int) report {
		return succeed(t, "%s spectrum %s/net.safetensors %s --top 3 --tolerance 1e-10 --density %s/density.png", on(ranks), alone, data, t.TempDir())
	}
	want := spectrum(0)
	for ranks := 1; ranks <= 3; ranks++ {
		for _, split := range []string{"rows", "width"} {
			folder, r := train(t, on(ranks), data, hundredSteps+" --split "+split)
			if same(t, folder, alone); ranks > 1 && r.Device != fmt.Sprintf("cpu, %d ranks by %s", ranks, split) {
				t.Errorf("%d ranks ran on %q", ranks, r.Device)
			}
		}
		got := spectrum(ranks)
		for i := range 3 {
			if numtest.Far(got.Top[i], want.Top[i], 1e-10*want.Top[0]) {
				t.Errorf("%d ranks give the eigenvalues %v, not %v", ranks, got.Top, want.Top)
			}
		}
	}
}

func TestTwoHosts(t *testing.T) {
	data, launcher := table(t, 1), *mpiexec+" -launcher ssh -launcher-exec $SECOND_HOST -hosts first,second -n 2 -genv UCX_TLS tcp,self -genv UCX_NET_DEVICES wire"
	if strings.Contains(start(t, "%s --version", *mpiexec).finish().stdout, "Open MPI") {
		launcher = *mpiexec + " --prtemca plm_ssh_agent $SECOND_HOST --mca pml ob1 --mca btl tcp,self --host first,second --map-by node -n 2"
	}
	if o := start(t, "%s hostname | sort | xargs", launcher).finish(); o.stdout != "first second\n" {
		t.Fatalf("%+v", o)
	}
	alone, _ := train(t, on(0), data, hundredSteps)
	for _, split := range []string{"rows", "width"} {
		folder, _ := train(t, launcher+" "+*violin, data, hundredSteps+" --split "+split)
		same(t, folder, alone)
	}
}

// rankOf returns the process of a rank whose command line has some text.
func rankOf(rank int, text string) (pid int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		environment, _ := os.ReadFile(path) // one that has gone is not it
		line, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
		if bytes.Contains(line, []byte(text)) && regexp.MustCompile(fmt.Sprintf("\x00PMIX?_RANK=%d\x00", rank)).Match(environment) {
			pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
		}
	}
	return pid
}

// interrupt starts an endless training, and signals one rank once there is a checkpoint.
func interrupt(t *testing.T, command, data, flags string, signal syscall.Signal) (folder string, o outcome) {
	t.Helper()
	folder = t.TempDir()
	p := start(t, "%s train %s %s --epochs 1000000000 --out %s/net.safetensors", command, data, flags, folder)
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(folder + "/net.checkpoint"); err == nil {
			break
		}
	}
	if pid := rankOf(1, folder); pid == 0 || syscall.Kill(pid, signal) != nil {
		t.Fatal("there is no rank 1")
	}
	if o = p.finish(); o.status < 1 || rankOf(0, folder) != 0 {
		t.Fatalf("the job has not ended with an error: %+v", o)
	}
	return folder, o
}

func TestAKilledRankEndsTheJobWhichResumesOnAnotherCount(t *testing.T) {
	// Thousands of steps at the usual rate would magnify rounding.
	data, flags := table(t, 1), hundredSteps+" --lr 1e-5"
	for signal, cause := range map[syscall.Signal]string{syscall.SIGKILL: `(?i)killed|signal 9`, syscall.SIGTERM: `violin: interrupted`} {
		folder, o := interrupt(t, on(2), data, flags+" --split width", signal)
		if !regexp.MustCompile(cause).MatchString(o.stdout + o.stderr) {
			t.Errorf("after %v: %+v", signal, o)
		}
		saved := backendtest.Must(safetensors.Read(folder + "/net.checkpoint"))(t).Tensors["losses"].Shape[0] - 1
		longer := fmt.Sprint(flags, " --epochs ", saved+20)
		if r := succeed(t, "%s train %s %s --out %s/net.safetensors", on(3), data, longer, folder); r.Resumed != saved {
			t.Errorf("resumed after epoch %d, not %d", r.Resumed, saved)
		}
		alone, _ := train(t, on(0), data, longer)
		same(t, folder, alone)
	}
}

func TestRanksThatDisagreeOrFailNameTheCause(t *testing.T) {
	data, out := table(t, 1), filepath.Join(t.TempDir(), "net.safetensors")
	for cause, second := range map[string]string{
		"disagree about the command": data + " --width 9", "disagree about the data": table(t, 2), "rank 1: open missing.csv": "missing.csv",
	} {
		start(t, "%s train %s --target y --out %s : -n 1 %s train %s --target y --out %s", on(1), data, out, *violin, second, out).finish().refused(t, cause)
	}
	start(t, "%s train %s --target z --out %s", on(3), data, out).finish().refused(t, `"z"`)
	if _, err := os.Stat(out); err == nil {
		t.Error("a model was written")
	}
}

func TestAStepIsSplitByWidth(t *testing.T) {
	const step = "%s bench step --dim 256 --width 4096 --batch 4"
	if one, two := succeed(t, step, on(0)), succeed(t, step, on(2)); two.Bytes > one.Bytes*55/100 {
		t.Errorf("each of two ranks holds %d bytes, and one holds %d", two.Bytes, one.Bytes)
	}
}

func TestANetTooLargeForOneProcessTrainsOnTwo(t *testing.T) {
	const flags = "--target y --epochs 1 --batch 149 --validation 0 --lr 1e-6 --split width --depth 2 --width"
	data, out := table(t, 1), filepath.Join(t.TempDir(), "net.safetensors")
	limited := func(ranks int, megabytes float64) string {
		limit := fmt.Sprintf(`bash -c 'ulimit -v %.0f; GOMAXPROCS=1 MALLOC_ARENA_MAX=1 exec "$0" "$@"' %s`, megabytes*1e6/1024, *violin)
		return strings.Replace(on(ranks), *violin, limit, 1)
	}
	// Go and MPI take address space of their own, which a refusal shows.
	o := start(t, "%s train %s %s 100000 --out %s", limited(2, 6000), data, flags, out).finish()
	found := regexp.MustCompile(`and ([0-9.]+) GB is available`).FindStringSubmatch(o.stderr)
	if found == nil {
		t.Fatalf("%+v", o)
	}
	limit := 6000 - 1000*backendtest.Must(strconv.ParseFloat(found[1], 64))(t) + 1200 // the net needs 1,600
	start(t, "%s train %s %s 10000 --out %s", limited(0, limit), data, flags, out).finish().refused(t, "this size needs")
	succeed(t, "%s train %s %s 10000 --out %s", limited(2, limit), data, flags, out)
	file := backendtest.Must(safetensors.Open(out))(t)
	defer func() { _ = file.Close() }()
	if shape := file.Tensors["2.weight"].Shape; !slices.Equal(shape, []int{10000, 10000}) {
		t.Errorf("the middle layer has shape %v", shape)
	}
}

func TestSlurmStartsRanks(t *testing.T) {
	data, srun := table(t, 1), "srun --mpi=pmi2 -n 2 "+*violin
	alone, _ := train(t, on(0), data, hundredSteps)
	folder, r := train(t, srun, data, hundredSteps)
	if same(t, folder, alone); r.Device != "cpu, 2 ranks by rows" {
		t.Errorf("srun ran on %q", r.Device)
	}
	if _, o := interrupt(t, srun, data, hundredSteps+" --lr 1e-5", syscall.SIGKILL); !strings.Contains(o.stderr, "rank 1 has died") {
		t.Errorf("%+v", o)
	}
}

func TestGPUsSumThroughNCCLOrTheHost(t *testing.T) {
	data, flags := table(t, 1), hundredSteps+" --epochs 2"
	alone, _ := train(t, on(0), data, flags+" --device cpu")
	for _, c := range []struct{ settings, notice string }{
		{"", ""}, {"VIOLIN_NCCL=off", ""}, {"STANDIN_PLANT=wrong:nccl", "is wrong"}, {"STANDIN_CARDS=1", "a GPU of its own"},
	} {
		for _, split := range []string{"rows", "width"} {
			meeting := t.TempDir()
			command := fmt.Sprintf("LD_LIBRARY_PATH=%s VIOLIN_CUDA_OFF=tensor,cublas,endings TMPDIR=%s %s %s", *standin, meeting, c.settings, on(2))
			folder, r := train(t, command, data, flags+" --device cuda --split "+split)
			if same(t, folder, alone); !strings.Contains(r.notices, c.notice) || c.notice == "" && r.notices != "" {
				t.Errorf("with %q, the notices are %q", c.settings, r.notices)
			}
			// The stand-in leaves the file of its last sum. The self-test takes four.
			sums, _ := filepath.Glob(meeting + "/nccl.*/[0-9][0-9]*.0")
			if len(sums) == 1 != (c.settings == "") {
				t.Errorf("with %q, NCCL has left %v", c.settings, sums)
			}
		}
	}
}
