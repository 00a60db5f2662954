package train

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/raw"
)

// What files call a classifier's choice and its values.
const className, probabilityName = "class", "probability"

// WriteNPZ replaces a file, in one step, with a NumPy archive that has an array for each
// term, such as value and gradient. In place of value, a classifier has probability, with
// classes to name its columns, and class.
func (p *Predictions) WriteNPZ(path string) error {
	arrays := map[string]npz.Array{}
	for _, f := range p.fields() {
		if f == value && p.classes != nil {
			arrays[probabilityName] = p.set.arrays[f]
			arrays[className], arrays["classes"] = p.classArray(p.Class), p.classArray(p.classes)
		} else {
			arrays[f.String()] = p.set.arrays[f]
		}
	}
	return npz.Write(path, arrays)
}

// classArray holds numbers if that is what all the classes are, and otherwise text.
func (p *Predictions) classArray(names []string) npz.Array {
	if slices.ContainsFunc(p.classes, func(name string) bool { return numberName(classNumber(name)) != name }) {
		return npz.Text(names)
	}
	numbers := make([]float64, len(names))
	for i, name := range names {
		numbers[i] = classNumber(name)
	}
	if !slices.ContainsFunc(p.classes, func(name string) bool { _, err := strconv.ParseInt(name, 10, 64); return err != nil }) {
		return npz.Integers(numbers)
	}
	return npz.Array{DType: raw.Float64, Shape: []int{len(numbers)}, Data: raw.Bytes(numbers)}
}

// WriteCSV replaces a file, in one step, with a table whose columns are named as for
// Read. The values are in the column value, or value_t for each of several targets t. In
// their place, a classifier has class, and probability_c for each class c.
func (p *Predictions) WriteCSV(path string) error {
	fields, header := p.fields(), p.header()
	return table.Write(path, header, func(yield func([]string) bool) {
		var row []float64
		cells := make([]string, 0, len(header))
		for i := 0; fields != nil && i < p.set.rows; i++ {
			if cells = cells[:0]; p.Class != nil {
				cells = append(cells, p.Class[i])
			}
			for _, f := range fields {
				row = p.set.row(f, i, row)
				cells = append(cells, table.Cells(row...)...)
			}
			if !yield(cells) {
				return
			}
		}
	})
}

func (p *Predictions) header() (header []string) {
	for _, f := range p.fields() {
		targets := p.classes
		if targets == nil {
			targets = orNumbered(p.targetNames, "", p.set.targets)
		} else if f == value {
			header = append(header, className)
			for _, class := range p.classes {
				header = append(header, probabilityName+"_"+class)
			}
			continue
		}
		header = append(header, columnNames(f, orNumbered(p.inputNames, "a", p.set.dim), targets)...)
	}
	return header
}

func (p *Predictions) fields() (fields []field) {
	for f := value; f < fieldCount && p.set != nil; f++ {
		if p.set.has(f) {
			fields = append(fields, f)
		}
	}
	return fields
}

func orNumbered(names []string, prefix string, count int) []string {
	for i := len(names); i < count; i++ {
		names = append(names, fmt.Sprint(prefix, i+1))
	}
	return names
}
