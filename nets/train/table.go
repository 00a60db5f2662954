package train

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// readTable reads CSV. capacity gives the number of rows to make room for.
func readTable(path string, source io.Reader, capacity func(columns int) int, settings ReadSettings) (*Data, error) {
	r, err := table.NewReader(path, source, settings.columnNames()...)
	if err != nil {
		return nil, err
	}
	l, err := newLayout(r, settings)
	if err != nil {
		return nil, err
	}
	var cells [fieldCount][]float64
	room := 0
	s := &dataset{dim: len(l.columns[inputs]), targets: max(len(l.targetNames()), len(l.columns[value]), 1)}
	for ; ; s.rows++ {
		more, err := r.Next()
		if more && s.rows == room {
			if room = s.rows + s.rows/2 + 1; s.rows == 0 {
				room = max(room, capacity(len(r.Names)))
			}
			if err := l.makeRoom(&cells, room); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		if more {
			err = l.appendRow(&cells)
		} else if err == nil && s.rows == 0 {
			err = &table.Error{Path: path, Err: errors.New("it has no rows")}
		}
		if err != nil {
			return nil, err
		} else if !more {
			break
		}
	}
	for f := range fieldCount {
		if l.columns[f] != nil {
			s.arrays[f] = npz.Array{DType: raw.Float64, Shape: s.shape(f), Data: raw.Bytes(cells[f])}
		}
	}
	if err := s.measure(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	d := s.data()
	if l.target != nil {
		if err := l.target.settle(d, settings, table.Error{Path: path, Column: l.names(value)[0]}); err != nil {
			return nil, err
		} else if s.classes = d.Classes; s.hasDerivatives() && s.classes != nil {
			return nil, fmt.Errorf("%s: %w", path, errClassDerivatives)
		}
	}
	r.Tell(settings.Notice)
	if l.guessed {
		settings.notice("taking %q as the target", strings.Join(l.names(value), ","))
	}
	if !r.Headless {
		d.InputNames, d.TargetNames = l.names(inputs), l.targetNames()
	}
	return d, nil
}

// makeRoom lets the cells hold so many rows, if the memory does.
func (l *layout) makeRoom(cells *[fieldCount][]float64, rows int) error {
	const cellBytes, classBytes = 8, 32 // a class passes through a targetColumn and SetClasses
	size := cellBytes * len(slices.Concat(l.columns[:]...))
	if l.target != nil {
		size += classBytes
	}
	if err := hostmem.Reserve(int64(rows) * int64(size)); err != nil {
		return err
	}
	for f, columns := range l.columns {
		cells[f] = append(make([]float64, 0, rows*len(columns)), cells[f]...)
	}
	return nil
}

// appendRow reads the labels first, since they tell whether the directions are needed.
func (l *layout) appendRow(cells *[fieldCount][]float64) error {
	labelled := func(f field) bool { return slices.ContainsFunc(cells[f][len(cells[f])-len(l.columns[f]):], known) }
	for _, f := range [...]field{inputs, value, gradient, slope, curvature, alongU, alongV} {
		needed := f < value && required(f, labelled)
		for _, column := range l.columns[f] {
			x, err := l.number(column, needed)
			if f == value && l.target != nil {
				l.target.add(l.Text(column), x, err)
			} else if f == value && l.settings.Model == nil && errors.Is(err, table.ErrNotNumber) {
				return errors.New(err.Error() + "; a column of classes must be the only target")
			} else if err != nil {
				return err
			}
			cells[f] = append(cells[f], x)
		}
	}
	return nil
}

// number reads a cell of the current row, or gives NaN for the column -1.
func (l *layout) number(column int, needed bool) (float64, error) {
	if column < 0 {
		return math.NaN(), nil
	}
	x, err := l.Number(column)
	if err != nil {
		return math.NaN(), err
	} else if err = checkElement(x, needed); err != nil {
		return x, l.Fail(l.Names[column], err)
	}
	return x, nil
}
