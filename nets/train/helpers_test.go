package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/nets"
)

// ridges is the smooth function sum_k c_k sin(w_k . a + b_k) + |a|^2 / 20.
type ridges struct {
	w    [][]float64
	b, c []float64
}

func normals(random *rand.Rand, count int, scale float64) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = scale * random.NormFloat64()
	}
	return values
}

func newRidges(dim int) ridges {
	random := rand.New(rand.NewPCG(3, 4))
	r := ridges{b: normals(random, 10, 1), c: normals(random, 10, 1)}
	for range r.b {
		r.w = append(r.w, normals(random, dim, 1/math.Sqrt(float64(dim))))
	}
	return r
}

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

// sample returns Gaussian points with all four labels, in closed form.
func (r ridges) sample(rows int, seed uint64) *Data {
	random, dim := rand.New(rand.NewPCG(seed, 5)), len(r.w[0])
	s := &dataset{rows: rows, dim: dim, targets: 1}
	var cells [fieldCount][]float64
	for range rows {
		a, u, v := normals(random, dim, 1), normals(random, dim, 1), normals(random, dim, 1)
		y, bend, g := dot(a, a)/20, dot(u, v)/10, make([]float64, dim)
		for i := range g {
			g[i] = a[i] / 10
		}
		for k, w := range r.w {
			sin, cos := math.Sincos(dot(w, a) + r.b[k])
			y, bend = y+r.c[k]*sin, bend-r.c[k]*sin*dot(w, u)*dot(w, v)
			for i := range g {
				g[i] += r.c[k] * cos * w[i]
			}
		}
		for f, row := range [fieldCount][]float64{a, u, v, {y}, g, {dot(g, u)}, {bend}} {
			cells[f] = append(cells[f], row...)
		}
	}
	d := new(Data)
	for f, place := range d.tensors() {
		*place = dense(cells[f], s.shape(field(f))...)
	}
	return d
}

func dense(values []float64, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

// only returns the data with just the listed labels.
func only(d *Data, labels ...field) *Data {
	kept := &Data{Inputs: d.Inputs, U: d.U, V: d.V}
	for _, f := range labels {
		*kept.tensors()[f] = *d.tensors()[f]
	}
	return kept
}

func netOf(widths ...int) nets.Net {
	return nets.Net{Hidden: widths, Activation: nets.SiLU, Bias: true}
}

func fit(tb testing.TB, net nets.Net, d *Data, s Settings) Result {
	tb.Helper()
	r, err := Fit(tb.Context(), net, d, s)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func predictions(tb testing.TB, model nets.Fitted, d *Data) *Predictions {
	tb.Helper()
	p, err := EvaluateTerms(tb.Context(), model, d, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}
