package table

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// heading is what stands above a table's data.
type heading struct {
	names   []string   // one for each field, or nil if there is no header
	written string     // the first of them with any comment mark
	line    int        // that of the header, or else of the first row
	rows    int        // the number of sampled rows above the data
	end     int        // the last line above the data
	repeats [][]string // the header and its units, which recur where files were joined
	matches int        // the number of names that the caller expects, if that is two or more
}

// findHeading prefers a row with the expected names. Failing that, it tells a header
// from titles, units and data by the text that it has over columns of numbers.
func (s *sample) findHeading(expected map[string]bool) heading {
	data := slices.IndexFunc(s.rows, s.isData)
	if data < 0 {
		data = len(s.rows)
	}
	inComment := s.commentedHeading(expected)
	var best heading
	for i := range s.rows[:min(data+1, len(s.rows))] {
		if countMatches(s.rows[i].fields, expected) > best.matches {
			best = s.headingAt(i, expected)
		}
	}
	switch {
	case inComment.matches > best.matches:
		return inComment
	case best.matches > 0:
		return best
	case inComment.names != nil && inComment.rows == data && !numbered(s.rows):
		return inComment
	case data == 0 && !s.namesAreNumbers():
		return heading{line: s.rows[0].line, end: s.rows[0].line - 1}
	}
	return s.headingAt(s.headerAbove(data), expected)
}

func countMatches(names []string, expected map[string]bool) (count int) {
	for _, name := range names {
		if _, text := unmark(name); len(expected) > 0 && expected[Key(text)] {
			count++
		}
	}
	if count < 2 { // one could be a word of a title
		return 0
	}
	return count
}

// overNumbers returns a row's cells in the columns that hold numbers.
func (s *sample) overNumbers(r record) (cells []string) {
	for i, field := range r.fields[:min(len(r.fields), len(s.numeric))] {
		if s.numeric[i] {
			cells = append(cells, clean(field))
		}
	}
	return cells
}

func (s *sample) isData(r record) bool {
	numbers, misplaced := census(s.overNumbers(r))
	_, texts := census(r.fields)
	return misplaced == 0 && (numbers > 0 || texts == 0) && 2*filled(r.fields) > s.usual
}

// isRow reports whether a comment's cells are a row that was commented out.
func (s *sample) isRow(cells []string) bool {
	numbers, misplaced := census(s.overNumbers(record{fields: cells}))
	return numbers > 0 && misplaced == 0
}

// isNames reports whether a row is about as wide as the data, and has text for its numbers.
func (s *sample) isNames(r record) bool {
	numbers, texts := census(s.overNumbers(r))
	return numbers == 0 && texts > 0 && filled(r.fields) >= max(s.usual-1, min(s.usual, 2))
}

// amount is text that starts like a number, such as $5, <0.1 or 3 kg.
var amount = regexp.MustCompile(`^\PL*\d`)

// isFaultyData reports whether most of a row's cells in the columns of numbers are amounts.
func (s *sample) isFaultyData(r record) bool {
	cells := s.overNumbers(r)
	amounts := slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return !amount.MatchString(cell) })
	return filled(r.fields) == s.usual && len(amounts) > 0 && 2*len(amounts) >= len(cells) && !s.isUnits(r)
}

// headerAbove returns the last row of names above the data, or the first of several in a block.
func (s *sample) headerAbove(data int) int {
	// A faulty row of data may be all text too, so the search stays above the first that shows itself.
	if names := slices.IndexFunc(s.rows[:data], s.isNames); names >= 0 {
		if faulty := slices.IndexFunc(s.rows[names+1:data], s.isFaultyData); faulty >= 0 {
			data = names + 1 + faulty
		}
	}
	at := data - 1
	for at >= 0 && !s.isNames(s.rows[at]) {
		at--
	}
	if at < 0 {
		if at = slices.IndexFunc(s.rows[:data], func(r record) bool { return filled(r.fields) >= s.usual }); at < 0 {
			return max(data-1, 0)
		}
		return at
	}
	for ; at > 0; at-- {
		above, row := s.rows[at-1], s.rows[at]
		// Between spaces, any title of so many words is as wide as the header.
		stacked := s.separator != ' ' && above.line == row.line-1 && filled(above.fields) == filled(row.fields) && !slices.Contains(above.fields[1:filled(above.fields)], "")
		if !s.isNames(above) || filled(above.fields) < filled(row.fields) || !s.isUnits(row) && !stacked {
			break
		}
	}
	return at
}

func (s *sample) headingAt(at int, expected map[string]bool) heading {
	row := s.rows[at]
	h := heading{names: slices.Clone(row.fields), written: clean(row.fields[0]), line: row.line, repeats: [][]string{row.fields}, matches: countMatches(row.fields, expected)}
	if _, text := unmark(h.written); text != "" && row.mark != "" {
		h.names[0] = text
	}
	if s.skipUnits(&h, at+1); s.hasRowLabels(h) {
		h.names, h.written = slices.Insert(h.names, 0, ""), ""
	}
	return h
}

// skipUnits ends a heading after any rows of units that start at from.
func (s *sample) skipUnits(h *heading, from int) {
	// pandas gives the name of its index a row of its own.
	indexName := func(r record) bool { return clean(h.names[0]) == "" && filled(r.fields) == 1 && isText(r.fields[0]) }
	for h.rows, h.end = from, h.line; h.rows < len(s.rows) && (s.isUnits(s.rows[h.rows]) || indexName(s.rows[h.rows])); h.rows++ {
		h.end, h.repeats = s.rows[h.rows].line, append(h.repeats, s.rows[h.rows].fields)
	}
}

// commentedHeading takes for the header the last comment with a name for each column.
func (s *sample) commentedHeading(expected map[string]bool) (h heading) {
	const nearest = 4 // the comments that can be the header
	for _, c := range s.comments[max(len(s.comments)-nearest, 0):] {
		names := namesInComment(c.fields, max(filled(s.rows[0].fields), s.usual), len(s.rows[0].fields))
		if _, texts := census(names); texts == 0 || s.isRow(names) || h.names != nil && s.isUnits(record{fields: names}) || countMatches(names, expected) < h.matches {
			continue
		}
		h = heading{names: names, line: c.line, matches: countMatches(names, expected)}
		if h.written, h.repeats = c.mark+" "+clean(names[0]), [][]string{c.fields}; c.doubtful(c.mark) {
			h.written = clean(c.fields[0])
		}
		s.skipUnits(&h, 0)
	}
	return h
}

// namesInComment splits a comment into least to most names, or returns nil. numpy.savetxt
// takes its header as one string, whose separator need not be that of the rows.
func namesInComment(fields []string, least, most int) []string {
	_, text := unmark(clean(fields[0]))
	ways := [][]string{append([]string{text}, fields[1:]...)}
	if all := words(text); filled(fields) == 1 {
		ways = [][]string{texts(phrases(all)), strings.Split(text, ","), texts(withUnits(all)), texts(all)}
	}
	for _, names := range ways {
		if count := filled(names); count > 1 && least <= count && count <= most {
			return names
		}
	}
	return nil
}

// unit matches the units that names are seldom mistaken for, and anything compounded like one.
var unit = regexp.MustCompile(`^(?:[msKWJNVAgh1]|[GMkhdcmµμunp]?(?:m|s|g|l|L|Pa|Hz|W|Wh|J|N|V|A|eV|mol|bar|Nm)\d?|[^ ]*[/^°%‰²³·$€£Ω][^ ]*|` +
	`(?i:deg ?[cfk]?|(?:degree|radian|rad|second|sec|minute|min|hour|hr|day|week|month|year|yr|meter|metre|gram|volt|unit|count|point|lb)s?|` +
	`kelvin|celsius|percent|pct|ppm|ppb|rpm|psi|atm|mmhg|db|ft|in|mph|kph|ohm|usd|eur|gbp|a\.?u\.?|unitless|dimensionless|text|string|number))$`)

// faulty matches what stands for a number although it has a stroke as units do: a spreadsheet's error, or a fraction.
var faulty = regexp.MustCompile(`^(?:#[A-Z]+/.*|[-+]?[0-9.]+/[0-9.]+)$`)

func bracketed(cell string) bool {
	return strings.HasPrefix(cell, "(") && strings.HasSuffix(cell, ")") || strings.HasPrefix(cell, "[") && strings.HasSuffix(cell, "]")
}

// isUnits reports whether a row has no number but 1, and enough known units to be no faulty row of data.
func (s *sample) isUnits(r record) bool {
	var known, unknown int
	for i, field := range r.fields {
		cell := clean(field)
		switch isUnit, numeric := bracketed(cell) && isText(cell) || unit.MatchString(cell), i < len(s.numeric) && s.numeric[i]; {
		case isMissing(cell), cell == "1", cell == "[1]", cell == "(1)", isUnit && !numeric && isText(cell):
		case faulty.MatchString(cell), !isText(cell) || !numeric || amount.MatchString(cell) && !strings.Contains(cell, "1/") && !bracketed(cell):
			return false
		case isUnit:
			known++
		default:
			unknown++
		}
	}
	dashes := !slices.ContainsFunc(r.fields, func(cell string) bool { return strings.Trim(cell, "- ") != "" }) // every column is a pure number
	return dashes || known > 0 && 2*known >= unknown
}

// hasRowLabels reports whether the header is one name short because each row starts with
// a label, as R writes it and pandas prints it.
func (s *sample) hasRowLabels(h heading) bool {
	body := s.rows[h.rows:]
	if len(body) == 0 || filled(h.names) != s.usual-1 {
		return false
	}
	labels := column(body, 0)
	if len(slices.Compact(slices.Sorted(slices.Values(labels)))) < len(labels) {
		return false
	}
	header, row := s.lineAt(h.line), s.lineAt(body[0].line)
	numbers, _ := census(labels)
	switch {
	case strings.HasPrefix(row, `"`):
		return true
	case s.separator == ',' || s.usual < 3: // the extra field may be half of a number
		return false
	}
	indented := s.separator == ' ' && strings.HasPrefix(header, " ") && !strings.HasPrefix(row, " ") && !strings.ContainsAny(strings.Join(labels, ""), ".")
	return indented || len(labels) > 1 && (counts(labels, 0) || counts(labels, 1)) || numbers == 0 && h.matches == 0
}

func (s *sample) lineAt(number int) string {
	for line := range strings.Lines(s.text) {
		if number--; number == 0 {
			return line
		}
	}
	return ""
}

func counts(cells []string, from int) bool {
	for i, cell := range cells {
		if clean(cell) != strconv.Itoa(from+i) {
			return false
		}
	}
	return true
}

// numbered reports whether the first row is 0, 1, 2, ..., as pandas names the columns of
// an array, and is set apart by an index column or by fractions in the row below.
func numbered(rows []record) bool {
	if len(rows) < 2 {
		return false
	}
	names, below := rows[0].fields, rows[1].fields
	if clean(names[0]) == "" {
		return counts(names[1:], 0) && clean(below[0]) != ""
	}
	return len(names) > 1 && counts(names, 0) && (len(below) == len(names)+1 || !slices.ContainsFunc(below, func(cell string) bool { return !strings.ContainsAny(cell, ".,") }))
}

// namesAreNumbers reports whether a first row that could be data is a header such as
// sample,400,410: its numbers are in order, and its text is not that of a class.
func (s *sample) namesAreNumbers() bool {
	var numbers []float64
	hasText := false
	for i, field := range s.rows[0].fields {
		if isText(field) {
			if hasText = true; slices.Contains(column(s.rows[1:], i), clean(field)) {
				return false
			}
		} else if x, _ := (numberStyle{point: true}).parse(clean(field)); !math.IsNaN(x) {
			numbers = append(numbers, x)
		}
	}
	if len(numbers) > 0 && numbers[0] > numbers[len(numbers)-1] {
		slices.Reverse(numbers)
	}
	whole := !slices.ContainsFunc(numbers, func(x float64) bool { return x != math.Trunc(x) })
	return numbered(s.rows) || hasText && slices.IsSorted(numbers) && (whole || len(numbers) > 2)
}
