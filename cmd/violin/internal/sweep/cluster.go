package sweep

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// FindSlurm returns an error unless Slurm's commands are here. sacct and scontrol are optional.
func FindSlurm() error {
	for _, name := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(name); err != nil {
			return fmt.Errorf("it needs Slurm, but %s is not on the PATH", name)
		}
	}
	return nil
}

// slurm runs one of Slurm's commands, on the given cluster unless that is empty.
func slurm(ctx context.Context, cluster, name string, args ...string) (string, error) {
	if cluster != "" {
		args = slices.Insert(args, 0, "--clusters="+cluster)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	// Users' defaults for squeue and scancel could hide the job from them. An sbatch that waits could not be
	// interrupted, and would report a task's failure as its own.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SQUEUE_") || strings.HasPrefix(v, "SCANCEL_") || strings.HasPrefix(v, "SBATCH_WAIT=")
	})
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s failed (%w): %s", name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(printed), nil
}

var (
	clustersOption = regexp.MustCompile(`^(?:--clusters?=|-M *)(.+)`)
	// submitted is sbatch's line "id" or "id;cluster". A site's wrapper may print others.
	submitted = regexp.MustCompile(`(?m)^(\d+)(?:;(\S+))?\s*$`)
)

// requestedClusters returns the list of clusters that sbatch will choose from, or "" for the local one.
func requestedClusters(options []string) string {
	clusters := os.Getenv("SBATCH_CLUSTERS")
	for _, option := range options {
		if match := clustersOption.FindStringSubmatch(option); match != nil {
			clusters = match[1]
		}
	}
	return clusters
}

// Slurm's defaults, for a cluster that does not say.
const (
	defaultMaxArraySize = 1001
	defaultMaxJobCount  = 10000
)

// mostTasks returns the size of the largest array that all the clusters take.
func mostTasks(ctx context.Context, clusters string) (int, error) {
	most := maxRuns
	for cluster := range strings.SplitSeq(clusters, ",") {
		config, _ := slurm(ctx, cluster, "scontrol", "show", "config") // without it, the defaults serve
		setting := func(name string, otherwise int) int {
			if match := regexp.MustCompile(`\b` + name + ` *= *(\d+)`).FindStringSubmatch(config); match != nil {
				otherwise, _ = strconv.Atoi(match[1])
			}
			return otherwise
		}
		// Each task counts as a job, and others need room in the queue too.
		most = min(most, setting("MaxArraySize", defaultMaxArraySize), cmp.Or(setting("max_array_tasks", 0), most), max(setting("MaxJobCount", defaultMaxJobCount)/2, 1))
	}
	if most < 1 {
		return 0, errors.New("this cluster allows no job arrays (its MaxArraySize is 0); run the sweep without --slurm, within an allocation")
	}
	return most, nil
}

var endStates = []string{"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED", "REVOKED"}

// poll returns the state of each task that Slurm still knows of.
func (j *Job) poll(ctx context.Context) (states map[int]string, active bool, err error) {
	printed, err := slurm(ctx, j.Cluster, "squeue", "--noheader", "--all", "--array", "--states=all", "--name="+j.Name, "--format=%K %T")
	states = map[int]string{}
	for line := range strings.Lines(printed) {
		// With --clusters, each cluster's tasks come under a title.
		if index, state, found := strings.Cut(strings.TrimSpace(line), " "); found && index != "CLUSTER:" {
			active = active || !slices.Contains(endStates, state)
			if task, err := strconv.Atoi(index); err == nil {
				states[task] = state
			}
		}
	}
	if err == nil && !active && len(states) < j.Tasks && j.ID != "" {
		j.recall(ctx, states)
	}
	return states, active, err
}

// accounted is a line of sacct for a task, as in 7_3|TIMEOUT, or for tasks that never started,
// as in 7_[4,6-9%2]|CANCELLED by 1000.
var accounted = regexp.MustCompile(`(?m)^\d+_\[?([\d,-]+)(?:%\d+)?\]?\|([A-Z_]+)`)

// recall adds the tasks that squeue has forgotten, which it does minutes after they end.
func (j *Job) recall(ctx context.Context, states map[int]string) {
	// A cluster need not keep accounts, and the tasks then stay unknown.
	printed, _ := slurm(ctx, j.Cluster, "sacct", "--noheader", "--parsable2", "--allocations", "--jobs="+j.ID, "--format=JobID,State")
	for _, match := range accounted.FindAllStringSubmatch(printed, -1) {
		for span := range strings.SplitSeq(match[1], ",") {
			from, to, _ := strings.Cut(span, "-")
			first, _ := strconv.Atoi(from)
			last, _ := strconv.Atoi(cmp.Or(to, from))
			for task := first; task <= min(last, j.Tasks-1) && slices.Contains(endStates, match[2]); task++ {
				states[task] = cmp.Or(states[task], match[2])
			}
		}
	}
}
