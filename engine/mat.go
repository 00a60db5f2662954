package engine

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// FromMat copies a gonum value into a tensor of the given type. A mat.Vector
// gives rank 1, and any other matrix rank 2.
func FromMat(m mat.Matrix, dtype tensor.Dtype) (t *tensor.Dense, err error) {
	defer gorgon.Guard(&err)
	d, err := tensors.DTypeOf(dtype)
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, errors.New("the matrix is nil")
	}
	rows, cols := m.Dims()
	if rows*cols == 0 {
		return nil, errors.New("the matrix is empty")
	}
	shape := []int{rows, cols}
	if _, ok := m.(mat.Vector); ok {
		shape = []int{rows * cols}
	}
	return tensors.New(d, shape, backend.Encode(d, mat.DenseCopyOf(m).RawMatrix().Data)), nil
}

// ToMat copies a tensor of rank 2 or less into a matrix. A vector gives a column.
func ToMat(t tensor.Tensor) (m *mat.Dense, err error) {
	defer gorgon.Guard(&err)
	if t == nil {
		return nil, errors.New("the tensor is nil")
	}
	if t.Dims() > 2 {
		return nil, fmt.Errorf("shape %v is no matrix", t.Shape())
	}
	values, err := gorgon.FloatsOf(t)
	if err != nil {
		return nil, err
	}
	cols := 1
	if t.Dims() == 2 {
		cols = t.Shape()[1]
	}
	return mat.NewDense(len(values)/cols, cols, values), nil
}
