package params

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/violin"
)

// ReadLinear reads a table with a constraint in each row: its coefficients under the parameters'
// names, and its sides under low and high. An empty coefficient is 0, and an empty side is open.
func (s *Set) ReadLinear(ctx context.Context, path string, dim int, notice func(string)) (all []violin.Linear, err error) {
	names := s.Columns(dim)
	known := append([]string{"low", "high", "note"}, names...)
	if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(known[:3], table.Key(name)) }) {
		return nil, fmt.Errorf("%s: its columns low, high and note cannot be told from a parameter of that name", path)
	}
	err = table.Each(ctx, path, known, notice, func(r *table.Reader) error {
		columns := make([]int, len(known))
		for i, name := range known {
			columns[i] = r.Find(name)
		}
		for column, name := range r.Names {
			if !slices.Contains(columns, column) {
				return r.Fail(name, errors.New("it is not a parameter, low, high or note"))
			}
		}
		if max(columns[0], columns[1]) < 0 {
			return r.Fail("", errors.New("the header needs the column low or high"))
		}
		r.Use(func(column int) bool { return column != columns[2] })
		return eachRow(ctx, path, r, func() error {
			values := append([]float64{math.Inf(-1), math.Inf(1)}, make([]float64, dim+1)...)
			for i, column := range columns {
				if column < 0 || i == 2 {
					continue
				}
				switch x, err := r.Number(column); {
				case err != nil:
					return err
				case r.Text(column) == "", i < 2 && math.IsNaN(x):
				case i > 2 && (!finite.All(x) || x != 0 && s.isChoice(i-3)):
					return r.Fail(r.Names[column], errors.New("a coefficient must be a finite number or empty, and a choice can have none"))
				default:
					values[i] = x
				}
			}
			if math.IsInf(values[0], -1) && math.IsInf(values[1], 1) {
				return r.Fail("", errors.New("a constraint needs a low or a high side"))
			}
			all = append(all, violin.Linear{Row: values[3:], Lower: values[0], Upper: values[1]})
			return nil
		})
	})
	return all, err
}
