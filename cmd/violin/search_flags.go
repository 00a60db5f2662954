package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/modelspec"
	"github.com/violin/violin/cmd/violin/internal/params"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/violin"
)

// searchFlags holds the flags that run, optimize and ask share.
type searchFlags struct {
	commonFlags
	cmd        *cobra.Command
	given      func(flag string) bool
	inputs     func() []string
	settings   violin.Settings
	model      modelspec.Spec
	tolerances violin.Tolerances
	stopAt     float64
	certify    bool

	bounds, start, params, earlier, members, startModel, linear, modelOutput string
	unknowns                                                                 []string
}

func (f *searchFlags) add(cmd *cobra.Command) {
	f.commonFlags.add(cmd, "a `folder` for the journal, the trace and its plot; the same command resumes it")
	flags, s, m := cmd.Flags(), &f.settings, &f.model
	f.cmd, f.given, flags.SortFlags = cmd, flags.Changed, false
	f.inputs = func() []string { return allInputs(cmd) }
	flags.IntVar(&s.Dim, "dim", 0, "the length of an action")
	flags.IntVar(&s.Budget, "budget", 0, "the most queries to make")
	flags.StringVar(&f.bounds, "bounds", "", "`LO:HI` for all coordinates, or a comma-separated pair for each")
	flags.StringVar(&f.start, "start", "", "the first action: one `number` for all coordinates, or a comma-separated one for each")
	flags.StringVar(&f.params, "params", "", "a CSV `file` of parameters, with the columns name, type, low, high, start, scale and choices")
	flags.Float64Var(&s.Ball, "ball", 0, "keep actions within this `radius`")
	flags.Float64Var(&s.Sphere, "sphere", 0, "keep actions on the sphere of this `radius`")
	flags.StringVar(&f.linear, "linear", "", "a CSV `file` of known linear constraints: a column for each parameter, and low and high")
	flags.Float64Var(&s.Tolerance, "tolerance", 0, "the `violation` of a constraint that counts as feasible (default 1e-8)")
	flags.Float64Var(&s.Ridge, "ridge", 0, "subtract the known penalty `R`/2 |a|^2")
	flags.BoolVar(&s.Minimize, "minimize", false, "seek the least reward")
	flags.Float64Var(&f.stopAt, "stop-at", 0, "stop once the `reward`, ridge included, reaches this")
	flags.IntVar(&s.Workers, "workers", 1, "evaluations to have under way at once")
	flags.BoolVar(&s.Synchronous, "sync", false, "wait for the whole of each round, so that the result depends on neither the workers nor their timing")
	flags.IntVar(&s.Probes, "probes", 0, "widen each round to this many probes, to fill the workers of --sync")
	flags.BoolVar(&s.Explore, "explore", false, "open with a space-filling design, as a run with a small budget does; with residuals or constraints, look for other local optima")
	flags.StringVar(&f.earlier, "warm-start", "", "a CSV `file` of earlier results: a column for each parameter, and reward")

	flags.StringVar(&m.Name, "model", "", "one of "+strings.Join(modelspec.Names, ", ")+", or a saved or ONNX model of the reward, whose parameters are unknown; the default is auto, or a built-in problem's own")
	flags.StringVar(&f.modelOutput, "model-output", "", "the `name` of the output of a model file that predicts the reply, if it has several")
	flags.StringArrayVar(&f.unknowns, "unknown", nil, "the `name` of a parameter or layer of a model file to fit, and not all; it may be repeated")
	flags.StringVar((*string)(&m.Activation), "activation", "", fmt.Sprint("a net's activation, one of ", nets.Activations()))
	flags.IntVar(&m.Width, "width", 0, "a net's hidden units (default 16)")
	flags.Float64Var(&m.Radius, "radius", 0, "the L1 bound on a row of weights; it selects the paper's class, in the reward's own units")
	flags.BoolVar(&m.Bias, "bias", false, "give the norm-bounded class biases")
	flags.StringVar(&f.members, "members", "", "a CSV `file` with a finite class's weight vector in each row")
	flags.StringVar(&f.startModel, "start-model", "", "a model `file` from train or an earlier run, to start the learner from")
	flags.StringVar((*string)(&m.Rule), "learner", "", "eg (exponentiated gradient, the default) or adam")
	flags.IntVar(&m.Ensemble, "ensemble", 0, "learn this many models, and act on their mean")
	flags.IntVar(&s.Restart, "restart", 0, "begin again with a new learner after every so many `rounds`")
	flags.BoolVar(&m.Paper, "paper", false, "run the paper's exact schedule and four-term loss")
	flags.BoolVar(&m.NoCurvature, "no-curvature", false, "leave the curvature term out of the loss")
	flags.Float64Var(&s.Step, "step", 0, "the learner's difference step; by default it follows the reward's precision")
	flags.IntVar(&s.Repeats, "repeats", 0, "average this many evaluations for each of the learner's queries, against noise")
	cmd.MarkFlagsMutuallyExclusive("bounds", "params", "ball", "sphere")
	cmd.MarkFlagsMutuallyExclusive("start", "params")
}

// addEvaluation registers the flags of the commands that evaluate the reward themselves.
func (f *searchFlags) addEvaluation(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var((*duration)(&f.settings.Timeout), "timeout", "count an evaluation as failed after this long, such as 90s or 2h")
	flags.BoolVar(&f.certify, "certify", false, "spend the end of the budget on testing for a local maximum, or with --minimize a minimum")
	flags.Float64Var(&f.tolerances.Gradient, "gradient-tolerance", 0.05, "the certificate's bound on the gradient's norm")
	flags.Float64Var(&f.tolerances.Curvature, "curvature-tolerance", 0.05, "the certificate's bound on the Hessian's top eigenvalue")
}

// search is a run that the flags have described.
type search struct {
	violin.Settings
	spec       modelspec.Spec
	choice     *modelspec.Choice
	parameters params.Set
	device     string
	inputs     []string
}

// parameters reads --params, which can stand in for --dim.
func (f *searchFlags) parameters(ctx context.Context, c *console) (set params.Set, err error) {
	if f.given("dim") && f.settings.Dim < 1 {
		return set, fmt.Errorf("--dim must be at least 1, not %d", f.settings.Dim)
	}
	if f.params == "" {
		return set, nil
	}
	if set, err = params.Read(ctx, f.params, c.notice); err != nil {
		return set, err
	}
	if f.settings.Dim = cmp.Or(f.settings.Dim, len(set.Names)); f.settings.Dim != len(set.Names) {
		return set, fmt.Errorf("--dim is %d, but %s has %d parameters", f.settings.Dim, f.params, len(set.Names))
	}
	return set, nil
}

// forUser returns the search of a reward that only the user knows.
func (f *searchFlags) forUser(ctx context.Context, c *console) (*search, error) {
	set, err := f.parameters(ctx, c)
	switch {
	case err != nil:
		return nil, badInput(err)
	case f.settings.Dim == 0:
		return nil, badInput(errors.New("--dim or --params is required"))
	}
	return f.resolve(ctx, c, set, violin.Settings{Dim: f.settings.Dim}, modelspec.Spec{Name: modelspec.Auto})
}

// byHand is forUser for a caller that asks and tells, and so needs no budget.
func (f *searchFlags) byHand(ctx context.Context, c *console) (*search, error) {
	if !f.given("budget") {
		f.settings.Budget = math.MaxInt32
	}
	return f.forUser(ctx, c)
}

// resolve lays the flags over a problem's defaults.
func (f *searchFlags) resolve(ctx context.Context, c *console, set params.Set, defaults violin.Settings, spec modelspec.Spec) (*search, error) {
	s := &search{Settings: f.settings, parameters: set, inputs: f.inputs()}
	s.Notice = c.notice
	if err := f.describe(ctx, s, &defaults); err != nil {
		return nil, badInput(err)
	}
	if err := f.chooseModel(ctx, s, spec); err != nil {
		return nil, badInput(err)
	}
	backend, err := c.openDevice(f.device, s.spec.Work(s.Dim))
	if err != nil {
		return nil, err
	}
	if s.device, s.Learner = backend.Name(), defaults.Learner; s.spec.Name != "" {
		s.choice, err = s.spec.Apply(&s.Settings, backend)
	}
	s.Labels = s.spec.Labels()
	set.Label(s.Labels)
	if f.out != "" {
		s.Journal = journalPath(f.out)
	}
	return s, badInput(cmp.Or(err, s.Check()))
}

func journalPath(folder string) string { return filepath.Join(folder, "journal.jsonl") }

// describe fills in all but the model.
func (f *searchFlags) describe(ctx context.Context, s *search, defaults *violin.Settings) (err error) {
	if s.Dim, s.Seed = defaults.Dim, f.seed; !f.given("budget") {
		s.Budget = cmp.Or(defaults.Budget, s.Budget)
	}
	if err := s.Check(); err != nil { // before anything of length dim is made
		return err
	}
	s.Ridge, s.Step, s.Repeats = cmp.Or(s.Ridge, defaults.Ridge), cmp.Or(s.Step, defaults.Step), cmp.Or(s.Repeats, defaults.Repeats)
	set := &s.parameters
	s.Lower, s.Upper, s.Log, s.Start, s.Integer, s.Choices = set.Lower, set.Upper, set.Log, set.Start, set.Integer, set.Counts()
	if f.given("bounds") {
		if s.Lower, s.Upper, err = params.Bounds(f.bounds, s.Dim); err != nil {
			return fmt.Errorf("--bounds: %w", err)
		}
	}
	if s.Lower == nil && s.Ball+s.Sphere == 0 {
		s.Ball, s.Sphere, s.Start = defaults.Ball, defaults.Sphere, defaults.Start
	}
	if f.given("start") {
		if s.Start, err = params.Values(f.start, s.Dim); err != nil {
			return fmt.Errorf("--start: %w", err)
		}
	}
	if f.given("stop-at") {
		s.StopAt = &f.stopAt
	}
	if f.certify {
		s.Certify = &f.tolerances
	}
	if f.linear != "" {
		if s.Linear, err = set.ReadLinear(ctx, f.linear, s.Dim, s.Notice); err != nil {
			return err
		}
	}
	if f.earlier != "" {
		s.Earlier, err = set.ReadHistory(ctx, f.earlier, s.Dim, s.Notice)
	}
	return err
}

func (f *searchFlags) chooseModel(ctx context.Context, s *search, defaults modelspec.Spec) (err error) {
	given := f.model
	if !slices.Contains(modelspec.Names, given.Name) && len(existing([]string{given.Name})) > 0 {
		if s.Class, err = f.readClass(given.Name, s); err != nil {
			return err
		}
		given.Name, given.Activation = modelspec.Auto, ""
	} else if f.modelOutput != "" || f.unknowns != nil {
		return errors.New("--model-output and --unknown go with --model and a model's file")
	}
	if f.members != "" {
		if given.Members, err = params.ReadVectors(ctx, f.members, s.Dim, s.Notice); err != nil {
			return err
		}
	}
	if f.startModel != "" {
		start, err := nets.Read(f.startModel, nets.ReadSettings{Activation: given.Activation})
		if err != nil {
			return err
		}
		if given.Start, given.Activation = &start, ""; s.parameters.Names != nil && start.InputNames != nil && !slices.EqualFunc(s.parameters.Names, start.InputNames, strings.EqualFold) {
			return fmt.Errorf("%s takes the inputs %q, but the parameters are %q", f.startModel, start.InputNames, s.parameters.Names)
		}
	}
	given.Noisy = s.Repeats > 1
	s.spec = given.Over(defaults, s.Restart > 0 || s.Step > 0)
	return nil
}
