package train

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/sys/raw"
)

// archive says which arrays of a NumPy archive hold each field. Only the values may have several.
type archive struct {
	*npz.Archive
	settings ReadSettings
	arrays   [laplacian][]string
}

func readArchive(source io.ReaderAt, size int64, settings ReadSettings) (*Data, error) {
	opened, err := npz.Open(source, size)
	if err != nil {
		return nil, err
	}
	a := &archive{Archive: opened, settings: settings}
	if err := a.arrange(); err != nil {
		return nil, err
	}
	s, err := a.describe()
	if err != nil {
		return nil, err
	}
	d, err := a.read(s)
	if err != nil {
		return nil, err
	}
	if targets := a.arrays[value]; len(targets) == s.targets && !slices.Equal(targets, []string{value.String()}) {
		d.TargetNames = targets
	}
	used := slices.Concat(settings.Ignore, slices.Concat(a.arrays[:]...))
	if unused := slices.DeleteFunc(a.Names(), func(name string) bool { return slices.Contains(used, name) }); len(unused) > 0 {
		settings.notice("the arrays %q are not used", unused)
	}
	return d, nil
}

// find checks that the named arrays are there. A name that is not may be a comma-separated list.
func (a *archive) find(names ...string) (found []string, err error) {
	all := a.Names()
	for _, name := range names {
		parts := []string{name}
		if !slices.Contains(all, name) {
			parts = strings.Split(name, ",")
		}
		for _, part := range parts {
			if part = strings.TrimSpace(part); !slices.Contains(all, part) {
				return nil, fmt.Errorf("there is no array %q, only %s", part, list(all))
			}
			found = append(found, part)
		}
	}
	return found, nil
}

func (a *archive) arrange() (err error) {
	s := &a.settings
	if _, err = a.find(inputs.String()); err != nil {
		return err
	}
	if s.Ignore, err = a.find(s.Ignore...); err != nil {
		return err
	}
	if a.arrays[value], err = a.find(s.Targets...); err != nil {
		return err
	}
	free := func(name string) bool {
		return slices.Contains(a.Names(), name) && !slices.Contains(s.Ignore, name) && !slices.Contains(a.arrays[value], name)
	}
	for f := range laplacian {
		if a.arrays[f] == nil && free(f.String()) && (f <= value || s.Model == nil || !s.classifies()) {
			a.arrays[f] = []string{f.String()}
		}
	}
	if a.arrays[value] == nil && s.Model != nil && !slices.ContainsFunc(s.Model.OutputNames, func(name string) bool { return !free(name) }) {
		a.arrays[value] = s.Model.OutputNames
	}
	if a.arrays[value] == nil && free(className) && (s.Model == nil || s.classifies()) {
		a.arrays[value], s.Classify = []string{className}, true
	}
	return nil
}

// describe checks the shapes before any array is read, and returns a dataset without elements.
func (a *archive) describe() (*dataset, error) {
	described, err := a.Describe(slices.Concat(a.arrays[:]...)...)
	if err != nil {
		return nil, err
	}
	s := new(dataset)
	for f, names := range a.arrays {
		for _, name := range names {
			shape := append([]int{}, described[0].Shape...)
			if described = described[1:]; len(names) > 1 {
				if len(shape) == 0 || elements(shape[1:]) != 1 || s.has(value) && shape[0] != s.arrays[value].Shape[0] {
					return nil, fmt.Errorf("%s has shape %v, but each of several target arrays needs one number for each row", name, shape)
				}
				shape = []int{shape[0], len(names)}
			}
			s.arrays[f].Shape = shape
		}
	}
	switch err := s.measure(); {
	case err != nil:
		return nil, err
	case s.targets == 0 && a.settings.Model == nil:
		return nil, fmt.Errorf("there is no array value, gradient, slope or curvature to learn from, only %s", list(a.Names()))
	}
	return s, nil
}

func (a *archive) read(s *dataset) (d *Data, err error) {
	var labels []string
	for f, names := range a.arrays {
		switch {
		case len(names) > 1:
			err = a.stack(s, names)
		case len(names) == 1 && field(f) == value && (a.settings.classifies() || a.IsText(names[0])):
			labels, err = a.labels(names[0])
			s.arrays[f] = npz.Array{}
		case len(names) == 1:
			s.arrays[f], err = a.Read(names[0])
		}
		if err != nil {
			return nil, err
		}
	}
	if d = s.data(); len(labels) == s.rows {
		d.SetClasses(labels)
	} else if labels != nil || a.settings.classifies() && (s.has(value) || a.settings.Model == nil) {
		return nil, errors.New("classes need one target array, with one label for each row; take the argmax of one-hot rows")
	}
	_, err = d.dataset()
	return d, err
}

// stack makes the values of arrays that are one column each.
func (a *archive) stack(s *dataset, names []string) error {
	if err := s.allocate(value, raw.Float64); err != nil {
		return err
	}
	values, column := raw.Floats[float64](s.arrays[value].Data), new(dataset)
	for target, name := range names {
		var err error
		if column.arrays[value], err = a.Read(name); err != nil {
			return err
		}
		for i := range s.rows {
			values[i*len(names)+target] = column.valueAt(i)
		}
	}
	return nil
}

// labels returns the class that each element of an array names.
func (a *archive) labels(name string) (labels []string, err error) {
	if a.IsText(name) {
		labels, err = a.ReadText(name)
		for i, label := range labels {
			if slices.Contains(unlabelled, label) {
				labels[i] = ""
			}
		}
		return labels, err
	}
	column := new(dataset)
	if column.arrays[value], err = a.Read(name); err != nil {
		return nil, err
	}
	names := map[float64]string{} // so that the rows of a class share its name's memory
	for i := range elements(column.arrays[value].Shape) {
		x := column.valueAt(i)
		if err := checkElement(x, false); err != nil {
			return nil, fmt.Errorf("%s, row %d (counting from 0): %w", name, i, err)
		} else if known(x) && names[x] == "" {
			names[x] = numberName(x)
		}
		labels = append(labels, names[x])
	}
	return labels, nil
}
