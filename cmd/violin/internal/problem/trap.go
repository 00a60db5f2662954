package problem

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/numeric/hedge"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

const (
	trapLinears = 100
	trapSlope   = 1.0 / 64
	trapEdge    = 31.0 / 32
)

// trap is the class of rewards l.a/64 + max(b.a - 31/32, 0) on the sphere, for each
// linear part l and each bump b. Bump 0 is the zero vector, and the truth has it.
type trap struct{ linears, bumps [][]float64 }

func optimismTrap(o Options, random *rand.Rand) (*Problem, error) {
	decoys := cmp.Or(o.Size, 1000)
	if err := reserve(decoys, 4*o.Dim+5*trapLinears); err != nil {
		return nil, err
	}
	t := &trap{unitVectors(random, trapLinears, o.Dim), append([][]float64{make([]float64, o.Dim)}, unitVectors(random, decoys, o.Dim)...)}
	truth := t.linears[random.IntN(trapLinears)]
	p := &Problem{
		Mean:     func(action []float64) float64 { return trapSlope * floats.Dot(truth, action) },
		Settings: violin.Settings{Sphere: 1, Start: unitVectors(random, 1, o.Dim)[0], Budget: 500, Learner: t.learner},
		Optimum:  trapSlope, WorstMaximum: trapSlope,
	}
	p.Optimist = func(ctx context.Context, target float64) []float64 { return t.optimist(ctx, p.Mean, target) }
	return p, nil
}

func bump(b, action []float64) float64 { return max(floats.Dot(b, action)-trapEdge, 0) }

// optimist plays the best action of the most hopeful model that fits every reward so far.
func (t *trap) optimist(ctx context.Context, reward func([]float64) float64, target float64) (values []float64) {
	type member struct {
		linear, bump int
		hope         float64
	}
	var members []member
	for i, l := range t.linears {
		for j, b := range t.bumps {
			// On a bump, the best action is along l/64 + b.
			peak := math.Sqrt(trapSlope*trapSlope+2*trapSlope*floats.Dot(l, b)+floats.Dot(b, b)) - trapEdge
			members = append(members, member{i, j, max(peak, trapSlope)})
		}
	}
	for ctx.Err() == nil && (len(values) == 0 || values[len(values)-1] < target) {
		best := slices.MaxFunc(members, func(x, y member) int { return cmp.Compare(x.hope, y.hope) })
		action := slices.Clone(t.linears[best.linear])
		if best.hope > trapSlope {
			action = domain.Moved(t.bumps[best.bump], trapSlope, action)
			floats.Scale(1/floats.Norm(action, 2), action)
		}
		value, linear := reward(action), make([]float64, len(t.linears))
		for i, l := range t.linears {
			linear[i] = trapSlope * floats.Dot(l, action)
		}
		values = append(values, value)
		members = slices.DeleteFunc(members, func(m member) bool {
			return math.Abs(linear[m.linear]+bump(t.bumps[m.bump], action)-value) > 1e-12
		})
	}
	return values
}

// trapLearner is learn.Finite for the trap's class. It works on the two parts, as
// a million models would not fit in memory one by one.
type trapLearner struct {
	*trap
	weights *hedge.Hedge
	class   *nets.Class
	stacked []float64 // the bumps
}

func (t *trap) learner(uint64) (l learn.Learner, err error) {
	dim, count, g := len(t.linears[0]), len(t.bumps), gorgonia.NewGraph()
	// node keeps the first error.
	node := func(n *gorgonia.Node, failure error) *gorgonia.Node {
		err = cmp.Or(err, failure)
		return n
	}
	a, linear := node(ops.Input(g, tensor.Float32, "a", dim)), node(ops.Input(g, tensor.Float32, "linear", dim))
	bumps, weights := node(ops.Input(g, tensor.Float32, "bumps", count, dim)), node(ops.Input(g, tensor.Float32, "weights", count))
	if err != nil {
		return nil, err
	}
	heights := node(ops.LeakyReLU(node(gorgonia.Sub(node(gorgonia.Mul(bumps, a)), gorgonia.NewConstant(float32(trapEdge)))), 0))
	mean := node(gorgonia.Add(node(gorgonia.Mul(linear, a)), node(gorgonia.Mul(weights, heights))))
	class, failure := nets.NewClass(a, mean, nets.Param{Node: linear}, nets.Param{Node: bumps}, nets.Param{Node: weights})
	return &trapLearner{t, hedge.New(len(t.linears) * count), class, slices.Concat(t.bumps...)}, cmp.Or(err, failure)
}

// Observe leaves out the curvature, which is 0 for every model.
func (l *trapLearner) Observe(s learn.Sample) error {
	at := func(w, v []float64) float64 {
		if v == nil {
			return 0
		}
		return floats.Dot(w, v)
	}
	byBump := make([][4]float64, len(l.bumps))
	for j, b := range l.bumps {
		if byBump[j][0] = max(at(b, s.Action)-trapEdge, 0); at(b, s.Base) > trapEdge {
			byBump[j][1], byBump[j][2], byBump[j][3] = bump(b, s.Base), at(b, s.U), at(b, s.V)
		}
	}
	losses := make([]float64, l.weights.Len())
	for i, linear := range l.linears {
		for k, label := range []float64{s.Reward, s.BaseReward, s.SlopeU, s.SlopeV} {
			miss := trapSlope*at(linear, [][]float64{s.Action, s.Base, s.U, s.V}[k]) - label
			for j := 0; j < len(byBump) && !math.IsNaN(miss); j++ {
				losses[i*len(byBump)+j] += (miss + byBump[j][k]) * (miss + byBump[j][k])
			}
		}
	}
	l.weights.Observe(losses)
	return nil
}

func (l *trapLearner) Mean() (nets.Model, error) {
	linear, weights := make([]float64, len(l.linears[0])), make([]float64, len(l.bumps))
	for i, row := range slices.Collect(slices.Chunk(l.weights.Weights(), len(l.bumps))) {
		floats.AddScaled(linear, trapSlope*floats.Sum(row), l.linears[i])
		floats.Add(weights, row)
	}
	return nets.Model{Class: l.class, Values: [][]float64{linear, l.stacked, weights}}, nil
}

func (l *trapLearner) Update() error { return nil }
func (l *trapLearner) Close()        {}
