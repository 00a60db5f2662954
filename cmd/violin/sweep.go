package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/sweep"
	"github.com/violin/violin/internal/file/identity"
)

type sweepFlags struct {
	spec                sweep.Spec
	grid, sbatch        []string
	metric              string
	jobs                int
	json, slurm, detach bool
}

// slurmRequests lists the flags that pass on to sbatch.
var slurmRequests = []struct{ flag, option, usage string }{
	{"partition", "--partition=", "Slurm's partition"},
	{"time", "--time=", "the time limit of a task, as sbatch takes it: minutes, or H:MM:SS"},
	{"gpus", "--gres=gpu:", "the GPUs for a run: a number, or TYPE:NUMBER"},
	{"cpus", "--cpus-per-task=", "the cores for a run"},
	{"mem", "--mem=", "the memory for a run, such as 8G"},
}

var sweepable = []string{"run", "optimize", "rl", "train", "bench"}

// journalled lists the commands that check their own stored results when their inputs change.
var journalled = []string{"run", "optimize", "rl"}

type sweepReport struct {
	Metric   string         `json:"metric"`
	Runs     int            `json:"runs"`
	Finished int            `json:"finished"`
	Started  int            `json:"started"`
	Job      string         `json:"job,omitempty"`
	Failures []sweepFailure `json:"failures"`
	Points   []sweepPoint   `json:"points"`
}

type sweepFailure struct {
	Run   string `json:"run"`
	Cause string `json:"cause"`
}

type sweepPoint struct {
	Flags    map[string]string `json:"flags"`
	Runs     int               `json:"runs"`
	Median   number            `json:"median"`
	Least    number            `json:"least"`
	Greatest number            `json:"greatest"`
}

func sweepCommand() *cobra.Command {
	var f sweepFlags
	var task bool
	cmd := &cobra.Command{
		Use: "sweep --out DIR [--grid FLAG=A,B,...]... [--seeds N] [flags] COMMAND [its flags]", Short: "Run a command over a grid of flags and seeds",
		Long: `Run run, optimize, rl, train or bench over a grid of flags and seeds, on this machine's
cores or as one Slurm job array. It ends with a table, CSV files and a plot. The same
command again does only what is missing. The sweep's own flags come before COMMAND.`,
		Example: `  violin sweep --out dims --grid dim=100,1000 --seeds 5 run sparse-net
  violin sweep --out widths --grid width=64,256 --slurm --time 30 --gpus 1 train data.npz`,
		RunE: func(cmd *cobra.Command, args []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			} else if task {
				return sweep.Work(cmd.Context(), program, f.spec.Folder)
			}
			runs, err := f.resolve(cmd, args)
			if err != nil {
				return badInput(err)
			}
			return f.run(cmd.Context(), newConsole(cmd), program, runs)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringVar(&f.spec.Folder, "out", "", "a `folder` for the runs, the tables and the plot")
	flags.StringArrayVar(&f.grid, "grid", nil, "`FLAG=A,B,...` gives a flag of the command each value in turn; write a comma within a value as \\,")
	flags.IntVar(&f.spec.Seeds, "seeds", 1, "the number of seeds at each point of the grid")
	flags.Uint64Var(&f.spec.FirstSeed, "seed", 0, "the first seed")
	flags.StringVar(&f.metric, "metric", "", "the `field` of the command's JSON to sum up (default its main figure)")
	flags.IntVar(&f.jobs, "jobs", 0, "the most runs at once (default one a core, 1 for bench, or no limit on Slurm)")
	flags.BoolVar(&f.json, "json", false, "print the result as one JSON object")
	flags.BoolVar(&f.slurm, "slurm", false, "submit the runs as one Slurm job array, and wait for it")
	for _, request := range slurmRequests {
		flags.String(request.flag, "", request.usage)
	}
	flags.StringArrayVar(&f.sbatch, "sbatch", nil, "any other `option` for sbatch, such as --sbatch=--account=lab")
	flags.BoolVar(&f.detach, "detach", false, "do not wait for Slurm; the same command later collects the results")
	flags.BoolVar(&task, "task", false, "be a task of the folder's job array")
	_, _ = flags.MarkHidden("task"), cmd.MarkFlagRequired("out") // these fail only for an unknown flag
	return cmd
}

func (f *sweepFlags) resolve(cmd *cobra.Command, args []string) (runs []sweep.Run, err error) {
	if len(args) == 0 || !slices.Contains(sweepable, args[0]) {
		return nil, fmt.Errorf("after its own flags, sweep takes one of the commands %v", sweepable)
	} else if f.jobs < 0 || f.spec.Folder == "" {
		return nil, errors.New("--jobs must not be negative, nor --out empty")
	}
	for _, option := range f.sbatch {
		if !strings.HasPrefix(option, "-") {
			return nil, fmt.Errorf("--sbatch takes a whole option, such as --sbatch=--account=lab, not %q", option)
		}
	}
	for _, request := range slurmRequests {
		if flag := cmd.Flag(request.flag); flag.Changed {
			f.sbatch = append(f.sbatch, request.option+flag.Value.String())
		}
	}
	if !f.slurm && (f.sbatch != nil || f.detach) {
		return nil, errors.New("--partition, --time, --gpus, --cpus, --mem, --sbatch and --detach go with --slurm")
	} else if err := sweep.FindSlurm(); f.slurm && err != nil {
		return nil, fmt.Errorf("--slurm: %w; leave the flag out to use this machine's cores", err)
	}
	if f.spec.Command = args; args[0] == "train" {
		f.spec.OutFile = "model.safetensors"
	}
	if f.spec.Folder, err = filepath.Abs(f.spec.Folder); err != nil {
		return nil, err
	}
	if f.spec.Grid, err = sweep.ParseGrid(f.grid); err != nil {
		return nil, fmt.Errorf("--grid %w", err)
	}
	if runs, err = f.spec.Runs(); err != nil {
		return nil, err
	}
	if err := f.checkFlags(runs); err != nil {
		return nil, err
	}
	return runs, f.identify(runs)
}

// parseCommand returns the command that a line selects, with its flags set.
func parseCommand(args []string) (*cobra.Command, error) {
	root := new(cobra.Command)
	root.AddCommand(commands()...)
	cmd, rest, err := root.Find(args)
	if err == nil && cmd.HasSubCommands() {
		return nil, fmt.Errorf("%s needs a subcommand", cmd.Name())
	} else if err == nil {
		err = cmd.ParseFlags(rest)
	}
	return cmd, err
}

// checkFlags finds a slip now, and not after a wait in the queue.
func (f *sweepFlags) checkFlags(runs []sweep.Run) error {
	shared, err := parseCommand(f.spec.Command)
	if err != nil {
		return fmt.Errorf("%s: %w (the sweep's own flags come before the command)", f.spec.Command[0], err)
	}
	varied := []string{"seed", "out", "json"}
	for _, axis := range f.spec.Grid {
		if slices.Contains(varied, axis.Flag) {
			return fmt.Errorf("--grid cannot vary %s; the sweep sets it, and --seeds gives the number of seeds", axis.Flag)
		}
		varied = append(varied, axis.Flag)
	}
	if at := slices.IndexFunc(varied, shared.Flags().Changed); at >= 0 {
		return fmt.Errorf("the sweep sets --%s for each run, so the command must not", varied[at])
	}
	for i := 0; i < len(runs); i += f.spec.Seeds {
		cmd, err := parseCommand(runs[i].Args)
		if err == nil {
			err = errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", shared.Name(), err)
		}
	}
	return nil
}

// identify notes what each run is made from, and refuses to replace any of that.
func (f *sweepFlags) identify(runs []sweep.Run) error {
	var inputs []string
	var program identity.Facts
	files := map[string]identity.Facts{} // many points share a file, which is read once
	for point := range slices.Chunk(runs, f.spec.Seeds) {
		cmd, err := parseCommand(point[0].Args)
		if err != nil {
			return err
		}
		if _, args := splitArguments(cmd); program == nil && len(args) > 0 {
			program = identity.Program(args, f.spec.Folder)
		}
		facts := program
		for _, path := range ownInputs(cmd) {
			if files[path] == nil {
				files[path] = identity.Files(path)
			}
			facts = facts.With(files[path])
		}
		for i := range point {
			point[i].Inputs = facts
		}
		inputs = append(inputs, allInputs(cmd)...)
	}
	slices.Sort(inputs)
	return spare(slices.Compact(inputs), f.spec.Outputs(runs)...)
}

func (f *sweepFlags) run(ctx context.Context, c *console, program string, runs []sweep.Run) error {
	release, err := f.spec.Open()
	if err != nil {
		return badInput(err)
	}
	defer release()
	report := sweepReport{Runs: len(runs), Failures: []sweepFailure{}}
	queued, failure := f.execute(ctx, c, program, runs, &report)
	if c.stopBar(); isBadInput(failure) {
		return failure
	}
	summary, err := f.spec.Summarize(runs, f.metric)
	if err != nil {
		return errors.Join(failure, badInput(err))
	}
	missing := sweep.Missing(runs)
	if report.Metric, report.Finished = summary.Metric, len(runs)-len(missing); failure != nil && report.Finished == 0 {
		return failure
	}
	for _, r := range missing {
		if cause := r.Failure(); cause != "" && failure == nil {
			c.notice(r.Name() + ": " + cause)
			report.Failures = append(report.Failures, sweepFailure{r.Name(), cause})
		}
	}
	if at := slices.IndexFunc(missing, sweep.Run.Doubted); at >= 0 && failure == nil && !queued {
		return badInput(fmt.Errorf("the program or its files have changed, and the result of %s did not pass its check; undo the change, or use another folder", missing[at].Name()))
	} else if len(missing) > 0 && failure == nil && !queued {
		failure = fmt.Errorf("%d of %d runs did not finish; their logs are in %s, and the same command tries them again", len(missing), len(runs), filepath.Join(f.spec.Folder, "runs"))
	}
	return errors.Join(failure, summary.Save(), f.print(c, summary, report))
}

// execute does the runs that are missing. It reports whether it has left a job in the queue.
func (f *sweepFlags) execute(ctx context.Context, c *console, program string, runs []sweep.Run, report *sweepReport) (queued bool, err error) {
	progress := func(ended int) { c.progress(ended, "runs") }
	follow := func(job *sweep.Job, news string) error {
		if report.Job = job.ID; f.detach {
			c.notice(fmt.Sprintf("Slurm job %s %s; the same command collects its results", job.ID, news))
			return nil
		}
		c.notice(fmt.Sprintf("Slurm job %s %s; interrupting this command cancels it", job.ID, news))
		c.startBar(len(job.Runs))
		defer c.stopBar()
		return job.Wait(ctx, progress)
	}
	job, err := sweep.Queued(ctx, f.spec.Folder)
	if job != nil {
		err = follow(job, "is still in the queue")
	}
	if err == nil {
		err = badInput(sweep.Review(runs, slices.Contains(journalled, f.spec.Command[0])))
	}
	missing := sweep.Missing(runs)
	if job != nil { // what has just failed is reported, not tried again at once
		missing = job.Without(missing)
	}
	if queued = job != nil && f.detach; err != nil || queued || len(missing) == 0 {
		return queued, err
	}
	for _, r := range missing {
		if cause := r.Failure(); r.Doubted() {
			c.notice(fmt.Sprintf("checking %s again, since its program or files have changed", r.Name()))
		} else if cause != "" {
			c.notice(fmt.Sprintf("trying %s again (%s)", r.Name(), cause))
		}
	}
	if report.Started = len(missing); !f.slurm {
		jobs := runtime.GOMAXPROCS(0)
		if f.spec.Command[0] == "bench" { // timings need the machine to themselves
			jobs = 1
		}
		c.startBar(len(missing))
		return false, sweep.Local(ctx, program, missing, cmp.Or(f.jobs, jobs), progress)
	}
	// An interrupt must not come between the submission and the wait that would cancel it.
	job, err = sweep.Submit(context.WithoutCancel(ctx), f.spec.Folder, missing, []string{program, "sweep", "--task", "--out", f.spec.Folder}, f.sbatch, f.jobs)
	if err != nil {
		return false, err
	}
	news := fmt.Sprintf("has %d runs", len(missing))
	if job.Tasks < len(missing) {
		news += fmt.Sprintf(" in the %d tasks that the cluster allows, so up to %d runs share one time limit", job.Tasks, (len(missing)+job.Tasks-1)/job.Tasks)
	}
	return f.detach, follow(job, news)
}

func (f *sweepFlags) print(c *console, summary *sweep.Summary, report sweepReport) error {
	if f.json {
		for _, p := range summary.Points {
			flags := map[string]string{}
			for i, axis := range f.spec.Grid {
				flags[axis.Flag] = p.Values[i]
			}
			report.Points = append(report.Points, sweepPoint{flags, p.Runs, number(p.Median), number(p.Least), number(p.Greatest)})
		}
		return printJSON(c, report)
	}
	if report.Finished == 0 {
		return nil
	}
	return c.table(summary.Rows(func(x float64) string {
		if math.IsNaN(x) {
			return "-"
		} else if math.IsInf(x, 0) {
			return "not reached"
		}
		return fmt.Sprintf("%.6g", x)
	})...)
}
