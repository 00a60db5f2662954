//go:build cudadrv

package cuda

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

func product(t testing.TB, m, n, k ir.Dim, transA, transB bool) *ir.Func {
	return build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes { return nodes{b.MatMul(in[0], in[1], transA, transB)} },
		matrix(m, k, transA), matrix(k, n, transB))
}

// exactly returns the results of a float32 function in float64.
func exactly(t testing.TB, f *ir.Func, args [][]float64) [][]float64 {
	return backendtest.Expected(t, backendtest.Must(f.Specialize(1, ir.Float64))(t), 1, args)
}

func TestRoundedProductsAreThoseOfRoundedFactors(t *testing.T) {
	for _, w := range roundedWays(t) {
		round := func(x float64) float64 {
			fraction, exponent := math.Frexp(x)
			if w.Precision == gpu.TF32 {
				return math.Ldexp(math.Round(math.Ldexp(fraction, 11)), exponent-11)
			}
			return math.Ldexp(math.RoundToEven(math.Ldexp(fraction, 8)), exponent-8)
		}
		for flags := range 4 {
			for _, size := range [][3]ir.Dim{{256, 128, 96}, {131, 135, 21}, {2, 3, 2}, {12, 140, 300}} {
				f := product(t, size[0], size[1], size[2], flags&1 != 0, flags&2 != 0)
				args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
				got := results(t, deviceWith(t, w.Options), f, args...)[0]
				for _, values := range args {
					for i, x := range values {
						values[i] = round(x)
					}
				}
				if off := backendtest.Distance(got, exactly(t, f, args)[0], 0); !(off < 3e-6) {
					t.Errorf("%s, layout %d, %v: off by %.2g", w.name, flags, size, off)
				}
			}
		}
	}
}

// Terms of one sign show the bias of sums that round toward zero.
func TestSplitProductsKeepFloat32sDigits(t *testing.T) {
	eachWay(t, func(t *testing.T, d *gpu.Device, _ way) {
		f := product(t, 16, 24, 4096, false, true)
		args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
		for _, values := range args {
			floats.AddConst(4, values)
			for i, x := range values {
				values[i] = ir.Float32.Round(x)
			}
		}
		off := backendtest.Distance(results(t, d, f, args...)[0], exactly(t, f, args)[0], 0)
		if t.Logf("off by %.2g", off); !(off < 2e-6) {
			t.Fail()
		}
	})
}

func TestProductsOfInfinitiesAndExtremes(t *testing.T) {
	edges := []float64{0, 1, -1, 0x1p-100, 0x1p127, math.Inf(1), math.Inf(-1), math.NaN()}
	f := product(t, ir.Dim(len(edges)), ir.Dim(len(edges)), 2, true, false)
	factor := slices.Concat(edges, make([]float64, len(edges)))
	want := backendtest.Expected(t, f, 1, [][]float64{factor, factor})[0]
	for _, w := range slices.Concat(ways(t), roundedWays(t)) {
		got := results(t, deviceWith(t, w.Options), f, factor, factor)[0]
		for i, x := range want {
			// A tensor core may round a sum that overflows toward zero.
			if x = ir.Float32.Round(x); got[i] != x && !(math.IsNaN(x) && math.IsNaN(got[i])) && got[i] != max(min(x, math.MaxFloat32), -math.MaxFloat32) {
				t.Errorf("%s: %v times %v is %v", w.name, edges[i/len(edges)], edges[i%len(edges)], got[i])
			}
		}
	}
}

func TestTheKernelNamesThePrecisionInUse(t *testing.T) {
	f := product(t, 256, 256, 256, false, true)
	for _, c := range []struct {
		Settings
		suffix      string
		least, most float64
	}{{Settings{}, "", 0, 1e-6}, {Settings{Precision: TF32}, "-tf32", 1e-4, 1e-3}, {Settings{Precision: BFloat16}, "-bf16", 1e-3, 1e-2}} {
		on, want := backendtest.Must(Open(c.Settings))(t), "cublas"
		tensor := Paths(on)[1]
		switch {
		case tensor.On && withoutBLAS():
			want = "tensor"
		case withoutBLAS():
			want = "tiled"
		}
		switch {
		case !hasTensorCores(t):
			c.suffix, c.least, c.most = "", 0, 1e-6
		case tensor.On && c.suffix == "":
			c.suffix = "-3xtf32"
		}
		if !simulated && want == "cublas" { // the real one may use TF32 for a small product
			c.least = min(c.least, 1e-4)
		}
		if off := distance(t, (*backend.Handle)(on).Device(), f); !(c.least <= off && off < c.most) || on.Kernel() != want+c.suffix {
			t.Errorf("with %+v, %s is off by %.2g", c.Settings, on.Kernel(), off)
		}
	}
}

// Equal terms are the hardest to sum, as their roundings all lean one way.
func TestLongSumsKeepTheirDigits(t *testing.T) {
	const term = float64(float32(293.15))
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		for _, shape := range []ir.Shape{{100_000, 2}, {2, 100_000}, {20_001, 7}, {3000, 67}, {3, 20_000, 3}} {
			f := build(t, ir.Float32, func(b *ir.Builder, in nodes) (out nodes) {
				for axis := range shape {
					out = append(out, b.ReduceAxes(ir.Sum, in[0], axis))
				}
				return append(out, b.Total(in[0]))
			}, shape)
			for i, sums := range results(t, d, f, slices.Repeat([]float64{term}, int(shape.Size()))) {
				terms := float64(int(shape.Size()) / len(sums))
				if bad := slices.IndexFunc(sums, func(sum float64) bool { return numtest.Far(sum/terms, term, 1e-6*term) }); bad >= 0 {
					t.Errorf("mean %d of %v is %v", i, shape, sums[bad]/terms)
				}
			}
		}
	})
}

func TestSignsOfZero(t *testing.T) {
	minus := math.Copysign(0, -1)
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		for _, dtype := range dtypes {
			for _, op := range ir.PointwiseOps() {
				f := build(t, dtype, func(b *ir.Builder, in nodes) nodes { return nodes{b.Apply(op, in[:op.Arity()]...)} }, ir.Shape{4}, ir.Shape{4}, ir.Shape{4})
				x, y := []float64{0, 0, minus, minus}, []float64{0, minus, 0, minus}
				for i, got := range results(t, d, f, x, y, y)[0] {
					if want := op.Eval(x[i], y[i], y[i]); !math.IsNaN(want) && math.Signbit(got) != math.Signbit(want) {
						t.Errorf("%v %v(%v, %v) is %v, not %v", dtype, op, x[i], y[i], got, want)
					}
				}
			}
		}
	})
}
