package table

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

var errOpenQuote = errors.New("a quotation mark is never closed")

// splitter splits CSV. encoding/csv cannot: it does not tell a quoted cell from a comment, and it
// either refuses a stray quotation mark or lets that swallow the rows below.
type splitter struct {
	lines     *bufio.Reader
	separator string
	line      int
	fields    []string
}

func delimited(text io.Reader, separator rune) records {
	return (&splitter{lines: bufio.NewReader(text), separator: string(separator)}).next
}

func (s *splitter) readLine() (string, error) {
	s.line++
	return readLine(s.lines)
}

func (s *splitter) next() (record, error) {
	line, err := s.readLine()
	if err != nil {
		return record{}, err
	}
	r := record{line: s.line}
	first, _, _ := strings.Cut(line, s.separator)
	r.mark, _ = unmark(clean(first))
	s.fields = s.fields[:0]
	for more := true; more && err == nil; {
		var field string
		if line = strings.TrimLeft(line, " "); strings.HasPrefix(line, `"`) {
			field, line, more, err = s.quoted(line, r.mark == "")
		} else {
			field, line, more = strings.Cut(line, s.separator)
		}
		s.fields = append(s.fields, field)
	}
	r.fields, r.continued = s.fields, s.line-r.line
	return r, err
}

// quoted is strings.Cut for a field that starts with a quotation mark. If text follows the closing
// one, as in "Deluxe" model, both are part of the field.
func (s *splitter) quoted(line string, mayContinue bool) (field, rest string, more bool, err error) {
	var text strings.Builder
	for rest, continued := line[1:], false; ; {
		inside, after, closed := strings.Cut(rest, `"`)
		text.WriteString(inside)
		switch {
		case closed && strings.HasPrefix(after, `"`):
			text.WriteByte('"')
			rest = after[1:]
		case closed:
			tail, rest, more := strings.Cut(after, s.separator)
			if clean(tail) == "" {
				return text.String(), rest, more, nil
			} else if continued {
				return line, "", false, errOpenQuote
			}
			return line[:len(line)-len(after)] + tail, rest, more, nil
		case !mayContinue:
			return line, "", false, nil
		default:
			if rest, err = s.readLine(); errors.Is(err, io.EOF) {
				return line, "", false, errOpenQuote
			} else if err != nil {
				return line, "", false, err
			}
			text.WriteByte('\n')
			continued = true
		}
	}
}
