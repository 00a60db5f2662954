package train

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
	"github.com/violin/violin/nets"
)

// Examples returns a model's own loss, and the rows of the data that have a value or a
// class. The loss takes one row's output, as the model's class gives it, and that row of
// labels. Its mean over the rows is PyTorch's MSELoss of the values that are known, in
// the data's units, or a classifier's CrossEntropyLoss.
//
// points is n x dim. labels is n x k, or n x 1 with the place of each row's class among
// the model's. They keep the data's precision, and may share its memory.
func Examples(model nets.Fitted, data *Data) (loss *engine.Function, points, labels *tensor.Dense, err error) {
	s, class, err := pair(model, data)
	if err == nil {
		s, err = s.withValues(model.Classes)
	}
	if err != nil {
		return nil, nil, nil, &InputError{err}
	}
	g := expr.New(class.Function().Dtype())
	output, label := g.Input("output", class.Function().Outputs()[0]...), g.Input("label", s.targets)
	var total expr.Value
	if model.Classes != nil {
		total = crossEntropy(output.Reshape(-1), label)
	} else {
		count := 0.0
		for _, column := range s.moments(value, positions(s.rows)) {
			count += column.Count()
		}
		total = squaredErrors(output.Reshape(-1), label).Sum().Mul(float64(s.rows) / count)
	}
	loss, err = g.Function([]expr.Value{output, label}, total)
	return loss, s.matrix(inputs), s.matrix(value), err
}

func (s *dataset) matrix(f field) *tensor.Dense {
	return tensors.New(s.arrays[f].DType, []int{s.rows, s.width(f)}, s.arrays[f].Data)
}

// withValues returns the inputs and the values of the rows that have any. Classes are
// numbered anew, as the listed ones.
func (s *dataset) withValues(classes []string) (*dataset, error) {
	rows := marked(s.labelled(value))
	if len(rows) == 0 {
		return nil, errors.New("the data has no values or classes to measure a loss by; name its target")
	}
	kept := &dataset{rows: len(rows), dim: s.dim, targets: s.targets}
	for _, f := range []field{inputs, value} {
		if kept.arrays[f] = s.arrays[f]; len(rows) == s.rows {
			continue
		}
		whole, size := s.arrays[f].Data, len(s.arrays[f].Data)/s.rows
		if err := kept.allocate(f, s.arrays[f].DType); err != nil {
			return nil, err
		}
		for i, row := range rows {
			copy(kept.arrays[f].Data[i*size:], whole[row*size:][:size])
		}
	}
	if classes == nil {
		return kept, nil
	}
	places, labels := matchClasses(s.classes, classes), make([]float64, kept.rows)
	if at := slices.Index(places, -1); at >= 0 {
		return nil, fmt.Errorf("the model does not know the class %q, whose loss is infinite", s.classes[at])
	}
	for i := range labels {
		labels[i] = float64(places[int(kept.valueAt(i))])
	}
	kept.arrays[value] = npz.Array{DType: raw.Float64, Shape: kept.shape(value), Data: raw.Bytes(labels)}
	return kept, nil
}
