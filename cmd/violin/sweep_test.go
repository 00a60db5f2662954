package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// witnessed is what the role "witness" notes at each start.
type witnessed struct {
	Args                          []string
	Dim, Parent                   int
	Task, Step                    string
	Partition, Cores, Memory, GPU string
	Began                         time.Time
}

func init() {
	// witness FOLDER ARG... is a reward that leaves a note in the folder. While that
	// holds the file "gate", it replies in 2 dimensions only near the start.
	roles["witness"] = func(args []string) {
		lines, env := bufio.NewScanner(os.Stdin), os.Getenv
		for first := true; lines.Scan(); first = false {
			var action []float64
			if _ = json.Unmarshal(lines.Bytes(), &action); first {
				note, _ := json.Marshal(witnessed{
					args[1:], len(action), os.Getppid(), env("SLURM_ARRAY_JOB_ID") + "_" + env("SLURM_ARRAY_TASK_ID"), env("SLURM_STEP_ID"),
					env("SLURM_JOB_PARTITION"), env("SLURM_CPUS_PER_TASK"), env("SLURM_MEM_PER_NODE"), env("SLURM_GPUS_ON_NODE"), time.Now(),
				})
				path := filepath.Join(args[0], fmt.Sprint(os.Getpid()))
				_ = os.WriteFile(path, note, 0o666)
				_ = os.Rename(path, path+".note")
			}
			for len(action) == 2 && action[0] != 0 {
				if _, err := os.Stat(filepath.Join(args[0], "gate")); err != nil {
					break
				}
				time.Sleep(20 * time.Millisecond)
			}
			fmt.Println(-(action[0] - 0.3) * (action[0] - 0.3))
		}
	}
}

// notes waits for so many starts of the witness, and returns all in their order.
func notes(t *testing.T, folder string, least int) (all []witnessed) {
	t.Helper()
	var paths []string
	for deadline := time.Now().Add(time.Minute); len(paths) < least; time.Sleep(20 * time.Millisecond) {
		if paths, _ = filepath.Glob(filepath.Join(folder, "*.note")); time.Now().After(deadline) {
			t.Fatalf("the program started %d times, not %d", len(paths), least)
		}
	}
	for _, path := range paths {
		var note witnessed
		if err := json.Unmarshal(fileBytes(t, path), &note); err != nil {
			t.Fatal(err)
		}
		all = append(all, note)
	}
	slices.SortFunc(all, func(a, b witnessed) int { return a.Began.Compare(b.Began) })
	return all
}

// gatedSweep returns the arguments of a sweep whose run in 2 dimensions waits until open is called.
func gatedSweep(t *testing.T) (folder string, args []string, open func()) {
	gate := putFile(t, "gate", "")
	folder = filepath.Dir(gate)
	args = slices.Concat([]string{"--out", filepath.Join(folder, "sweep")}, strings.Fields("--json --grid dim=1,2,3 optimize --budget 9 --bounds -1:1 --"), self("witness", folder))
	return folder, args, func() { _ = os.Remove(gate) }
}

func gatedNote(t *testing.T, folder string) witnessed {
	all := notes(t, folder, 3)
	return all[slices.IndexFunc(all, func(note witnessed) bool { return note.Dim == 2 })]
}

func killParent(t *testing.T, note witnessed) {
	if parent, err := os.FindProcess(note.Parent); err != nil || parent.Kill() != nil {
		t.Fatalf("process %d cannot be killed", note.Parent)
	}
}

func checkLostRunIsRedone(t *testing.T, line, cause string, stop func(*testing.T, witnessed)) {
	folder, args, open := gatedSweep(t)
	p := start(t, line, args...)
	stop(t, gatedNote(t, folder))
	o := p.finish()
	first := decode[sweepReport](t, o, exitFailed)
	if first.Finished != 2 || len(first.Failures) != 1 || first.Failures[0].Run != "dim=2,seed=0" || !strings.Contains(first.Failures[0].Cause, cause) || !strings.Contains(o.stderr, cause) {
		t.Fatalf("got %+v and %q", first, o.stderr)
	}
	open()
	second, third := decode[sweepReport](t, invoke(t, line, args...), 0), decode[sweepReport](t, invoke(t, line, args...), 0)
	if all := notes(t, folder, 4); second.Started != 1 || second.Finished != 3 || third.Started != 0 || len(all) != 4 || all[3].Dim != 2 {
		t.Errorf("got %+v, then %+v, after the starts %+v", second, third, all)
	}
}

func TestSweepRedoesOnlyAKilledRun(t *testing.T) {
	checkLostRunIsRedone(t, "sweep --jobs 2", map[bool]string{false: "killed", true: "exit status"}[runtime.GOOS == "windows"], killParent)
}

func checkArgumentsArrive(t *testing.T, line, more string) witnessed {
	folder, odd := t.TempDir(), `it's 100%j $HOME; $(true)`+more
	params := putFile(t, odd+", too.csv", "name,low,high\nx,-1,1\n")
	want := []string{"two  words", `"double" 'single'`, "$HOME ${PATH} `id` $(id)", `back\slash *`, "", "--seed", "--", "line\nbreak\n#SBATCH -x", "ünï"}
	args := []string{"--out", filepath.Join(folder, odd), "--grid", "params=" + strings.ReplaceAll(params, ",", `\,`), "--", "optimize", "--budget", "3", "--"}
	decode[sweepReport](t, invoke(t, line+" --json", slices.Concat(args, self("witness", folder), want)...), 0)
	note := notes(t, folder, 1)[0]
	if !slices.Equal(note.Args, want) {
		t.Errorf("the program got %q", note.Args)
	}
	return note
}

func TestSweepPassesArgumentsUnchanged(t *testing.T) { checkArgumentsArrive(t, "sweep", "") }

func TestSweepAgreesWithSingleRuns(t *testing.T) {
	out := t.TempDir()
	swept := decode[sweepReport](t, invoke(t, "sweep --json --out", out, "--seeds=3", "--seed=4", "--grid=dim=12,20", "run", "sparse-net"), 0)
	var want []number
	for seed := 4; seed < 7; seed++ {
		want = append(want, number(*decode[runReport](t, invoke(t, "run sparse-net --dim 20 --json --seed", strconv.Itoa(seed)), 0).QueriesToTarget))
	}
	if p := swept.Points[1]; p.Flags["dim"] != "20" || !slices.Equal([]number{p.Least, p.Median, p.Greatest}, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %+v from runs that took %v", swept, want)
	}
	if bytes.Count(fileBytes(t, filepath.Join(out, "runs.csv")), []byte(",finished,")) != 6 || !bytes.HasPrefix(fileBytes(t, filepath.Join(out, "sweep.png")), []byte("\x89PNG")) {
		t.Error("the table or the plot is wrong")
	}
	wider := decode[sweepReport](t, invoke(t, "sweep --json --metric rounds --out", out, "--seeds=3", "--seed=4", "--grid=dim=12,16,20", "run", "sparse-net"), 0)
	if wider.Started != 3 || wider.Finished != 9 || wider.Metric != "rounds" {
		t.Errorf("a wider grid gave %+v", wider)
	}
	invoke(t, "sweep --out", out, "run", "saddle").refused(t, exitBadInput, "another folder")
	invoke(t, "sweep --seed 4 --grid dim=12 --metric speed --out", out, "run", "sparse-net").refused(t, exitBadInput, "choose a metric from best_reward")
}

func TestSweepOfEachCommand(t *testing.T) {
	for metric, command := range map[string]string{
		"validation_loss":  "--grid width=4\\,4,8 train --epochs 2 " + diabetesTable,
		"mean_return":      "rl lqr --episodes 1 --eval-episodes 2 --ensemble 1 --width 4",
		"seconds_per_step": "--grid activation=relu bench step --dim 4 --width 4",
	} {
		r := decode[sweepReport](t, invoke(t, "sweep --json --out", append([]string{t.TempDir()}, strings.Fields(command)...)...), 0)
		if r.Metric != metric || r.Points[0].Runs != 1 || r.Points[0].Median == 0 {
			t.Errorf("%s gave %+v", command, r)
		}
	}
}

func TestSweepRefusals(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	out := filepath.Join(t.TempDir(), "sweep")
	for line, want := range map[string]string{
		"--slurm run sparse-net":               "sbatch is not on the PATH",
		"--time 5 run sparse-net":              "go with --slurm",
		"version":                              "one of the commands",
		"bench":                                "needs a subcommand",
		"--grid dim run sparse-net":            "flag=a,b,c",
		"--grid dim=1,1 run sparse-net":        "empty or repeated",
		"--grid dim=10,ten run sparse-net":     `invalid argument "ten"`,
		"--grid size2=1 run sparse-net":        "unknown flag: --size2",
		"--grid seed=1,2 run sparse-net":       "--seeds",
		"--grid dim=10 run sparse-net --dim 5": "sets --dim",
		"run sparse-net --seeds 3":             "come before the command",
		"--seeds 1000000 run sparse-net":       "at most 100000 runs",
		"optimize --dim 2 -- true":             "budget",
	} {
		invoke(t, "sweep --out", append([]string{out}, strings.Fields(line)...)...).refused(t, exitBadInput, want)
	}
	if _, err := os.Stat(out); err == nil {
		t.Error("a refused sweep made its folder")
	}
}
