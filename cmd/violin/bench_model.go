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

func (b *modelBench) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&b.length, "length", 64, "for an ONNX or saved model, the length of each varying axis but the first")
	cmd.Flags().BoolVar(&b.valueOnly, "value-only", false, "for such a model, time inference alone")
}

func (b *modelBench) run(cmd *cobra.Command, source *modelFlags, model *engine.Model, path string) error {
	defer model.Close()
	if err := onlyFor(cmd, netsKind, "dim", "width", "classify", "precision"); err != nil {
		return err
	}
	if min(b.Batch, b.length) < 1 {
		return badInput(errors.New("--batch and --length must be at least 1"))
	}
	c := newConsole(cmd)
	err := b.openBackend(c, productOperations*float64(b.Batch)*float64(elements(model.Params()...)))
	if err == nil {
		err = model.To(b.Backend)
	}
	if err == nil && b.out != "" {
		err = badInput(os.MkdirAll(b.out, 0o777))
	}
	if err != nil {
		return err
	}
	costs, err := b.costs(cmd.Context(), model)
	if err != nil {
		return err
	}
	if !b.valueOnly {
		source.announceFolding(c)
	}
	setting := benchSetting{Batch: b.Batch, Precision: model.Dtype().String(), Device: b.Backend.Name(), Kernel: b.Backend.Kernel()}
	title := fmt.Sprintf("%s, batch %d, %s, on %s (%s)", path, b.Batch, setting.Precision, setting.Device, setting.Kernel)
	return hessianOutput(title, hessianReport{benchSetting: setting, Model: path}, costs).deliver(c, b.benchFlags)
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

// time runs f on the model's parameters. Its other real inputs are normal, and its integers and booleans are 1.
func (b *modelBench) time(ctx context.Context, model *engine.Model, f *engine.Function) (seconds float64, bytes int64, err error) {
	program, err := engine.Compile(f, b.Backend)
	if err != nil {
		return 0, 0, err
	}
	defer program.Close()
	var arrays []*engine.Array
	for _, p := range model.Params() {
		arrays = append(arrays, p.Value)
	}
	random, names := rand.New(rand.NewPCG(b.seed, 0)), f.InputNames()
	for i, shape := range slices.Concat(f.Inputs(), f.Outputs())[len(arrays):] {
		array, err := engine.NewArray(b.Backend, f.Dtype(), shape...)
		if err != nil {
			return 0, 0, err
		}
		defer array.Close()
		value := func(int) float64 { return random.NormFloat64() }
		if i += len(model.Params()); i < len(names) && slices.ContainsFunc(model.Inputs(), func(p engine.Port) bool {
			return p.Name == names[i] && (p.Dtype == tensor.Int || p.Dtype == tensor.Bool)
		}) {
			value = func(int) float64 { return 1 }
		}
		if arrays = append(arrays, array); i < len(names) {
			err = array.Fill(value)
		}
		if err != nil {
			return 0, 0, err
		}
	}
	times, err := measure.Seconds(ctx, func(n int) error {
		for range n {
			if err := program.RunInto(arrays[len(names):], arrays[:len(names)]...); err != nil {
				return err
			}
		}
		return b.Backend.Wait()
	})
	if err != nil {
		return 0, 0, err
	}
	return times[0], program.Bytes(1), nil
}
