package spread_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/spread"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/comm/commtest"
)

// check splits the inputs and outputs of f at random, and holds the ranks' results to the plain evaluator's.
func check(t *testing.T, f *ir.Func, seed uint64) {
	t.Helper()
	f = backendtest.Must(f.Specialize(5, ir.Float64))(t)
	args := backendtest.Arguments(rand.New(rand.NewPCG(seed, 1)), f, 1)
	want := backendtest.Expected(t, f, 1, args)
	errs := commtest.Run(2+int(seed%2), func(g *comm.Group) error {
		random, device := rand.New(rand.NewPCG(seed, 2)), cpu.OrDefault(nil)
		call := (&backend.Program{Device: device, Func: f}).NewCall()
		var arrays []*backend.Array
		for i, n := range slices.Concat(f.Inputs(), f.Outputs()) {
			layout := spread.Along(n.Shape, random.IntN(len(n.Shape)+1)-1, g)
			array, err := backend.SplitsOf([]spread.Layout{layout}, g)[0].NewArray(device, ir.Float64, n.Shape.At(1)...)
			if err == nil && i < len(args) {
				err = array.Write(0, args[i])
			}
			if err != nil {
				return err
			}
			call.SetInput(i, array)
			arrays = append(arrays, array)
		}
		err := call.Run()
		for i := 0; i < len(want) && err == nil; i++ {
			var got []float64
			if got, err = arrays[len(args)+i].Values(); err == nil && !(backendtest.Distance(got, want[i], 1) < 1e-9) {
				err = fmt.Errorf("output %d is %v, not %v", i, got, want[i])
			}
		}
		return err
	})
	if err := cmp.Or(errs...); err != nil {
		t.Fatalf("seed %d: %v\n%v", seed, err, f)
	}
}

func TestEveryOpGivesOneRanksResultsInAnyLayout(t *testing.T) {
	for op := range ir.OpCount {
		f := backendtest.Must(backendtest.Example(op, ir.Float64))(t)
		reverse := backendtest.Must(backendtest.Differentiate(f, true))(t)
		for seed := range uint64(map[bool]int{false: 12, true: 2}[op.Pointwise()]) {
			check(t, f, seed)
			check(t, reverse, seed)
			check(t, backendtest.Must(backendtest.Batched(reverse, seed))(t), seed)
		}
	}
}

func TestRandomGraphsGiveOneRanksResults(t *testing.T) {
	for seed := range uint64(150) {
		f := backendtest.Must(backendtest.RandomGraph(seed, ir.Float64))(t)
		check(t, f, seed)
		check(t, backendtest.Must(backendtest.Batched(backendtest.Must(backendtest.Differentiate(f, true))(t), seed))(t), seed)
	}
}

func TestARankThatLeavesOrFailsFreesTheOthers(t *testing.T) {
	for cause, own := range map[string]error{"rank 1: no disk": errors.New("no disk"), "rank 1 has ended, though the others go on; all must take the same steps": nil} {
		errs := commtest.Run(3, func(g *comm.Group) error {
			if g.Rank() == 1 {
				return own
			}
			return g.Sum(make([]byte, 8), ir.Float64)
		})
		if fmt.Sprint(errs[0]) != cause || fmt.Sprint(errs[2]) != cause || errs[1] == nil {
			t.Errorf("got %v, want %s", errs, cause)
		}
	}
}
