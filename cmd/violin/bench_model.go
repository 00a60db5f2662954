package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// modelBench is bench hessian for an ONNX file or a saved model. Its loss is the mean square of the first real output.
type modelBench struct {
	*benchFlags
	length    int
	valueOnly bool
}

func (b *modelBench) addLength(cmd *cobra.Command) {
	cmd.Flags().IntVar(&b.length, "length", 64, "for an ONNX or saved model, the length of each varying axis but the first")
}

func (b *modelBench) add(cmd *cobra.Command) {
	b.addLength(cmd)
	cmd.Flags().BoolVar(&b.valueOnly, "value-only", false, "for such a model, time inference alone")
}

// open checks the flags, and moves the model to the device that they choose.
func (b *modelBench) open(cmd *cobra.Command, model *engine.Model) (benchSetting, error) {
	if err := onlyFor(cmd, netsKind, "dim", "width", "classify", "precision"); err != nil {
		return benchSetting{}, err
	}
	if min(b.Batch, b.length) < 1 {
		return benchSetting{}, badInput(errors.New("--batch and --length must be at least 1"))
	}
	err := b.openBackend(newConsole(cmd), productOperations*float64(b.Batch)*float64(elements(model.Params()...)))
	if err == nil {
		err = model.To(b.Backend)
	}
	if err == nil && b.out != "" {
		err = badInput(os.MkdirAll(b.out, 0o777))
	}
	return benchSetting{Batch: b.Batch, Precision: model.Dtype().String(), Device: b.Backend.Name(), Kernel: b.Backend.Kernel()}, err
}

func (b *modelBench) title(subject string, s benchSetting) string {
	return fmt.Sprintf("%s, batch %d, %s, on %s (%s)", subject, s.Batch, s.Precision, s.Device, s.Kernel)
}

func (b *modelBench) run(cmd *cobra.Command, source *modelFlags, model *engine.Model, path string) error {
	defer model.Close()
	setting, err := b.open(cmd, model)
	if err != nil {
		return err
	}
	costs, err := b.costs(cmd.Context(), model)
	if err != nil {
		return err
	}
	c := newConsole(cmd)
	if !b.valueOnly {
		source.announceFolding(c)
	}
	return hessianOutput(b.title(path, setting), hessianReport{benchSetting: setting, Model: path}, costs).deliver(c, b.benchFlags)
}

// functions returns the value, and unless that is all the loss's gradient and HVP, for fixed lengths.
func (b *modelBench) functions(model *engine.Model) ([]*engine.Function, error) {
	at := slices.IndexFunc(model.Outputs(), func(p engine.Port) bool { return p.Dtype == model.Dtype() })
	if at < 0 {
		return nil, errors.New("the model has no output of real numbers")
	}
	f, err := model.Function(model.Outputs()[at].Name)
	if err != nil {
		return nil, err
	}
	g, params := expr.New(model.Dtype()), model.Params()
	args := g.Arguments(f)
	for _, port := range model.Inputs() {
		for axis, length := range port.Shape {
			if length == engine.Rows {
				port.Shape[axis] = []int{b.Batch, b.length}[min(axis, 1)]
			}
		}
		if i := slices.Index(f.InputNames(), port.Name); i >= 0 {
			args[i] = inputFor(g, port, port.Shape)
		}
	}
	y := g.Call(f, args...)[0]
	value, err := g.Function(args, y)
	var trainable []int
	for i, p := range params {
		if p.Trainable() {
			trainable = append(trainable, i)
		}
	}
	if err != nil || b.valueOnly || trainable == nil {
		return []*engine.Function{value}, err
	}
	loss, err := g.Function(args, y.Square().Mean())
	if err != nil {
		return nil, err
	}
	gradient, err := loss.Grad(trainable...)
	product, failure := loss.HVP(trainable...)
	return []*engine.Function{value, gradient, product}, errors.Join(err, failure)
}

func (b *modelBench) costs(ctx context.Context, model *engine.Model) (costs []measure.Cost, err error) {
	functions, err := b.functions(model)
	if err != nil {
		return nil, badInput(err)
	}
	for i, f := range functions {
		names := []string{"value", "parameter gradient", "parameter HVP"}
		cost := measure.Cost{Name: names[i], Base: names[min(i, 1)], DifferenceSeconds: math.NaN(), DifferenceError: math.NaN(), GorgoniaSeconds: math.NaN()}
		if cost.Seconds, cost.Bytes, err = b.time(ctx, model, f); err != nil {
			return nil, err
		}
		costs = append(costs, cost)
	}
	for i, cost := range costs {
		base := costs[min(i, 1)]
		costs[i].TimeRatio, costs[i].MemoryRatio = cost.Seconds/base.Seconds, float64(cost.Bytes)/float64(base.Bytes)
		if len(costs) > 1 {
			costs[i].GradientTimes, costs[i].GradientMemories = cost.Seconds/costs[1].Seconds, float64(cost.Bytes)/float64(costs[1].Bytes)
		}
	}
	return costs, nil
}

func (b *modelBench) time(ctx context.Context, model *engine.Model, f *engine.Function) (seconds float64, bytes int64, err error) {
	job, err := b.prepare(model, f, b.Backend)
	if err != nil {
		return 0, 0, err
	}
	defer job.close()
	times, err := measure.Seconds(ctx, job.repeat)
	if err != nil {
		return 0, 0, err
	}
	return times[0], job.program.Bytes(1), nil
}

// modelJob is a function of a model, ready to run.
type modelJob struct {
	on                     *engine.Backend
	program                *engine.Program
	inputs, outputs, owned []*engine.Array
}

// prepare compiles f for the model's parameters. Its other real inputs are normal, and its integers and booleans are 1.
func (b *modelBench) prepare(model *engine.Model, f *engine.Function, on *engine.Backend) (job *modelJob, err error) {
	job = &modelJob{on: on}
	defer func() {
		if err != nil {
			job.close()
		}
	}()
	if job.program, err = engine.Compile(f, on); err != nil {
		return job, err
	}
	for _, p := range model.Params() {
		job.inputs = append(job.inputs, p.Value)
	}
	random, names := rand.New(rand.NewPCG(b.seed, 0)), f.InputNames()
	for _, shape := range slices.Concat(f.Inputs(), f.Outputs())[len(job.inputs):] {
		array, err := engine.NewArray(on, f.Dtype(), shape...)
		if err != nil {
			return job, err
		}
		if job.owned = append(job.owned, array); len(job.inputs) == len(names) {
			job.outputs = append(job.outputs, array)
			continue
		}
		value := func(int) float64 { return random.NormFloat64() }
		if slices.ContainsFunc(model.Inputs(), func(p engine.Port) bool {
			return p.Name == names[len(job.inputs)] && (p.Dtype == tensor.Int || p.Dtype == tensor.Bool)
		}) {
			value = func(int) float64 { return 1 }
		}
		job.inputs = append(job.inputs, array)
		if err := array.Fill(value); err != nil {
			return job, err
		}
	}
	return job, nil
}

func (j *modelJob) repeat(n int) error {
	for range n {
		if err := j.program.RunInto(j.outputs, j.inputs...); err != nil {
			return err
		}
	}
	return j.on.Wait()
}

func (j *modelJob) close() {
	j.program.Close()
	for _, array := range j.owned {
		array.Close()
	}
}
