package table

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

var (
	// indexNames are what pandas and R call a column of row labels.
	indexNames = []string{"unnamed: 0", "unnamed: 0.1", "level_0", "rownames", "row.names"}
	// serialNames may name row labels too, but also a count, a row of a grid or a refractive index.
	serialNames = []string{"index", "#", "row", "no.", "id"}
)

// serial is a column that was taken for row labels since its numbers are whole and differ.
type serial struct {
	field       int
	name, first string
	met         bool // a row has had the first label
}

// isLabels reports whether a leading column labels the rows, as far as the start of the file shows.
func (r *Reader) isLabels(start string, header []string, field int) bool {
	name := Key(header[field])
	inGrid := name == "row" && slices.ContainsFunc(header, func(other string) bool { return Key(other) == "col" || Key(other) == "column" })
	if !slices.Contains(serialNames, name) || inGrid {
		return slices.Contains(indexNames, name)
	}
	probe := Reader{layout: r.layout, next: r.layout.split(strings.NewReader(start))}
	seen, s := map[float64]bool{}, serial{field: field, name: clean(header[field])}
	for err := probe.advance(); err == nil && field < len(probe.row.fields); err = probe.advance() {
		cell := clean(probe.row.fields[field])
		x, err := r.layout.marks(field).parse(cell)
		switch {
		case isMissing(cell):
		case !r.layout.isNumeric(field):
			return true
		case !looksNumeric(cell): // such as a row of totals
		case err != nil || x != math.Trunc(x) || seen[x] && name != "id": // several rows may share a subject's id
			return false
		case len(seen) == 0:
			s.first = strings.Clone(cell)
			fallthrough
		default:
			seen[x] = true
		}
	}
	if name != "id" && s.first != "" {
		r.serials = append(r.serials, s)
	}
	return true
}

// checkLabels refuses a row of totals, and labels that start again beyond the part that isLabels saw.
func (r *Reader) checkLabels() error {
	if label := r.Label(); slices.ContainsFunc(summaries, func(word string) bool { return strings.EqualFold(word, label) }) {
		return r.Fail("", fmt.Errorf("the row %q sums up the others; remove it", label))
	}
	for i, s := range r.serials {
		if clean(r.row.fields[s.field]) != s.first {
			continue
		} else if s.met {
			return r.Fail(s.name, fmt.Errorf("this was taken for a column of row labels, but %s comes again; rename the column if it is data, or else leave it out", s.first))
		}
		r.serials[i].met = true
	}
	return nil
}

// summaries label the rows that spreadsheets add beneath a table.
var summaries = []string{"total", "totals", "grand total", "sum", "average"}

// Label returns the current row's label, or "" if the table has no column of labels.
func (r *Reader) Label() string {
	if r.columns[0] == 0 {
		return ""
	}
	return clean(r.row.fields[r.columns[0]-1])
}
