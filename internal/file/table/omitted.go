package table

import (
	"fmt"
	"strings"
)

// omitted is what a reader has passed over, but for blank lines and rules.
type omitted struct {
	columns, unused                          []string
	titles, units, repeats, comments, joined int
}

// PassOver notes a column that the caller has no use for, and was not asked to leave out.
func (r *Reader) PassOver(column int) { r.omitted.unused = append(r.omitted.unused, r.Names[column]) }

// Tell gives notice, unless it is nil, of what has been left out so far.
func (r *Reader) Tell(notice func(string)) {
	o := r.omitted
	parts := append([]string{}, o.columns...)
	const mostNames = 10
	if count := len(o.unused); count > mostNames {
		parts = append(parts, fmt.Sprintf("the columns %q and %d more", o.unused[:mostNames], count-mostNames))
	} else if count > 0 {
		parts = append(parts, fmt.Sprintf("the columns %q", o.unused))
	}
	for _, kind := range []struct {
		count      int
		noun, rest string
	}{
		{o.titles, "line", " above the header"}, {o.units, "row", " of units"}, {o.repeats, "repeated header", ""},
		{o.comments, "comment", ""}, {o.joined, "line", " within a quoted cell"},
	} {
		if kind.count == 1 {
			parts = append(parts, "1 "+kind.noun+kind.rest)
		} else if kind.count > 1 {
			parts = append(parts, fmt.Sprint(kind.count, " ", kind.noun, "s", kind.rest))
		}
	}
	if len(parts) > 0 && notice != nil {
		notice(r.path + ": not taken for data: " + strings.Join(parts, ", "))
	}
}
