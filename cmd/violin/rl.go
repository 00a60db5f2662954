package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/protocol"
	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/sys/child"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl"
)

var taskNames = []string{"example", "lqr", "pendulum"}

type rlFlags struct {
	commonFlags
	given                            func(flag string) bool
	episodes, evaluations, rivalRuns int
	steps                            int
	dim, width, ensemble, lookahead  int
	policy                           string
	compare                          bool
	timeout                          duration
}

func rlCommand() *cobra.Command {
	var f rlFlags
	cmd := &cobra.Command{
		Use:   "rl ENV | rl [flags] -- COMMAND...",
		Short: "Learn a control policy from a handful of episodes",
		Long: `Learn a control policy from a handful of episodes, in a built-in environment:

  example    the paper's Example 4.3, a two-layer net of any --dim
  lqr        an unstable linear system with quadratic costs
  pendulum   Gymnasium's Pendulum-v1

or in your own program, which answers one JSON object a line:

  {"op":"spec"}               {"observation_dim":3,"action_low":[-2],"action_high":[2],"horizon":200}
  {"op":"reset","seed":7}     {"observation":[...]}
  {"op":"step","action":[0]}  {"observation":[...],"reward":-1.2,"terminated":false,"truncated":false}

A spec with "discrete":[true] makes the action a whole number between its bounds.`,
		Example: `  violin rl pendulum --out swing
  violin rl pendulum --policy swing/policy.safetensors
  violin rl --episodes 16 -- python3 examples/gymnasium/bridge.py Pendulum-v1`,
		ValidArgs: taskNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.given = cmd.Flags().Changed
			return f.run(cmd.Context(), newConsole(cmd), args, cmd.ArgsLenAtDash())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&f.episodes, "episodes", 10, "the real episodes to learn from, stored ones included")
	flags.IntVar(&f.steps, "steps", 0, "the most real steps to learn from; alone, it lifts the limit on episodes")
	flags.IntVar(&f.evaluations, "eval-episodes", 0, "the episodes that measure the policy at the end (default 100, or 10 for a program)")
	flags.StringVar(&f.policy, "policy", "", "evaluate this saved policy, and learn nothing")
	flags.BoolVar(&f.compare, "compare", false, "also run REINFORCE")
	flags.IntVar(&f.rivalRuns, "compare-episodes", 0, "the episodes that REINFORCE gets (default 10000, or our own budget for a program)")
	flags.IntVar(&f.dim, "dim", 32, "the length of a state of the example")
	flags.IntVar(&f.width, "width", 0, "the units in a hidden layer of the dynamics and the policy (default 128, or 64 for lqr)")
	flags.IntVar(&f.ensemble, "ensemble", 4, "the number of models of the dynamics")
	flags.IntVar(&f.lookahead, "lookahead", 100, "the most steps in a rollout of the model; one that ends in a learned value takes at most 32")
	flags.Var(&f.timeout, "timeout", "the longest wait for a program's reply, or 0s for no limit")
	f.add(cmd, "a folder for the episodes, the policy and the learning curve; the same command resumes it")
	cmd.MarkFlagsMutuallyExclusive("policy", "compare")
	cmd.MarkFlagsMutuallyExclusive("policy", "out")
	cmd.MarkFlagsMutuallyExclusive("policy", "steps")
	return cmd
}

func (f *rlFlags) check(args []string, dash int) error {
	isProgram := dash == 0
	switch {
	case !isProgram && (len(args) != 1 || dash > 0):
		return fmt.Errorf("rl takes one environment from %v, or a command after --", taskNames)
	case f.policy != "" && f.given("episodes") && f.episodes != 0:
		return errors.New("--policy only evaluates; to learn more, repeat the command with its --out and more --episodes")
	case f.policy == "" && f.episodes < 1:
		return fmt.Errorf("--episodes must be at least 1, not %d", f.episodes)
	case f.given("dim") && (isProgram || args[0] != "example"):
		return errors.New("--dim applies only to the example")
	case f.given("width") && !isProgram && args[0] == "example":
		return errors.New("--width does not apply to the example, whose model has the true class")
	case f.given("compare-episodes") && !f.compare:
		return errors.New("--compare-episodes goes with --compare")
	case f.evaluations < 0:
		return fmt.Errorf("--eval-episodes must not be negative, but is %d", f.evaluations)
	}
	for i, value := range []int{f.steps, f.rivalRuns, f.width, f.ensemble, f.lookahead} {
		if name := []string{"steps", "compare-episodes", "width", "ensemble", "lookahead"}[i]; f.given(name) && value < 1 {
			return fmt.Errorf("--%s must be at least 1, not %d", name, value)
		}
	}
	if f.given("steps") && !f.given("episodes") {
		f.episodes = 0
	}
	evaluations, rivalRuns := 100, 10000
	if isProgram { // its episodes may be costly
		evaluations, rivalRuns = 10, f.episodes
	}
	if f.rivalRuns = cmp.Or(f.rivalRuns, rivalRuns); !f.given("eval-episodes") {
		f.evaluations = evaluations
	}
	return nil
}

func (f *rlFlags) builtIn(name string) (*rl.Task, error) {
	switch name {
	case "example":
		return rl.Example(f.dim, f.seed)
	case "lqr":
		return rl.LQR(f.seed)
	case "pendulum":
		return rl.Pendulum()
	}
	return nil, fmt.Errorf("unknown environment %q; choose from %v, or put a command after --", name, taskNames)
}

func (f *rlFlags) run(ctx context.Context, c *console, args []string, dash int) error {
	if err := f.check(args, dash); err != nil {
		return badInput(err)
	}
	if dash != 0 {
		task, err := f.builtIn(args[0])
		if err != nil {
			return badInput(err)
		}
		task.Settings.Objective = identity.Facts{"the environment": args[0]}
		return f.runTask(ctx, c, task, args[0])
	}
	command := child.Command{Args: args, Stderr: c.stderr, Notice: c.notice}
	if err := command.Check(); err != nil {
		return badInput(err)
	}
	settings := rl.Settings{Name: "program"}
	if f.out != "" { // before the program can write anything
		settings.Objective = identity.Program(args, f.out)
	}
	env, err := protocol.Start(ctx, command, time.Duration(f.timeout))
	if errors.As(err, new(protocol.SpecError)) {
		return badInput(err)
	} else if err != nil {
		return err
	}
	defer env.Close()
	return f.runTask(ctx, c, &rl.Task{Environment: env, Settings: settings}, filepath.Base(strings.Join(args, " ")))
}

func (f *rlFlags) runTask(ctx context.Context, c *console, task *rl.Task, title string) error {
	began, s, spec := time.Now(), &task.Settings, task.Spec()
	s.Episodes, s.Steps, s.Seed, s.Width, s.Ensemble, s.Lookahead = f.episodes, f.steps, f.seed, f.width, f.ensemble, f.lookahead
	// A step of a rollout is small: two products for each of 32 states.
	var err error
	if s.Backend, err = c.openDevice(f.device, 6*32*4*float64(spec.ObservationDim)*float64(max(f.width, 128))); err != nil {
		return err
	}
	run := &rlRun{rlFlags: f, ctx: ctx, console: c, task: task}
	if f.policy != "" {
		if run.own.Policy, err = nets.LoadPolicy(f.policy); err == nil {
			err = spec.Accepts(run.own.Policy)
		}
		err = badInput(err)
	} else {
		err = run.learn(title)
	}
	if isBadInput(err) {
		return err
	}
	report, err := run.report(err)
	report.Device, report.Seconds = s.Backend.Name(), time.Since(began).Seconds()
	switch {
	case f.json:
		return errors.Join(err, printJSON(c, report))
	case err != nil:
		return err
	}
	return report.print(c)
}
