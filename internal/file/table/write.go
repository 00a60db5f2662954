package table

import (
	"encoding/csv"
	"io"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/sys/atomicfile"
)

// Cell writes a number so that it reads back exactly. NaN gives an empty cell.
func Cell(x float64) string {
	if math.IsNaN(x) {
		return ""
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

// Cells applies Cell to each number.
func Cells(values ...float64) []string {
	cells := make([]string, len(values))
	for i, x := range values {
		cells[i] = Cell(x)
	}
	return cells
}

// Write replaces a CSV file in one step.
func Write(path string, header []string, rows iter.Seq[[]string]) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteTo(w, header, rows) })
}

// WriteTo writes CSV. Text that a spreadsheet would run as a formula gets a leading
// apostrophe, which the reader removes from names.
func WriteTo(w io.Writer, header []string, rows iter.Seq[[]string]) error {
	writer := csv.NewWriter(w)
	write := func(row []string) error {
		safe := make([]string, len(row))
		for i, cell := range row {
			if safe[i] = cell; cell != "" && strings.ContainsRune(formulaStarts, rune(cell[0])) {
				if _, err := strconv.ParseFloat(cell, 64); err != nil {
					safe[i] = "'" + cell
				}
			}
		}
		if len(safe) > 0 && startsComment(safe[0]) { // the CSV writer cannot be told to quote it
			writer.Flush()
			if _, err := io.WriteString(w, `"`+strings.ReplaceAll(safe[0], `"`, `""`)+`"`); err != nil {
				return err
			}
			safe[0] = ""
		}
		return writer.Write(safe)
	}
	if err := write(header); err != nil {
		return err
	}
	for row := range rows {
		if err := write(row); err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}

const formulaStarts = "=+-@\t\r"

func startsComment(cell string) bool {
	mark, _ := unmark(clean(cell))
	return mark != ""
}
