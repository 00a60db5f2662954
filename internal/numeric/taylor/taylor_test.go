package taylor

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/numtest"
)

// smooth has two outputs that are 0 at 0, with the slopes (1, 2, 0.5) and (-1, 0, 3). It is linear in its last coordinate.
func smooth(x []float64) []float64 {
	return []float64{math.Exp(x[0]+2*x[1]) - 1 + x[2]/2, 3*x[2] - math.Sin(x[0]) + x[0]*x[1]}
}

// sample has offsets whose lengths grow from the nearest to 0.5.
func sample(seed uint64, count int, nearest, noise float64) Data {
	random := rand.New(rand.NewPCG(seed, 1))
	d := Data{Offsets: mat.NewDense(count, 3, nil), Changes: mat.NewDense(count, 2, nil), Lengths: []float64{1, 1, 1}}
	for k, length := range floats.LogSpan(make([]float64, count), nearest, 0.5) {
		x := []float64{random.NormFloat64(), random.NormFloat64(), random.NormFloat64()}
		floats.Scale(length/floats.Norm(x, 2), x)
		d.Offsets.SetRow(k, x)
		d.Changes.SetRow(k, floats.AddScaledTo(make([]float64, 2), smooth(x), noise, []float64{random.NormFloat64(), random.NormFloat64()}))
	}
	return d
}

func fit(t *testing.T, d Data, s Shape) *Model {
	m, ok := Fit(d, s)
	if !ok {
		t.Fatal("no fit")
	}
	return m
}

func slopeError(m *Model) float64 {
	return floats.Distance(m.Slopes(make([]float64, 3)).RawMatrix().Data, []float64{1, -1, 2, 0, 0.5, 3}, 2)
}

func TestNearPointsFixTheSlopesAndFarOnesTheValues(t *testing.T) {
	for seed := range uint64(10) {
		m := fit(t, sample(seed, 60, 1e-7, 0), NewShape(3))
		x := []float64{0.02, -0.03, 0.01}
		if miss := floats.Distance(m.At(x), smooth(x), 2); numtest.Far(slopeError(m), 0, 1e-7) || numtest.Far(miss, 0, 1e-4) {
			t.Errorf("seed %d: the slopes miss by %g, and the values by %g", seed, slopeError(m), miss)
		}
	}
}

func TestDerivativesMatchDifferences(t *testing.T) {
	d := sample(1, 15, 0.1, 0)
	d.Lengths = []float64{0.5, 1, 3}
	m, x, weights := fit(t, d, NewShape(3)), []float64{0.3, -0.2, 0.4}, []float64{2, -3}
	sum := func(x []float64) float64 { return floats.Dot(m.At(x), weights) }
	var gradient mat.VecDense
	gradient.MulVec(m.Slopes(x), mat.NewVecDense(2, weights))
	if want := fd.Gradient(nil, sum, x, &fd.Settings{Formula: fd.Central}); !floats.EqualApprox(gradient.RawVector().Data, want, 1e-6) {
		t.Errorf("gradient %v, want %v", gradient.RawVector().Data, want)
	}
	hessian, want := mat.NewSymDense(3, nil), mat.NewSymDense(3, nil)
	m.AddHessian(hessian, x, weights)
	if fd.Hessian(want, sum, x, &fd.Settings{Formula: fd.Central, Step: 1e-3}); !mat.EqualApprox(hessian, want, 1e-4) {
		t.Errorf("Hessian %v, want %v", hessian, want)
	}
}

func TestAscentMatchesDifferences(t *testing.T) {
	d, s := sample(1, 15, 0.1, 0), Shape{Logs: []float64{0.3, -0.5, 1}, Noise: 1e-6}
	want := fd.Gradient(nil, func(logs []float64) float64 {
		moved := Shape{Logs: logs, Noise: s.Noise}
		return fit(t, d, moved).evidence() + moved.prior()
	}, s.Logs, &fd.Settings{Formula: fd.Central, Step: 1e-4})
	if got := fit(t, d, s).ascent(s); !floats.EqualApprox(got, want, 1e-4) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALinearCoordinateGetsTheGreatestLength(t *testing.T) {
	for seed := range uint64(10) {
		if logs := NewShape(3).Learned(sample(seed, 25, 0.1, 0), 20).Logs; !(logs[2] > slices.Max(logs[:2])+1) {
			t.Errorf("seed %d: %v", seed, logs)
		}
	}
}

func TestNoiseIsSmoothedOnlyIfAllowed(t *testing.T) {
	const noise = 1e-4
	for seed := range uint64(10) {
		d, s := sample(seed, 60, 1e-4, noise), NewShape(3)
		if s.Learned(d, 4).Noise != 0 {
			t.Errorf("seed %d: noise was assumed", seed)
		}
		d.MostNoise = 5 * noise
		for range 5 {
			s = s.Learned(d, 4)
		}
		if miss := slopeError(fit(t, d, s)); numtest.Far(miss, 0, 0.05) {
			t.Errorf("seed %d: the slopes miss by %g", seed, miss)
		}
	}
}

func TestDoubtLiesWhereNoPointDoes(t *testing.T) {
	d := Data{Offsets: mat.NewDense(2, 2, []float64{1e-3, 0, 0, 0.1}), Changes: mat.NewDense(2, 1, []float64{1, 1}), Lengths: []float64{1, 1}}
	m := fit(t, d, NewShape(2))
	// With one difference along each axis, the doubt is that of the difference.
	for j := range 2 {
		if got, want := m.Doubt().At(j, j), m.Blur(d.Offsets.RawRowView(j)); numtest.Far(got/want, 1, 1e-6) {
			t.Errorf("axis %d: %g, want %g", j, got, want)
		}
	}
}
