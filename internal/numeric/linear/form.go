package linear

import (
	"slices"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// The programs of a form. Of the work that no vector affects, the costly results are few, and are kept for all
// the batches if they fit in the cache. The pointwise ones that follow from them are several times
// as many, so each product computes them again, fused with its own work.
const (
	costly   = iota
	multiply // takes any sums so far, what the feed gives, and the vector
	programs
)

// form is a term as it is compiled for some lengths of its varying axes. The rows may still vary.
type form struct {
	compiled [programs]backend.Compiled // nil if there is no such work
	kept     []*ir.Node                 // the arrays of a batch, and the costly results
}

func newForm(device backend.Device, term *ir.Func, sum Sum) (*form, error) {
	inputs := len(term.Inputs())
	given := inputs - len(term.Outputs())
	shared, rest, err := term.Split(ir.Marks(inputs, ir.Axes(inputs)[given:]...), ir.PointwiseOps()...)
	if err != nil {
		return nil, err
	}
	parts := [programs]*ir.Func{costly: shared}
	b := ir.NewBuilder(term.DType())
	args := b.InputsLike(rest.Inputs(), "")
	terms, sums := b.Call(rest, args...), []*ir.Node(nil)
	if sum.Batches > 1 {
		sums = b.InputsLike(terms, "sum of ")
		for i, sum := range sums {
			terms[i] = b.Add(sum, terms[i])
		}
	}
	if parts[multiply], err = b.Func(slices.Concat(sums, args[:given], args[inputs:], args[given:inputs]), terms); err != nil {
		return nil, err
	}
	f := &form{kept: slices.Concat(shared.Inputs()[len(sum.Fixed):], shared.Outputs())}
	for i, state := range [programs]int{multiply: len(sums)} {
		if len(parts[i].Outputs()) > 0 && err == nil {
			f.compiled[i], err = device.Compile(parts[i], state)
		}
	}
	return f, err
}
