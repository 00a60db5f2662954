package table

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
)

// sniffBytes is the start of a file that decides its layout. It must hold the
// header and a row.
const sniffBytes = 8 << 20

const sampleRows = 200

// sampled reports whether so many rows, with so many cells in all, are enough to judge by.
func sampled(rows, cells int) bool { return rows >= sampleRows || rows >= 10 && cells >= 10000 }

// layout is how a file is to be read.
type layout struct {
	split func(io.Reader) records
	heading
	commenting
	width   int // the most fields that a row fills
	styles  []columnStyle
	numeric []bool // the fields that hold numbers
	logical []bool // those that hold only Fortran's T and F
	score   int
	ragged  bool // this is one column, or most rows do not fit the header
}

func (l *layout) isNumeric(field int) bool { return field < len(l.numeric) && l.numeric[field] }

// sniff tries each separator, and keeps the one that makes the best table.
func sniff(text string, cut bool, expected []string) (layout, error) {
	if cut {
		if text = text[:strings.LastIndexByte(text, '\n')+1]; text == "" {
			return layout{}, errors.New("its first line is longer than 8 MB, which is the limit")
		}
	}
	text = strings.TrimPrefix(text, "\ufeff")
	keys := map[string]bool{}
	for _, name := range expected {
		keys[Key(name)] = true
	}
	var best layout
	for _, separator := range "\t;|," {
		l := tryLayout(text, separator, keys, func(text io.Reader) records { return delimited(text, separator) })
		if cmp.Or(l.matches-best.matches, l.score-best.score) > 0 {
			best = l
		}
	}
	if best.score == 0 {
		return best, errors.New("it holds no table")
	}
	// Spaces also pad the cells of a delimited table, so they count only where that is none.
	if best.ragged || len(keys) > 0 && best.matches == 0 {
		l := tryLayout(text, ' ', keys, findAlignment(text).records)
		better := best.ragged && slices.Contains(l.numeric, true) && (!l.ragged || l.score > best.score)
		if l.matches > best.matches || l.matches == best.matches && better {
			best = l
		}
	}
	return best, nil
}

// sample is the start of a file, split in one way.
type sample struct {
	text      string
	separator rune
	rows      []record
	comments  []record // those above the first row
	commenting
	usual   int    // the number of fields that the rows of data fill
	numeric []bool // for each field, whether those rows hold numbers there
}

func newSample(text string, separator rune, next records) *sample {
	s := &sample{text: text, separator: separator}
	var lines []record
	for rows, cells := 0, 0; !sampled(rows, cells); {
		r, err := next()
		if err != nil && !errors.Is(err, errOpenQuote) {
			break
		}
		if void(r.fields) || rows == 0 && namesSeparator(r) {
			continue
		}
		if r.fields = slices.Clone(r.fields); r.mark == "" {
			rows, cells = rows+1, cells+len(r.fields)
		} else if rows == 0 && !r.doubtful(r.mark) {
			s.mark = r.mark
		}
		lines = append(lines, r)
	}
	s.marksAreData = marksAreData(lines)
	if s.marksAreData {
		lines = lines[:min(len(lines), sampleRows)]
	}
	for _, r := range lines {
		if !s.isComment(r) {
			s.rows = append(s.rows, r)
		} else if len(s.rows) == 0 {
			s.comments = append(s.comments, r)
		}
	}
	s.classifyFields()
	return s
}

// namesSeparator reports whether a line is Excel's sep=;.
func namesSeparator(r record) bool { return strings.HasPrefix(strings.ToLower(r.fields[0]), "sep=") }

// classifyFields judges by the later rows, which are clear of any titles.
func (s *sample) classifyFields() {
	later := s.rows[len(s.rows)/2:]
	if counted := slices.DeleteFunc(slices.Clone(later), func(r record) bool { numbers, _ := census(r.fields); return numbers == 0 }); len(counted) > 0 {
		later = counted
	}
	var widths []int
	for _, r := range later {
		widths = append(widths, filled(r.fields))
	}
	s.usual = lowerMedian(widths)
	s.numeric = make([]bool, slices.Max(append(widths, 0)))
	for i := range s.numeric {
		numbers, texts := census(column(later, i))
		s.numeric[i] = numbers > 0 && numbers >= texts
	}
}

func tryLayout(text string, separator rune, expected map[string]bool, split func(io.Reader) records) layout {
	s := newSample(text, separator, split(strings.NewReader(text)))
	if len(s.rows) == 0 {
		return layout{}
	}
	l := layout{split: split, heading: s.findHeading(expected), commenting: s.commenting, numeric: s.numeric, score: 1}
	body := s.rows[l.rows:]
	for _, r := range body {
		l.width = max(l.width, filled(r.fields))
	}
	columns, fitting := cmp.Or(filled(l.names), s.usual), 0
	for _, r := range body {
		if len(r.fields) >= columns && filled(r.fields) <= columns {
			numbers, _ := census(r.fields)
			l.score, fitting = l.score+2*numbers+filled(r.fields)-1, fitting+1
		}
	}
	l.score += max(filled(l.names)-1, 0)
	// With no header to count, "1,5;2,5" could split at either mark. Commas then lose.
	if separator != ',' && separator != ' ' && columns > 1 {
		l.score *= 3
	}
	l.ragged = columns < 2 || 2*fitting <= len(body)
	for i := range l.width {
		l.styles = append(l.styles, styleOf(column(body, i), separator, l.width))
		l.logical = append(l.logical, !slices.ContainsFunc(column(body, i), func(cell string) bool { return cell != "T" && cell != "F" && !isMissing(cell) }))
	}
	return l
}

// column returns a field of each row that has it, trimmed.
func column(rows []record, field int) (cells []string) {
	for _, r := range rows {
		if field < len(r.fields) {
			cells = append(cells, clean(r.fields[field]))
		}
	}
	return cells
}

func lowerMedian(counts []int) int {
	if len(counts) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(counts))[(len(counts)-1)/2]
}

func census(fields []string) (numbers, texts int) {
	for _, field := range fields {
		switch cell := clean(field); {
		case isMissing(cell):
		case looksNumeric(cell):
			numbers++
		default:
			texts++
		}
	}
	return numbers, texts
}

func isText(field string) bool {
	_, texts := census([]string{field})
	return texts > 0
}
