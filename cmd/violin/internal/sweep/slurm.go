package sweep

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	jobFile, logFolder, scriptFile = "slurm.json", "slurm", "task.sh"
	// jobVersion is that of jobFile. Version 1 had no cluster, and reads as a job on the local one.
	jobVersion = 2
	// script is the same for every job. The users' arguments are in jobFile, and meet no shell.
	script = "#!/bin/sh\nexec \"$@\"\n"
	// fileDelay is how long a shared file system may take to show a result.
	fileDelay = time.Minute
	// pollFailures is the number of times in a row that the controller may fail to answer.
	pollFailures = 8
)

// Job is a job array. Task i does the runs i, i + Tasks and so on.
type Job struct {
	Version int `json:"version"`
	// Name is unique, and is stored before the job exists, so that no job is ever lost track of.
	Name string `json:"name"`
	ID   string `json:"id"`
	// Cluster is empty for the local one. Until sbatch has answered, it lists all that it may choose.
	Cluster string `json:"cluster,omitempty"`
	Tasks   int    `json:"tasks"`
	Runs    []Run  `json:"runs"`
}

// Submit makes one job array of the runs. worker is the command that calls Work for the
// folder, options go to sbatch, and atOnce, unless it is 0, limits the tasks that run together.
func Submit(ctx context.Context, folder string, runs []Run, worker, options []string, atOnce int) (*Job, error) {
	clusters := requestedClusters(options)
	most, err := mostTasks(ctx, clusters)
	if err != nil {
		return nil, err
	}
	j := &Job{Version: jobVersion, Name: "violin-" + strings.ToLower(rand.Text()[:10]), Cluster: clusters, Tasks: min(len(runs), most), Runs: runs}
	logs := filepath.Join(folder, logFolder)
	err = os.MkdirAll(logs, 0o777)
	for i := 0; err == nil && i < len(runs); i++ {
		err = runs[i].prepare()
	}
	if err == nil {
		err = errors.Join(writeText(filepath.Join(logs, scriptFile), script), writeJSON(filepath.Join(folder, jobFile), j))
	}
	if err != nil {
		return nil, err
	}
	array := fmt.Sprint("--array=0-", j.Tasks-1)
	if atOnce > 0 {
		array += fmt.Sprint("%", atOnce)
	}
	options = slices.DeleteFunc(slices.Clone(options), func(option string) bool { return option == "--wait" || option == "-W" }) // see slurm
	args := slices.Concat(logOptions(logs, j.Name), options, []string{"--parsable", array, "--job-name=" + j.Name, filepath.Join(logs, scriptFile)}, worker)
	printed, err := slurm(ctx, "", "sbatch", args...)
	if err != nil {
		return nil, err
	}
	if match := submitted.FindStringSubmatch(printed); match != nil { // the name alone also finds the job
		j.ID, j.Cluster = match[1], cmp.Or(match[2], clusters)
	}
	return j, writeJSON(filepath.Join(folder, jobFile), j)
}

// logOptions gives each task a log in the folder. Slurm fills in no pattern in a path that has a backslash, so
// there the tasks share one.
func logOptions(folder, job string) []string {
	if strings.Contains(folder, `\`) {
		return []string{"--output=" + filepath.Join(strings.ReplaceAll(folder, `\`, `\\`), job+".log"), "--open-mode=append"}
	}
	return []string{"--output=" + filepath.Join(strings.ReplaceAll(folder, "%", "%%"), "%A_%a.log")}
}

// Work does this task's share of the folder's job.
func Work(ctx context.Context, program, folder string) error {
	j, err := readJSON[Job](filepath.Join(folder, jobFile), jobVersion)
	if err != nil {
		return err
	}
	task, err := strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_ID"))
	if err != nil || task < 0 || task >= j.Tasks {
		return errors.New("this is not a task of the sweep's job array")
	}
	// Unless Slurm binds tasks to their cores, Go would start a thread for each core of the node.
	cores := "GOMAXPROCS=" + cmp.Or(os.Getenv("SLURM_CPUS_PER_TASK"), os.Getenv("SLURM_CPUS_ON_NODE"), os.Getenv("GOMAXPROCS"))
	for i := task; i < len(j.Runs) && ctx.Err() == nil; i += j.Tasks {
		if r := j.Runs[i]; !r.Finished() {
			if err = errors.Join(err, r.execute(ctx, program, cores)); !r.Finished() {
				err = errors.Join(err, fmt.Errorf("%s: %s", r.Name(), r.Failure()))
			}
		}
	}
	return errors.Join(err, ctx.Err())
}

// Queued returns the folder's job if some of it is still waiting or running, and otherwise nil.
func Queued(ctx context.Context, folder string) (*Job, error) {
	j, err := readJSON[Job](filepath.Join(folder, jobFile), jobVersion)
	if errors.Is(err, fs.ErrNotExist) || FindSlurm() != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if j.Tasks < 1 || j.Name == "" {
		return nil, fmt.Errorf("%s is damaged", filepath.Join(folder, jobFile))
	}
	if len(Missing(j.Runs)) == 0 {
		return nil, nil
	}
	states, active, err := j.poll(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether job %s has ended; if it has, delete %s: %w", j.ID, filepath.Join(folder, jobFile), err)
	} else if !active {
		return nil, j.explain(states)
	}
	return &j, nil
}

// Wait returns when the job has ended, having noted why any run has no result. If the
// context ends first, it cancels the job.
func (j *Job) Wait(ctx context.Context, progress func(ended int)) error {
	began, lastActive, failures, left := time.Now(), time.Now(), 0, j.Runs
	for {
		states, active, err := j.poll(ctx)
		left = slices.DeleteFunc(Missing(left), func(r Run) bool { return r.Failure() != "" })
		progress(len(j.Runs) - len(left))
		switch {
		case ctx.Err() != nil:
			_, err := slurm(context.WithoutCancel(ctx), j.Cluster, "scancel", "--name="+j.Name)
			return errors.Join(ctx.Err(), err)
		case err != nil && failures >= pollFailures:
			return fmt.Errorf("lost sight of job %s, which the same command takes up again: %w", j.ID, err)
		case err != nil:
			failures++
		case active:
			failures, lastActive = 0, time.Now()
		case !j.awaitsFiles(states) || time.Since(lastActive) > fileDelay:
			return j.explain(states)
		}
		// Short sweeps end promptly, and long ones spare the controller.
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Second/2+time.Since(began)/20, 30*time.Second) << min(failures, 3)):
		}
	}
}

func (j *Job) awaitsFiles(states map[int]string) bool {
	for i, r := range j.Runs {
		if states[i%j.Tasks] == "COMPLETED" && !r.Finished() {
			return true
		}
	}
	return false
}

// explain adds Slurm's account to the runs that have no result.
func (j *Job) explain(states map[int]string) error {
	for i, r := range j.Runs {
		state, known := states[i%j.Tasks]
		if !known {
			state = "cancelled or lost"
		}
		cause := fmt.Sprintf("Slurm task %s_%d ended as %s", j.ID, i%j.Tasks, state)
		if own := r.Failure(); r.Finished() || strings.HasPrefix(own, "Slurm task ") {
			continue
		} else if own != "" {
			cause += ": " + own
		}
		if err := errors.Join(os.MkdirAll(r.Folder, 0o777), writeText(r.path(failureFile), cause+"\n")); err != nil {
			return err
		}
	}
	return nil
}

// Without returns the runs that are not part of the job.
func (j *Job) Without(runs []Run) []Run {
	own := map[string]bool{}
	for _, r := range j.Runs {
		own[r.Folder] = true
	}
	return slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return own[r.Folder] })
}
