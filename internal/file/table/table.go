// Package table reads tables of text as people and their tools really save them, and writes plain CSV.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Error places a fault in a file.
type Error struct {
	Path   string
	Line   int    // 0 for the whole file
	Column string // empty for the whole line
	Err    error
}

func (e *Error) Error() string {
	place := e.Path
	if e.Line > 0 {
		place += fmt.Sprintf(", line %d", e.Line)
	}
	if e.Column != "" {
		place += fmt.Sprintf(", column %q", e.Column)
	}
	return place + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Reader goes through a table a row at a time.
type Reader struct {
	// Names holds the columns' names, trimmed. A column of row labels is left out, and a
	// file with no header has the names 1, 2, ...
	Names []string
	// Headless is set if the file has no header.
	Headless bool

	path    string
	layout  layout
	next    records
	columns []int // the field that holds each named column
	// exact and keyed give the column of a name and of its Key, or -1 if several share that.
	exact, keyed map[string]int
	row          record
	serials      []serial
	omitted      omitted
	styles       []numberStyle // of each column
	// Where the start of the file showed no decimal mark, these are later cells: one that was
	// taken to have a decimal point, and one that has a decimal comma.
	assumed, contrary string
	undecided         []bool // the columns that are watched for those
}

// Each opens a file and hands its reader to read, and then calls Tell. Reading fails once the context has ended.
func Each(ctx context.Context, path string, expected []string, notice func(string), read func(*Reader) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which also ends a wait on a pipe
	r, err := NewReader(path, file, expected...)
	if err == nil {
		err = read(r)
	}
	if err == nil {
		r.Tell(notice)
	}
	return cmp.Or(ctx.Err(), err)
}

// NewReader finds a table's encoding, separator and header. path names it in errors. Any names
// that the caller expects help to find the header in a table that is mostly text, and are never
// taken for row labels.
func NewReader(path string, source io.Reader, expected ...string) (*Reader, error) {
	r := &Reader{path: path, exact: map[string]int{}, keyed: map[string]int{}}
	sample, rest, err := decode(source)
	if err != nil {
		return nil, r.Fail("", err)
	}
	start := string(sample)
	if r.layout, err = sniff(start, len(sample) == sniffBytes, expected); err != nil {
		return nil, r.Fail("", err)
	}
	r.next, r.row.line = r.layout.split(io.MultiReader(strings.NewReader(start), rest)), r.layout.line
	names := r.layout.names
	if r.Headless = names == nil; r.Headless {
		for i := range r.layout.width {
			names = append(names, strconv.Itoa(i+1))
		}
	}
	if len(start) == sniffBytes {
		start = start[:strings.LastIndexByte(start, '\n')+1]
	}
	err = r.name(names, func(field int) bool {
		asked := slices.ContainsFunc(expected, func(name string) bool { return Key(name) == Key(names[field]) })
		return !asked && r.isLabels(start, names, field)
	})
	r.Use(func(int) bool { return true })
	return r, err
}

func (r *Reader) name(header []string, isLabels func(field int) bool) error {
	for i, cell := range header[:filled(header)] {
		name := unescape(clean(cell))
		switch leading := len(r.Names) == 0; {
		case name == "" && !leading && r.layout.isNumeric(i):
			return r.Fail("", fmt.Errorf("column %d holds numbers, but the header gives it no name", i+1))
		case name == "":
			if r.layout.isNumeric(i) || i < len(r.layout.styles) && r.layout.styles[i].text {
				r.omitted.columns = append(r.omitted.columns, fmt.Sprintf("column %d (it has no name)", i+1))
			}
			continue
		case leading && len(header) > 1 && isLabels(i):
			r.omitted.columns = append(r.omitted.columns, fmt.Sprintf("the row labels in column %q (rename it if it is data)", name))
			continue
		}
		if _, twice := r.exact[name]; twice {
			return r.Fail(name, errors.New("the header has this name twice"))
		}
		column := len(r.Names)
		r.Names, r.columns, r.exact[name] = append(r.Names, name), append(r.columns, i), column
		if _, shared := r.keyed[Key(name)]; shared {
			column = -1
		}
		r.keyed[Key(name)] = column
	}
	if r.Names == nil {
		return r.Fail("", errors.New("the header has no column but an index"))
	}
	// What looked like a comment mark may be part of the name, as in "% fat".
	if written := Key(r.layout.written); r.columns[0] == 0 && written != "" && r.Find(written) < 0 && written != Key(r.Names[0]) {
		r.keyed[written] = 0
	}
	return nil
}

// unescape removes the apostrophe that keeps a spreadsheet from running text as a formula.
func unescape(cell string) string {
	if len(cell) > 1 && cell[0] == '\'' && strings.ContainsRune(formulaStarts, rune(cell[1])) {
		return cell[1:]
	}
	return cell
}

// Key returns the form in which names are compared.
func Key(name string) string { return strings.ToLower(strings.Join(strings.Fields(clean(name)), " ")) }

// Find returns the column with the first of the names that the table has, or -1. Letter
// case counts only between columns that differ in nothing else, such as T and t.
func (r *Reader) Find(names ...string) int {
	for _, name := range names {
		if at, found := r.exact[name]; found {
			return at
		} else if at, found := r.keyed[Key(name)]; found && at >= 0 {
			return at
		}
	}
	return -1
}

// Fail places an error at the current line.
func (r *Reader) Fail(column string, err error) error { return &Error{r.path, r.row.line, column, err} }

// Next moves to the next row, and reports whether there is one.
func (r *Reader) Next() (bool, error) {
	if err := r.advance(); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, r.Fail("", err)
	}
	if width := r.columns[len(r.columns)-1] + 1; len(r.row.fields) < width || filled(r.row.fields) > width {
		return false, r.Fail("", fmt.Errorf("it has %d fields, but the header has %d", len(r.row.fields), width))
	}
	err := r.checkLabels()
	return err == nil, err
}

// advance moves to the next line of data, and counts what it passes over.
func (r *Reader) advance() error {
	for l := &r.layout; ; {
		row, err := r.next()
		if errors.Is(err, io.EOF) {
			return err
		} else if r.row = row; err != nil {
			return err
		}
		switch {
		case void(row.fields), row.line == l.line && l.names != nil, row.line < l.line && namesSeparator(row):
		case row.line > l.end && slices.ContainsFunc(l.repeats, func(heading []string) bool { return slices.Equal(row.fields, heading) }):
			r.omitted.repeats++
		case l.isComment(row) && row.line > l.end && l.mayBeRow(row):
			return fmt.Errorf("this could be a comment or a row; start a comment with \"# \", or put quotation marks round the cell %s", shorten(clean(row.fields[0])))
		case l.isComment(row):
			r.omitted.comments++
		case row.line < l.line:
			r.omitted.titles++
		case row.line <= l.end:
			r.omitted.units++
		default:
			r.omitted.joined += row.continued
			return nil
		}
	}
}

// Use says which columns will be read as numbers; at first all are. Only those, and only if they hold
// nothing else, decide the decimal mark of a column that does not show its own.
func (r *Reader) Use(asNumbers func(column int) bool) {
	var shared numberStyle
	decides := make([]bool, len(r.columns))
	for column, field := range r.columns {
		if decides[column] = asNumbers(column) && field < len(r.layout.styles) && !r.layout.styles[field].text; decides[column] {
			own := r.layout.marks(field)
			shared.point, shared.comma = shared.point || own.point, shared.comma || own.comma
		}
	}
	r.styles, r.undecided = nil, nil
	for column, field := range r.columns {
		style := r.layout.marks(field)
		if !style.point && !style.comma {
			// A spreadsheet leaves cells of text as they were typed, so a point there may be a decimal point.
			style.point, style.comma = shared.point || shared.comma && field < len(r.layout.styles) && r.layout.styles[field].text, shared.comma
		}
		r.styles, r.undecided = append(r.styles, style), append(r.undecided, decides[column] && !style.point && !style.comma)
	}
}

// Text returns a cell of the current row, trimmed.
func (r *Reader) Text(column int) string { return unescape(clean(r.row.fields[r.columns[column]])) }

// Missing reports whether a cell of the current row is empty or marked as missing.
func (r *Reader) Missing(column int) bool { return isMissing(r.Text(column)) }

// Number returns a cell of the current row, or NaN if it is missing. True is 1 and false is 0.
func (r *Reader) Number(column int) (float64, error) {
	cell := r.Text(column)
	if field := r.columns[column]; (cell == "T" || cell == "F") && field < len(r.layout.logical) && r.layout.logical[field] {
		cell = strconv.FormatBool(cell == "T")
	}
	x, err := r.styles[column].parse(cell)
	if err == nil && r.undecided[column] && strings.ContainsAny(cell, ".,") {
		err = r.watch(cell)
	}
	if err != nil {
		return 0, r.Fail(r.Names[column], err)
	}
	return x, nil
}

// watch refuses a file whose later rows show that 1.234 may not have had decimals after all.
func (r *Reader) watch(cell string) error {
	var style numberStyle
	if style.learn(cell); style.comma {
		r.contrary = cell
	} else if !style.point && ambiguous.MatchString(respell(cell)) {
		r.assumed = cell
	}
	if r.assumed != "" && r.contrary != "" {
		return fmt.Errorf("beside %q, %w", r.contrary, ambiguity(r.assumed))
	}
	return nil
}
