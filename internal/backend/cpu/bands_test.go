package cpu

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// inBands is a device that takes attention as a GPU does.
type inBands struct{ *Device }

func (d inBands) Compile(f *ir.Func, state int) (backend.Compiled, error) {
	p, err := plan.Target{Strided: true, ProductEpilogues: true, Bands: plan.TileQueries}.Build(f, state)
	return compiled{p, d.Device}, err
}

// timeMajor has the positions before the rows, and takes its factors from one packed array.
func timeMajor(t *testing.T) *ir.Func {
	const length, features = 70, 4
	b := ir.NewBuilder(ir.Float64)
	packed := ir.Shape{length, ir.Rows, 2 * features}
	in := []*ir.Node{b.Input("q", packed), b.Input("k", packed), b.Input("v", packed)}
	part := func(i int) *ir.Node { return b.Transpose(b.Slice(in[i], 2, features, 1, features), 1, 0, 2) }
	weights := b.Softmax(b.MatMul(part(0), part(1), false, true), 2)
	return backendtest.Must(b.Func(in, []*ir.Node{b.MatMul(weights, part(2), false, false)}))(t)
}

func TestAttentionInBandsAgreesWithThePlainPlan(t *testing.T) {
	if testing.Short() {
		t.Skip("too long for an emulator")
	}
	functions := map[string]*ir.Func{"time first": timeMajor(t)}
	for _, c := range attentionCases {
		if c.queries, c.keys = c.queries+41, c.keys+41; !strings.Contains(c.name, "table") { // whose size is fixed
			functions[c.name] = c.function(t, ir.Float64)
		}
	}
	device := backendtest.Must(New("", 2))(t)
	for name, f := range functions {
		for _, modes := range []string{"", "rf"} {
			f, rows := differentiated(t, f, modes), 1+len(modes)
			args := backendtest.Arguments(rand.New(rand.NewPCG(3, 4)), f, rows)
			run := func(d backend.Device) ([][]float64, string) {
				return backendtest.Must(backendtest.Must(backend.Open(d, f))(t).Floats(rows, args...))(t), backendtest.Must(d.Compile(f, 0))(t).String()
			}
			want, _ := run(untiled{device})
			got, text := run(inBands{device})
			if strings.Count(text, "product") < 6 || strings.Contains(text, "attention") {
				t.Errorf("%s after %q is not in bands:\n%s", name, modes, text)
			}
			for k := range want {
				if d := backendtest.Distance(got[k], want[k], 1); !(d <= 1e-12) {
					t.Errorf("%s after %q: output %d is off by %.3g", name, modes, k, d)
				}
			}
		}
	}
}
