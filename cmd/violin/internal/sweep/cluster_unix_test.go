//go:build unix

package sweep

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fakeSlurm puts shell scripts on the PATH in place of Slurm's commands. Those not given fail.
func fakeSlurm(t *testing.T, scripts map[string]string) (folder string) {
	folder = t.TempDir()
	t.Setenv("PATH", folder)
	t.Setenv("SBATCH_CLUSTERS", "")
	for _, name := range []string{"sbatch", "squeue", "scancel", "sacct", "scontrol"} {
		script, given := scripts[name]
		if !given {
			script = "exit 1"
		}
		if err := os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\necho \"$@\" >\"$0.args\"\n"+script+"\n"), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func lastArguments(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name+".args")) // empty if it never ran
	return string(text)
}

func submit(t *testing.T, count int, options ...string) (folder string, j *Job, err error) {
	s := Spec{Folder: t.TempDir(), Command: []string{"run"}, Seeds: count}
	runs, err := s.Runs()
	if err != nil {
		t.Fatal(err)
	}
	j, err = Submit(t.Context(), s.Folder, runs, nil, options, 0)
	return s.Folder, j, err
}

func TestAJobOnAnotherClusterIsFollowedThere(t *testing.T) {
	for state, queued := range map[string]bool{"PENDING": true, "FAILED": false} {
		fakes := fakeSlurm(t, map[string]string{
			"sbatch": `printf 'Welcome to 2 clusters\n7;north\n'`, "scancel": "",
			"squeue": `[ "$1" != --clusters=north ] || printf 'CLUSTER: north\n0 ` + state + `\n'`,
		})
		folder, j, err := submit(t, 1, "--clusters=north,south")
		if err != nil || j.ID != "7" {
			t.Fatalf("got %+v and %v", j, err)
		}
		if found, err := Queued(t.Context(), folder); err != nil || queued != (found != nil) {
			t.Errorf("a job that is %s gave %+v and %v", state, found, err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := j.Wait(ended, func(int) {}); !errors.Is(err, context.Canceled) || !strings.HasPrefix(lastArguments(fakes, "scancel"), "--clusters=north ") {
			t.Errorf("got %v after scancel %s", err, lastArguments(fakes, "scancel"))
		}
	}
}

func TestForgottenTasksGetTheirCauseFromTheAccounts(t *testing.T) {
	for sacct, want := range map[string][]string{
		`printf '7_0|OUT_OF_MEMORY\n7_1|CANCELLED\n7_[2,4-5%%2]|CANCELLED by 1000\n7_3|RUNNING\n'`: {"OUT_OF_MEMORY", "TIMEOUT", "CANCELLED", "cancelled or lost", "CANCELLED", "CANCELLED"},
		"echo Slurm accounting storage is disabled >&2; exit 1":                                    {"cancelled or lost", "TIMEOUT"},
	} {
		fakeSlurm(t, map[string]string{"sbatch": "echo 7", "squeue": "echo 1 TIMEOUT", "sacct": sacct})
		_, j, err := submit(t, len(want))
		if err == nil {
			err = j.Wait(t.Context(), func(int) {})
		}
		if err != nil {
			t.Fatal(err)
		}
		for i, r := range j.Runs {
			if !strings.HasSuffix(r.Failure(), "ended as "+want[i]) {
				t.Errorf("run %d: got %q, want %s", i, r.Failure(), want[i])
			}
		}
	}
}

func TestSbatchNeverWaits(t *testing.T) {
	fakes := fakeSlurm(t, map[string]string{"sbatch": `echo 7; [ -z "$SBATCH_WAIT" ]`})
	t.Setenv("SBATCH_WAIT", "1")
	if _, _, err := submit(t, 1, "--wait", "--wait-all-nodes=1"); err != nil || strings.Count(lastArguments(fakes, "sbatch"), "--wait") != 1 {
		t.Errorf("got %v from sbatch %s", err, lastArguments(fakes, "sbatch"))
	}
}

func TestArraysFitTheClustersLimits(t *testing.T) {
	for config, want := range map[string]int{
		"": defaultMaxArraySize, "MaxArraySize            = 4": 4, "MaxArraySize = 4000001\nMaxJobCount = 60000": 30000,
		"MaxArraySize = 2001\nSchedulerParameters = defer,max_array_tasks=1500": 1500,
	} {
		fakeSlurm(t, map[string]string{"scontrol": "echo '" + config + "'"})
		if got, err := mostTasks(t.Context(), ""); got != want || err != nil {
			t.Errorf("%q gave %d and %v", config, got, err)
		}
	}
	fakes := fakeSlurm(t, map[string]string{"sbatch": "echo 7", "scontrol": `case $1 in *north) echo MaxArraySize = 4 ;; *) echo MaxArraySize = 0 ;; esac`})
	if _, j, err := submit(t, 9, "-Mnorth"); err != nil || j.Tasks != 4 || !strings.Contains(lastArguments(fakes, "sbatch"), "--array=0-3 ") {
		t.Errorf("got %+v and %v", j, err)
	}
	if _, _, err := submit(t, 9); err == nil || !strings.Contains(err.Error(), "no job arrays") {
		t.Errorf("got %v", err)
	}
}

func TestATaskKeepsToItsCores(t *testing.T) {
	fakes := fakeSlurm(t, map[string]string{"sbatch": "echo 7", "scancel": `echo "$GOMAXPROCS"`})
	t.Setenv("GOMAXPROCS", "64")
	t.Setenv("SLURM_ARRAY_TASK_ID", "0")
	t.Setenv("SLURM_CPUS_ON_NODE", "4")
	for requested, want := range map[string]string{"3": "3\n", "": "4\n"} {
		t.Setenv("SLURM_CPUS_PER_TASK", requested)
		folder, j, err := submit(t, 1)
		if err == nil {
			err = Work(t.Context(), filepath.Join(fakes, "scancel"), folder)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(j.Runs[0].path(resultFile)); string(got) != want {
			t.Errorf("with --cpus %q the run had %q threads", requested, got)
		}
	}
}
