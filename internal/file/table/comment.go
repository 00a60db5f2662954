package table

import (
	"regexp"
	"strings"
)

// commentMarks start a comment in shells and NumPy, MATLAB and COMSOL, Fortran, and C.
var commentMarks = []string{"#", "%", "!", "//"}

// spreadsheetError matches what a spreadsheet writes for a value, such as #N/A and #DIV/0!.
var spreadsheetError = regexp.MustCompile(`^#(?:N/A|[A-Z/0]+[!?])$`)

// unmark splits a leading comment mark, if there is one, from the text after it.
func unmark(cell string) (mark, text string) {
	for _, mark := range commentMarks {
		if strings.HasPrefix(cell, mark) && !spreadsheetError.MatchString(cell) {
			return mark, strings.TrimLeft(cell, mark)
		}
	}
	return "", cell
}

// doubtful reports whether a marked line could be a row whose first cell is #ff0000 or "% fat".
// It is not if a space follows its mark, and that is # or the mark of the comments above the table.
func (r record) doubtful(own string) bool {
	_, text := unmark(clean(r.fields[0]))
	return r.mark != "" && filled(r.fields) > 1 && (r.mark != "#" && r.mark != own || !strings.HasPrefix(text, " "))
}

// marksAreData reports whether every line with a number is doubtful, as in a table of runs #1, #2 and so on.
func marksAreData(lines []record) bool {
	found := false
	for _, r := range lines {
		if numbers, _ := census(r.fields); numbers > 0 && r.mark == "" {
			return false
		} else if numbers > 0 && r.doubtful(r.mark) {
			found = true
		}
	}
	return found
}

// isComment reports whether a line is passed over as a comment.
func (c commenting) isComment(r record) bool {
	return r.mark != "" && (!c.marksAreData || !r.doubtful(c.mark))
}

// commenting is what the start of a file shows of its comments.
type commenting struct {
	mark         string // that of the comments above the table
	marksAreData bool
}

// mayBeRow reports whether a comment would make a good row too, mark and all.
func (l *layout) mayBeRow(r record) bool {
	_, first := unmark(clean(r.fields[0]))
	if !r.doubtful(l.mark) || len(r.fields) < l.width || filled(r.fields) > max(l.width, filled(l.names)) || l.isNumeric(0) && looksNumeric(first) {
		return false
	}
	for i, field := range r.fields[1:] {
		if l.isNumeric(i+1) && isText(field) {
			return false
		}
	}
	return true
}
