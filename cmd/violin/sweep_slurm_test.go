//go:build slurm

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// onSlurm runs one of Slurm's commands, but only on the private cluster of make test-slurm.
func onSlurm(t *testing.T, args ...string) string {
	t.Helper()
	needSlurm(t)
	printed, err := exec.CommandContext(t.Context(), args[0], args[1:]...).Output()
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return string(printed)
}

func needSlurm(t *testing.T) {
	t.Helper()
	if !strings.Contains(os.Getenv("SLURM_CONF"), "violin-slurm.") {
		t.Fatal("this test needs the cluster that make test-slurm starts")
	}
}

func TestSlurmGivesTheLocalResults(t *testing.T) {
	needSlurm(t)
	var results [2][]runReport
	for i, line := range []string{"sweep", "sweep --slurm --jobs 2"} {
		out := t.TempDir()
		r := decode[sweepReport](t, invoke(t, line+" --json --seeds 5 --grid dim=30,100,300 --out", out, "run", "sparse-net"), 0)
		paths, _ := filepath.Glob(filepath.Join(out, "runs", "*", "result.json"))
		for _, path := range paths {
			result := decode[runReport](t, outcome{stdout: string(fileBytes(t, path))}, 0)
			result.Seconds = 0
			results[i] = append(results[i], result)
		}
		if i == 1 && strings.Count(onSlurm(t, "squeue", "--array", "--states=all", "--jobs="+r.Job, "--format=%T"), "COMPLETED") != 15 {
			t.Errorf("job %s is not an array of 15 tasks", r.Job)
		}
	}
	if len(results[0]) != 15 || !reflect.DeepEqual(results[0], results[1]) {
		t.Errorf("%d local results differ from the %d on Slurm", len(results[0]), len(results[1]))
	}
}

func TestSlurmRedoesOnlyALostTask(t *testing.T) {
	needSlurm(t)
	checkLostRunIsRedone(t, "sweep --slurm", "CANCELLED", func(t *testing.T, note witnessed) { onSlurm(t, "scancel", note.Task) })
	checkLostRunIsRedone(t, "sweep --slurm", "FAILED: signal: killed", killParent)
}

func TestSlurmGetsArgumentsAndRequests(t *testing.T) {
	needSlurm(t)
	note := checkArgumentsArrive(t, "sweep --slurm --partition other --time 7 --gpus 1 --cpus 2 --mem 1G --sbatch=--comment=hello", "")
	if note.Partition != "other" || note.Cores != "2" || note.Memory != "1024" || note.GPU != "1" {
		t.Errorf("the task ran with %+v", note)
	}
	if got := onSlurm(t, "squeue", "--noheader", "--states=all", "--jobs="+note.Task, "--format=%l %k"); got != "7:00 hello\n" {
		t.Errorf("its time limit and comment are %q", got)
	}
	invoke(t, "sweep --slurm --partition absent --out", t.TempDir(), "run", "sparse-net").refused(t, exitFailed, "nvalid partition")
}

func TestSlurmTakesABackslashAndSbatchWait(t *testing.T) {
	needSlurm(t)
	checkArgumentsArrive(t, "sweep --slurm", `a\b\\c\`)
	t.Setenv("SBATCH_WAIT", "1")
	r := decode[sweepReport](t, invoke(t, "sweep --slurm --json --out "+t.TempDir()+" optimize --dim 1 --budget 3 --", self("say", "hello")...), exitFailed)
	if len(r.Failures) != 1 || !strings.Contains(r.Failures[0].Cause, "not a number") {
		t.Errorf("got %+v", r)
	}
}

func TestSlurmChecksAChangedProgram(t *testing.T) {
	needSlurm(t)
	checkSweepOfAChangedProgram(t, "sweep --slurm")
}

func TestSlurmJobIsNeverSubmittedTwice(t *testing.T) {
	needSlurm(t)
	folder, args, open := gatedSweep(t)
	first := decode[sweepReport](t, invoke(t, "sweep --slurm --detach", args...), 0)
	gatedNote(t, folder)
	second := decode[sweepReport](t, invoke(t, "sweep --slurm --detach", args...), 0)
	p := start(t, "sweep", args...)
	time.Sleep(time.Second)
	open()
	if last := decode[sweepReport](t, p.finish(), 0); first.Started != 3 || second.Job != first.Job || second.Started+last.Started != 0 || last.Finished != 3 || len(notes(t, folder, 3)) != 3 {
		t.Errorf("got %+v, %+v and %+v", first, second, last)
	}
}

func TestSlurmJobEndsWithAnInterruptedSweep(t *testing.T) {
	needSlurm(t)
	folder, args, _ := gatedSweep(t)
	p := start(t, "sweep --slurm", args...)
	note := gatedNote(t, folder)
	_ = p.Process.Signal(os.Interrupt)
	if o := p.finish(); o.status != exitInterrupted {
		t.Errorf("got %+v", o)
	}
	for deadline := time.Now().Add(time.Minute); onSlurm(t, "squeue", "--noheader") != ""; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("task %s is still running", note.Task)
		}
	}
}

// This is the recipe in docs/sweeps.md.
func TestSlurmRewardsAsJobSteps(t *testing.T) {
	gate := putFile(t, "gate", "")
	folder, reports := filepath.Dir(gate), make(chan string)
	optimize := strings.Fields("optimize --json --dim 2 --budget 16 --bounds -1:1 --fresh --workers 3 --probes 3 --sync --")
	needSlurm(t)
	go func() {
		args := slices.Concat([]string{"--quiet", "--ntasks=3"}, self(optimize...), strings.Fields("srun --exact --nodes=1 --ntasks=1"), self("witness", folder))
		printed, _ := exec.CommandContext(t.Context(), "salloc", args...).Output()
		reports <- string(printed)
	}()
	for deadline := time.Now().Add(time.Minute); strings.Count(onSlurm(t, "squeue", "--steps", "--noheader"), "\n") < 3; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Error("three steps never ran at once")
			break
		}
	}
	_ = os.Remove(gate)
	got := decode[searchReport](t, outcome{stdout: <-reports}, 0)
	steps := map[string]bool{}
	for _, note := range notes(t, folder, 16) {
		steps[note.Step] = true
	}
	want := decode[searchReport](t, invoke(t, "", append(optimize, self("witness", t.TempDir())...)...), 0)
	if len(steps) != 16 || got.Failures != 0 || !slices.Equal(got.BestAction, want.BestAction) {
		t.Errorf("%d steps gave %+v, and this machine %+v", len(steps), got, want)
	}
}
