package measure

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// Cost is what one quantity takes, for a whole batch.
type Cost struct {
	Name string
	// Base names the quantity that the ratios refer to.
	Base                   string
	Seconds                float64
	Bytes                  int64
	TimeRatio, MemoryRatio float64
	// GradientTimes and GradientMemories are the time and the memory as multiples of the parameter gradient's.
	GradientTimes, GradientMemories float64
	// DifferenceSeconds and DifferenceError are the time and the relative error of
	// central differences. GorgoniaSeconds is the reference back end's time. Each
	// is NaN where it does not apply.
	DifferenceSeconds, DifferenceError, GorgoniaSeconds float64
}

const (
	// gorgoniaLimit is the most operations in a step that the reference back end is timed at.
	gorgoniaLimit = 1e10
	// laplacianLimit is the most elements of a Jacobian that the Laplacian is timed at. In a deep net
	// it costs dim times as much as the other terms.
	laplacianLimit = 1 << 25

	laplacianName, gradientName = "Laplacian", "parameter gradient"
)

// quantity is a function of the batch and the parameters, or a step under a loss.
type quantity struct {
	name string
	f    *engine.Function
	// differences estimates f from the group's first quantity.
	differences *engine.Function
	loss        learn.Loss
}

// HessianCosts measures each kind of derivative, and calls progress after each group. The
// derivatives are taken at the given weights, or at random ones if those are nil.
func HessianCosts(ctx context.Context, c Case, weights [][]float64, progress func(done, total int)) ([]Cost, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	class, err := c.Net.Class()
	if err != nil {
		return nil, err
	}
	groups, err := c.quantities(class)
	if err != nil {
		return nil, err
	}
	var costs []Cost
	for i, group := range groups {
		progress(i, len(groups))
		measured, err := c.measureGroup(ctx, nets.Model{Class: class, Values: weights}, group)
		if err != nil {
			return nil, err
		}
		costs = append(costs, measured...)
	}
	gradient := costs[slices.IndexFunc(costs, func(c Cost) bool { return c.Name == gradientName })]
	for i, cost := range costs {
		costs[i].GradientTimes, costs[i].GradientMemories = cost.Seconds/gradient.Seconds, float64(cost.Bytes)/float64(gradient.Bytes)
	}
	return costs, nil
}

// quantities returns groups that each begin with the base of their ratios.
func (c Case) quantities(class *nets.Class) (groups [][]quantity, err error) {
	keep := func(f *engine.Function, failure error) *engine.Function {
		if err == nil {
			err = failure
		}
		return f
	}
	var params []int
	for i := range class.Params() {
		params = append(params, 1+i)
	}
	value := keep(class.Function().Batch(0))
	total, laplacian := keep(value.Sum()), keep(keep(class.Function().Laplacian(0)).Batch(0))
	if err != nil {
		return nil, err
	}
	g := expr.New(value.Dtype())
	inputs := g.Arguments(value)
	loss := keep(g.Function(inputs, g.Call(value, inputs...)[0].Add(-1).Square().Sum()))
	inputGradient, gradient := keep(total.Grad(0)), keep(loss.Grad(params...))
	exact := func(name string, f *engine.Function) quantity { return quantity{name: name, f: f} }
	beside := func(name string, f, base *engine.Function, order int, moved ...int) quantity {
		q := exact(name, f)
		if err == nil {
			q.differences, err = centralDifferences(base, order, moved)
		}
		return q
	}
	step := func(name string, slope, curvature float64) quantity {
		q := quantity{name: name, loss: learn.PaperLoss(1, 1)}
		q.loss.SlopeU, q.loss.Curvature = slope, curvature
		return q
	}
	groups = [][]quantity{
		{exact("value", value), beside("slope", keep(keep(value.JVP(0)).Select(1)), value, 1, 0), beside("curvature", keep(value.Curvature(0)), value, 2, 0)},
		{exact("input gradient", inputGradient), beside("input HVP", keep(total.HVP(0)), inputGradient, 1, 0)},
		{exact(gradientName, gradient), beside("parameter HVP", keep(loss.HVP(params...)), gradient, 1, params...)},
	}
	if c.jacobianElements() <= laplacianLimit {
		groups[0] = append(groups[0], exact(laplacianName, laplacian))
	}
	if class.Function().Outputs()[0].TotalSize() <= 1 { // the learner's loss is that of one reward
		groups = append(groups, []quantity{step("step without curvature", 1, 0), step("step on values only", 0, 0), step("step without slope", 0, 1), step("step", 1, 1)})
	}
	return groups, err
}

// jacobianElements returns the size of the largest Jacobian that the Laplacian carries. With one
// hidden layer, that is the first weights themselves.
func (c Case) jacobianElements() float64 {
	size := float64(c.Net.Dim) * float64(slices.Max(c.Net.Hidden))
	if len(c.Net.Hidden) > 1 {
		size *= float64(c.Batch)
	}
	return size
}

// centralDifferences returns the derivative of f of the given order, with the
// inputs of the exact one. It is one program, so its products stack too.
func centralDifferences(f *engine.Function, order int, moved []int) (*engine.Function, error) {
	epsilon := 0x1p-52
	if f.Dtype() == tensor.Float32 {
		epsilon = 0x1p-23
	}
	g, step := expr.New(f.Dtype()), math.Pow(epsilon, 1/float64(order+2))
	point := g.Arguments(f)
	inputs, directions := slices.Clone(point), make([][]expr.Value, order)
	for i := range directions {
		like := g.Arguments(f)
		for _, input := range moved {
			directions[i] = append(directions[i], like[input])
		}
		inputs = append(inputs, directions[i]...)
	}
	sums := slices.Repeat([]expr.Value{g.Zeros()}, len(f.Outputs()))
	for corner := range 1 << order {
		at, weight := slices.Clone(point), 1.0
		for i, direction := range directions {
			signed := step * float64(1-2*(corner>>i&1))
			weight /= 2 * signed
			for j, input := range moved {
				at[input] = at[input].Add(direction[j].Mul(signed))
			}
		}
		for i, out := range g.Call(f, at...) {
			sums[i] = sums[i].Add(out.Mul(weight))
		}
	}
	return g.Function(inputs, sums...)
}

func (c Case) job(model nets.Model, q quantity, f *engine.Function) (*job, error) {
	if f == nil {
		step, err := NewRandomStep(c, learn.Settings{Loss: q.loss})
		if err != nil {
			return nil, err
		}
		return &job{repeat: step.Repeat, bytes: step.Bytes(), free: step.Close}, nil
	}
	params := model.Class.Params()
	j, err := newJob(c.Backend, f, 0, c.Batch, c.Seed, func(i int) float64 {
		if slices.Contains(f.Inputs()[i], engine.Rows) {
			return 1
		}
		return params[(i-1)%len(params)].Spread // directions follow the parameters in their order
	})
	if err != nil {
		return nil, err
	}
	for i, values := range model.Values {
		if err := j.inputs[1+i].Fill(func(k int) float64 { return values[k] }); err != nil {
			j.free()
			return nil, err
		}
	}
	return j, nil
}

func (c Case) measureGroup(ctx context.Context, model nets.Model, group []quantity) ([]Cost, error) {
	var jobs []*job
	var repeats []Repeat
	var results []*float64
	defer func() {
		for _, j := range jobs {
			j.free()
		}
	}()
	add := func(c Case, q quantity, f *engine.Function, seconds *float64) error {
		j, err := c.job(model, q, f)
		if err == nil {
			jobs, repeats, results = append(jobs, j), append(repeats, j.repeat), append(results, seconds)
		}
		return err
	}
	costs, nan := make([]Cost, len(group)), math.NaN()
	for i, q := range group {
		cost := &costs[i]
		*cost = Cost{Name: q.name, Base: group[0].name, DifferenceSeconds: nan, DifferenceError: nan, GorgoniaSeconds: nan}
		err := add(c, q, q.f, &cost.Seconds)
		if err != nil {
			return nil, err
		}
		if cost.Bytes = jobs[len(jobs)-1].bytes; q.differences != nil {
			if err = add(c, q, q.differences, &cost.DifferenceSeconds); err == nil {
				cost.DifferenceError, err = relativeError(jobs[len(jobs)-1], jobs[len(jobs)-2])
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if err := timeInto(ctx, repeats, results); err != nil {
		return nil, err
	}
	reference := c
	reference.Backend = engine.Gorgonia()
	for i, q := range group {
		costs[i].TimeRatio, costs[i].MemoryRatio = costs[i].Seconds/costs[0].Seconds, float64(costs[i].Bytes)/float64(costs[0].Bytes)
		if repeats, results = nil, nil; c.Operations() > gorgoniaLimit || q.name == laplacianName {
			continue
		}
		// It is timed apart, since collecting its garbage would slow the others.
		if err := add(reference, q, q.f, &costs[i].GorgoniaSeconds); err != nil {
			return nil, err
		}
		if err := timeInto(ctx, repeats, results); err != nil {
			return nil, err
		}
	}
	return costs, nil
}

func timeInto(ctx context.Context, jobs []Repeat, results []*float64) error {
	seconds, err := Seconds(ctx, jobs...)
	for i, s := range seconds {
		*results[i] = s
	}
	return err
}

func relativeError(estimate, exact *job) (float64, error) {
	var values [2][]float64
	for i, j := range []*job{estimate, exact} {
		err := j.repeat(1)
		if err == nil {
			values[i], err = j.outputs[0].Values()
		}
		if err != nil {
			return 0, err
		}
	}
	return floats.Distance(values[0], values[1], 2) / floats.Norm(values[1], 2), nil
}
