package params

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/violin"
)

// historyColumns come before the parameters in a history.
var historyColumns = []string{"query", "round", "reward"}

// The constraints follow the parameters, as "inequality 1" and so on.
const inequality, equality = "inequality", "equality"

func numbered(kind string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(kind, " ", i+1))
	}
	return names
}

// WriteHistory writes results as a table that ReadHistory reads.
func (s *Set) WriteHistory(w io.Writer, dim int, results []violin.Observation) error {
	var inequalities, equalities int
	for _, o := range results {
		inequalities, equalities = max(inequalities, len(o.Inequalities)), max(equalities, len(o.Equalities))
	}
	header := slices.Concat(historyColumns, s.Columns(dim), numbered(inequality, inequalities), numbered(equality, equalities))
	return table.WriteTo(w, header, func(yield func([]string) bool) {
		for _, o := range results {
			cells := slices.Concat([]string{strconv.Itoa(o.ID), strconv.Itoa(o.Round), table.Cell(o.Reward)}, s.Cells(o.Action), table.Cells(slices.Concat(o.Inequalities, o.Equalities)...))
			if !yield(append(cells, make([]string, len(header)-len(cells))...)) {
				return
			}
		}
	})
}

// constraintColumns returns those of one kind, in their order.
func constraintColumns(r *table.Reader, kind string, parameters []int) (columns []int) {
	for _, name := range numbered(kind, len(r.Names)) {
		column := r.Find(name)
		if column < 0 || slices.Contains(parameters, column) {
			break
		}
		columns = append(columns, column)
	}
	return columns
}

// constraints returns the values in some columns, or nil if any is missing.
func constraints(r *table.Reader, columns []int) (values []float64, err error) {
	for _, column := range columns {
		x, err := r.Number(column)
		if err != nil || math.IsNaN(x) {
			return nil, err
		}
		values = append(values, x)
	}
	return values, nil
}

// ReadHistory reads earlier results: a column reward or value, and one for each
// parameter. If they have no names, the other columns may instead serve in their order.
func (s *Set) ReadHistory(ctx context.Context, path string, dim int, notice func(string)) (results []violin.Observation, err error) {
	names := s.Columns(dim)
	err = table.Each(ctx, path, slices.Concat(historyColumns, []string{"value"}, names), notice, func(r *table.Reader) error {
		reward := r.Find("reward", "value")
		if reward < 0 || reward != r.Find("reward") && slices.ContainsFunc(names, func(name string) bool { return r.Find(name) == reward }) {
			return r.Fail("", errors.New("the header needs the column reward"))
		}
		columns, err := actionColumns(r, names, s.Names == nil, reward)
		if err != nil {
			return err
		}
		numbers := map[int]bool{reward: true}
		for i, column := range columns {
			numbers[column] = !s.isChoice(i)
		}
		inequalities, equalities := constraintColumns(r, inequality, columns), constraintColumns(r, equality, columns)
		for _, column := range slices.Concat(inequalities, equalities) {
			numbers[column] = true
		}
		r.Use(func(column int) bool { return numbers[column] })
		for column, name := range r.Names {
			if _, used := numbers[column]; !used && !slices.Contains(historyColumns, table.Key(name)) {
				r.PassOver(column)
			}
		}
		return eachRow(ctx, path, r, func() error {
			var o violin.Observation
			if o.Action, err = s.action(r, columns); err == nil {
				o.Reward, err = r.Number(reward)
			}
			if err == nil {
				o.Inequalities, err = constraints(r, inequalities)
			}
			if err == nil {
				o.Equalities, err = constraints(r, equalities)
			}
			results = append(results, o)
			return err
		})
	})
	return results, err
}

func actionColumns(r *table.Reader, names []string, anonymous bool, reward int) ([]int, error) {
	columns := make([]int, len(names))
	for i, name := range names {
		if columns[i] = r.Find(name); columns[i] >= 0 {
			continue
		}
		others := slices.DeleteFunc(every(r), func(c int) bool { return c == reward || slices.Contains(historyColumns, table.Key(r.Names[c])) })
		switch {
		case !anonymous:
			return nil, r.Fail("", fmt.Errorf("the header has no column for the parameter %q", name))
		case len(others) != len(names):
			return nil, r.Fail("", fmt.Errorf("it has %d columns beside the reward, but dim is %d", len(others), len(names)))
		}
		return others, nil
	}
	return columns, nil
}

func every(r *table.Reader) []int {
	columns := make([]int, len(r.Names))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

func (s *Set) action(r *table.Reader, columns []int) ([]float64, error) {
	values := make([]float64, len(columns))
	for i, column := range columns {
		var err error
		if s.isChoice(i) {
			values[i], err = readChoice(r, column, s.Choices[i])
		} else {
			values[i], err = r.Number(column)
		}
		switch x := values[i]; {
		case err != nil:
			return nil, err
		case !finite.All(x):
			return nil, r.Fail(r.Names[column], errors.New("it needs a finite number"))
		case s.isInteger(i) && x != math.Trunc(x):
			return nil, r.Fail(r.Names[column], fmt.Errorf("it needs a whole number, not %v", x))
		}
	}
	return values, nil
}

// ReadVectors reads a table with a vector of length dim in each row.
func ReadVectors(ctx context.Context, path string, dim int, notice func(string)) (vectors [][]float64, err error) {
	err = table.Each(ctx, path, nil, notice, func(r *table.Reader) error {
		if len(r.Names) != dim {
			return r.Fail("", fmt.Errorf("it has %d columns, but dim is %d", len(r.Names), dim))
		}
		columns := every(r)
		return eachRow(ctx, path, r, func() error {
			row, err := new(Set).action(r, columns)
			vectors = append(vectors, row)
			return err
		})
	})
	return vectors, err
}
