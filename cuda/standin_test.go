//go:build cudadrv && standin

package cuda

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/standin"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

const simulated = true

func TestMain(m *testing.M) {
	counts, err := os.CreateTemp("", "standin")
	if err == nil {
		defer func() { _ = os.Remove(counts.Name()) }()
		err = os.Setenv(standin.CountsVariable, counts.Name())
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// counted returns what the driver is asked to do during work.
func counted(t *testing.T, work func()) standin.Counts {
	t.Helper()
	before := backendtest.Must(standin.Read())(t)
	work()
	return backendtest.Must(standin.Read())(t).Minus(before)
}

// filled returns a learner that has taken one step on a full window.
func filled(t *testing.T, d *gpu.Device, n nets.Net, s learn.Settings) *learn.Online {
	s.Backend, s.Steps = backendOf(d), 1
	o, random := backendtest.Must(learn.NewOnline(backendtest.Must(n.Class())(t), s))(t), rand.New(rand.NewPCG(1, 2))
	for range s.Window {
		check(t, o.Observe(sample(random, n.Dim)))
	}
	check(t, o.Update())
	check(t, d.Sync())
	return o
}

func TestTheStepIsAFewLaunchesAndNothingElse(t *testing.T) {
	d := deviceWith(t, gpu.Options{Paths: fast &^ gpu.Graphs})
	for _, c := range []struct{ dim, width, batch, launches int }{{64, 64, 1, 9}, {333, 777, 19, 12}, {300, 200, 600, 15}} {
		var o *learn.Online
		held := counted(t, func() {
			o = filled(t, d, nets.Net{Dim: c.dim, Hidden: []int{c.width}}, learn.Settings{Rule: learn.Adam, Window: c.batch})
		}).Held
		got := counted(t, func() { check(t, o.Update()) })
		if t.Logf("%+v: %+v", c, got); got.Launches > int64(c.launches) || got != (standin.Counts{Launches: got.Launches}) {
			t.Fail()
		}
		if held != o.Bytes() {
			t.Errorf("%+v holds %d bytes, but reports %d", c, held, o.Bytes())
		}
		o.Close()
	}
}

// The weights are read by the forward product. They and both moments are then read and written by the gradient's.
func TestAWideStepIsOneGraphAndSevenPasses(t *testing.T) {
	const dim, width, batch, weights = 1024, 4096, 64, 4 * 1024 * 4096
	d := deviceWith(t, gpu.Options{Paths: fast | gpu.Tensor, Precision: gpu.TF32})
	var tr training
	held := counted(t, func() {
		tr = newTraining(t, nets.Net{Dim: dim, Hidden: []int{width}}, batch, trainer.Param{}, trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0.01}, Backend: backendOf(d)})
		for range 2 {
			tr.stepOn(t, 0, batch)
		}
		check(t, d.Sync())
	}).Held
	// A stored gradient would be as large as the weights, and so be watched too.
	t.Setenv("STANDIN_WATCH", fmt.Sprint(weights))
	got := counted(t, func() {
		tr.stepOn(t, 0, batch)
		check(t, d.Sync())
	})
	if t.Logf("%+v, holding %d bytes", got, held); got != (standin.Counts{Replays: 1, Replayed: got.Replayed, Waits: 1, Read: 4 * weights, Written: 3 * weights}) {
		t.Fail()
	}
}

func TestEveryOptimiserEndsTheGradientsProduct(t *testing.T) {
	const dim, width = 256, 128
	for name, first := range firstRules(t, ir.Float32) {
		if first.Radius > 0 { // its weights need the sums of their rows, and so a pass of their own
			continue
		}
		written := map[gpu.Path]int64{}
		for _, paths := range []gpu.Path{fast, fast &^ gpu.Epilogues} {
			d := deviceWith(t, gpu.Options{Paths: paths})
			tr := newTraining(t, nets.Net{Dim: dim, Hidden: []int{width}}, 4, first, trainer.Settings{Backend: backendOf(d)})
			t.Setenv("STANDIN_WATCH", fmt.Sprint(4*dim*width))
			written[paths] = counted(t, func() {
				tr.stepOn(t, 0, 4)
				check(t, d.Sync())
			}).Written
		}
		if saved := written[fast&^gpu.Epilogues] - written[fast]; saved != 4*dim*width {
			t.Errorf("with %s, an ending saves writing %d bytes", name, saved)
		}
	}
}

func TestAUsersStepCopiesNothingButItsBatch(t *testing.T) {
	const dim, rows = 512, 32
	d := deviceWith(t, gpu.Options{Paths: fast})
	tr := newTraining(t, nets.Net{Dim: dim, Hidden: []int{8}}, 3*rows, trainer.Param{}, trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0.01}, Backend: backendOf(d)})
	for range 2 {
		tr.stepOn(t, 0, rows)
	}
	got := counted(t, func() { tr.stepOn(t, rows+1, 2*rows+1) })
	if got != (standin.Counts{Replays: 1, Replayed: got.Replayed, Replacements: got.Replacements}) || got.Replacements == 0 || got.Replacements >= got.Replayed {
		t.Errorf("a step on other rows of the data set took %+v", got)
	}
	var batch []tensor.Tensor
	var bytes int64
	for _, array := range tr.data {
		values := backendtest.Must(backendtest.Must(array.Slice(0, rows))(t).Read())(t)
		batch, bytes = append(batch, values), bytes+int64(values.MemSize())
	}
	check(t, tr.Feed(batch...))
	got = counted(t, func() { check(t, tr.Feed(batch...)) })
	// The four matrices cross the bus while the step before is unfinished.
	if got != (standin.Counts{Replays: 1, Replayed: got.Replayed, Uploads: int64(len(batch)), Uploaded: bytes, Overlaps: 4}) {
		t.Errorf("a step on %d new bytes took %+v", bytes, got)
	}
}

func TestALoopIsOneGraph(t *testing.T) {
	for _, turns := range []int{50, 40_000} {
		body := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes { return nodes{b.Add(in[0], in[1])} }, nil, nil)
		f := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
			return b.Loop(&ir.Scan{Body: body, Count: ir.Dim(turns), Carries: 1, Sequences: 1}, in...)
		}, nil, ir.Shape{ir.Dim(turns)})
		session := backendtest.Must(backend.Open(deviceWith(t, gpu.Options{Paths: fast}), f))(t)
		var got standin.Counts
		for start := range 2 {
			got = counted(t, func() {
				if sum := backendtest.Must(session.Floats(1, []float64{float64(start)}, slices.Repeat([]float64{1}, turns)))(t)[0][0]; sum != float64(start+turns) {
					t.Errorf("%d turns from %d reach %v", turns, start, sum)
				}
			})
		}
		// The longer loop is more than a graph may hold.
		if got.Launches+got.Replayed < int64(turns) || (got.Launches == 0 && got.Replays == 1) != (turns == 50) {
			t.Errorf("a loop of %d turns took %+v", turns, got)
		}
		session.Free()
	}
}

func TestCuBLASTakesStackedAndJoinedProductsInOneCall(t *testing.T) {
	o := filled(t, deviceWith(t, gpu.Options{Paths: gpu.BLAS}), nets.Net{Dim: 512, Hidden: []int{512}}, learn.Settings{Rule: learn.Adam, Window: 16})
	defer o.Close()
	if got := counted(t, func() { check(t, o.Update()) }); got != (standin.Counts{Launches: got.Launches, Products: 2}) {
		t.Errorf("a step took %+v", got)
	}
}

func TestAGraphHoldsCuBLASToo(t *testing.T) {
	o := filled(t, deviceWith(t, gpu.Options{Paths: gpu.AllPaths}), nets.Net{Dim: 512, Hidden: []int{512}}, learn.Settings{Rule: learn.Adam, Window: 16})
	defer o.Close()
	check(t, o.Update())
	if got := counted(t, func() { check(t, o.Update()) }); got != (standin.Counts{Replays: 1, Replayed: got.Replayed}) {
		t.Errorf("a step took %+v", got)
	}
}

func TestARoundUploadsOnlyItsSampleAndNeverWaits(t *testing.T) {
	const dim, rounds = 50, 40
	class := backendtest.Must(nets.Net{Dim: dim, Hidden: []int{8}, Radius: 1, OutputRadius: 1}.Class())(t)
	o := backendtest.Must(learn.NewOnline(class, learn.Settings{Steps: 2, Window: 30, Backend: backendOf(deviceWith(t, gpu.Options{Paths: fast}))}))(t)
	defer o.Close()
	random := rand.New(rand.NewPCG(1, 2))
	round := func() {
		check(t, o.Observe(sample(random, dim)))
		check(t, o.Update())
	}
	round() // uploads the programs
	for range rounds {
		if got := counted(t, round); got.Uploaded != 4*(4*dim+5) || got.Downloads+got.Waits+got.Frees > 0 {
			t.Fatalf("a round took %+v", got)
		}
	}
}

func TestMemoryIsFlatOverTenThousandSteps(t *testing.T) {
	d := deviceWith(t, gpu.Options{Paths: fast})
	check(t, d.Sync())
	whole := counted(t, func() {
		o, random := filled(t, d, nets.Net{Dim: 5, Hidden: []int{3}}, learn.Settings{Rule: learn.Adam, Window: 4}), rand.New(rand.NewPCG(3, 4))
		defer o.Close()
		steps := counted(t, func() {
			for step := range 10_000 {
				if check(t, o.Update()); step%100 == 0 {
					check(t, o.Observe(sample(random, 5)))
					backendtest.Must(o.Mean())(t)
				}
			}
		})
		if steps.Allocations != 0 || steps.Held != 0 {
			t.Errorf("the steps took %+v", steps)
		}
		if allocations := testing.AllocsPerRun(100, func() { check(t, o.Update()) }); allocations > 0 {
			t.Errorf("a step makes %v allocations in Go", allocations)
		}
	})
	if whole.Held != 0 || whole.Graphs != 0 {
		t.Errorf("%d bytes and %d graphs outlive the learner", whole.Held, whole.Graphs)
	}
}

func TestForgottenMemoryIsCollected(t *testing.T) {
	d := deviceWith(t, gpu.Options{})
	held := counted(t, func() { backendtest.Must(d.Alloc(1000))(t) }).Held
	for tries := 0; held > 0 && tries < 500; tries++ {
		held += counted(t, func() {
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
			check(t, d.Sync())
		}).Held
	}
	if held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}

// Each fault goes into a copy of the kernels, and the conformance suite must then fail.
func TestPlantedFaultsFailTheSuite(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	for _, c := range []struct{ name, file, old, new, part, symptom string }{
		{"an over-read whose value is never used", "fused.cuh", "i < inside && !immediate", "!immediate", "plain$/float32/reductions", "out of bounds in fused_f32"},
		{"a missing barrier in the product", "product.cuh", "__syncthreads();  // the chunk", "//", "plain$/float32/products", "is off by"},
		{"a missing barrier after a block's sum", "reduce.cuh", "T(0);\n  __syncthreads();", "T(0);", "plain$/float32/threshold", "part at a barrier or shuffle in threshold_f32"},
		{"a barrier that some threads skip", "reduce.cuh", "total;\n      __syncthreads();", "total;\n      if (t < 2 * half) __syncthreads();", "plain$/float32/reductions", "part at a barrier"},
		{"an overrun of shared memory", "reduce.cuh", "totals = shared<T>()", "totals = shared<T>() + 1", "plain$/float32/reductions", "out of bounds in combine_f32"},
		{"an accumulator that is never cleared", "fused.cuh", "me.slot(code[pc].x) = start;", "(void)start;", "plain$/float32/reductions", "is off by NaN"},
		{"a misaligned wide access", "tile.cuh", "Int(at) % 16 == 0", "at", "plain$/float32/products", "misaligned access in product_small_f32"},
		{"a read of a chunk that is still on its way", "tensor.cuh", "await_copies<ahead - 1>", "await_copies<ahead>", "tensor/float32/products", "stand-in: |is off by NaN"},
	} {
		t.Run(c.name, func(t *testing.T) {
			source := t.TempDir()
			check(t, os.CopyFS(source, os.DirFS("internal/kernels/src")))
			text := string(backendtest.Must(os.ReadFile(filepath.Join(source, c.file)))(t))
			if strings.Count(text, c.old) != 1 {
				t.Fatalf("%s no longer holds %q once", c.file, c.old)
			}
			check(t, os.WriteFile(filepath.Join(source, c.file), []byte(strings.Replace(text, c.old, c.new, 1)), 0o600))
			maker := exec.CommandContext(t.Context(), "make", "-C", "internal/standin/src", "-W", "kernels.cc", "OUT="+out, "KERNELS="+source, "OPTIMIZE=-O0")
			if output, err := maker.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			suite := exec.CommandContext(t.Context(), os.Args[0], "-test.short", fmt.Sprint("-test.run=TestConformance/", c.part))
			suite.Env = append(os.Environ(), "LD_LIBRARY_PATH="+out)
			if output, err := suite.CombinedOutput(); err == nil || !regexp.MustCompile(c.symptom).Match(output) {
				t.Errorf("the suite ended with %v, and should have said %q:\n%.2000s", err, c.symptom, output)
			}
		})
	}
}

func TestAStepOnTheHostLeavesOtherProgramsTheirGraphs(t *testing.T) {
	device := deviceWith(t, gpu.Options{Paths: fast})
	square := func(b *ir.Builder, in nodes) nodes { return nodes{b.MatMul(b.Scale(2, in[0]), in[0], false, false)} }
	root := func(b *ir.Builder, in nodes) nodes { return square(b, nodes{b.Cholesky(square(b, in)[0])}) }
	plain := backendtest.Must(backend.Open(device, build(t, ir.Float32, square, ir.Shape{2, 2})))(t)
	defer plain.Free()
	hosted := backendtest.Must(backend.Open(device, build(t, ir.Float32, root, ir.Shape{2, 2})))(t)
	defer hosted.Free()
	for i := range 4 {
		x := float64(i + 1)
		run := func(s *backend.Session, want float64) standin.Counts {
			return counted(t, func() {
				if got := backendtest.Must(s.Floats(1, []float64{x, 0, 0, x}))(t)[0]; !(backendtest.Distance(got, []float64{want, 0, 0, want}, 0) < 1e-6) {
					t.Errorf("run %d gave %v, want %v on the diagonal", i, got, want)
				}
			})
		}
		if onHost, alone := run(hosted, 4*x*x), run(plain, 2*x*x); onHost.Replays != 0 || i > 0 && alone.Replays != 1 {
			t.Errorf("run %d took %+v with a step on the host, and %+v without", i, onHost, alone)
		}
	}
}
