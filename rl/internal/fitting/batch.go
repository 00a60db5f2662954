package fitting

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/internal/sys/raw"
)

// Batch is a matrix with a sample in each column, which the host fills and uploads.
type Batch struct {
	*engine.Array
	values  []float32
	columns int
}

// NewBatch returns a batch of zeros.
func NewBatch(on *engine.Backend, rows, columns int) (Batch, error) {
	array, err := engine.NewArray(on, tensor.Float32, rows, columns)
	if err != nil {
		return Batch{}, err
	}
	return Batch{array, make([]float32, rows*columns), columns}, nil
}

// Set writes x in standard units down a column from the row top, and returns the row
// below. Standardising comes before rounding, so that an offset costs no digits.
func (b Batch) Set(top, column int, x []float64, units scaling.Map) int {
	for i, value := range x {
		b.values[(top+i)*b.columns+column] = float32((value - units.Shift[i]) / units.Scale[i])
	}
	return top + len(x)
}

// Upload sends what was set to the back end.
func (b Batch) Upload() error {
	_, err := b.WriteAt(raw.Bytes(b.values), 0)
	return err
}

// Read returns the values of the arrays.
func Read(arrays []*engine.Array) (values [][]float64, err error) {
	values = make([][]float64, len(arrays))
	for i := 0; i < len(arrays) && err == nil; i++ {
		values[i], err = arrays[i].Values()
	}
	return values, err
}

// Write undoes Read.
func Write(arrays []*engine.Array, values [][]float64) (err error) {
	for i := 0; i < len(arrays) && err == nil; i++ {
		err = arrays[i].Fill(func(j int) float64 { return values[i][j] })
	}
	return err
}
