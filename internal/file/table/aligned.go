package table

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// word is a stretch of a line, with its place in characters.
type word struct {
	text     string
	from, to int
	quoted   bool
}

// tabStop is the distance between tab stops in terminals.
const tabStop = 8

// words splits a line at spaces and tabs, but not between quotation marks.
func words(line string) (all []word) {
	for at := 0; line != ""; {
		if c := line[0]; c <= ' ' {
			if at++; c == '\t' {
				at = (at/tabStop + 1) * tabStop
			}
			line = line[1:]
			continue
		}
		w, length := word{from: at}, strings.IndexFunc(line, func(c rune) bool { return c <= ' ' })
		if length < 0 {
			length = len(line)
		}
		if w.text = line[:length]; line[0] == '"' || line[0] == '\'' {
			if inside, rest, closed := strings.Cut(line[1:], line[:1]); closed && (rest == "" || rest[0] <= ' ') {
				w.text, w.quoted, length = inside, true, len(inside)+2
			}
		}
		at += utf8.RuneCountInString(line[:length])
		w.to, line = at, line[length:]
		all = append(all, w)
	}
	return all
}

// join merges each word into the one before it, where together says so.
func join(all []word, together func(a, b word) bool) (joined []word) {
	for start, end := 0, 1; start < len(all); end++ {
		if end == len(all) || !together(all[end-1], all[end]) {
			joined = append(joined, word{text: strings.Join(texts(all[start:end]), " "), from: all[start].from, to: all[end-1].to})
			start = end
		}
	}
	return joined
}

// phrases keeps together the words that are one space apart, unless both are numbers.
func phrases(all []word) []word {
	return join(all, func(a, b word) bool {
		numbers := looksNumeric(a.text) && looksNumeric(b.text)
		return b.from == a.to+1 && !a.quoted && !b.quoted && !numbers
	})
}

// withUnits keeps a bracketed unit with the name before it.
func withUnits(all []word) []word {
	return join(all, func(a, b word) bool { return bracketed(b.text) && !bracketed(a.text) })
}

func texts(all []word) []string {
	cells := make([]string, len(all))
	for i, w := range all {
		cells[i] = w.text
	}
	return cells
}

// place puts each cell in the column that it stands under, and so finds the empty ones.
// It returns nil unless each stands under exactly one, and has that to itself.
func place(cells, columns []word) []string {
	fields, next := make([]string, len(columns)), 0
	for _, cell := range cells {
		for next < len(columns) && columns[next].to <= cell.from {
			next++
		}
		if next == len(columns) || columns[next].from >= cell.to || next+1 < len(columns) && columns[next+1].from < cell.to {
			return nil
		}
		fields[next] = cell.text
		next++
	}
	return fields
}

// alignment describes a table whose columns are set apart by spaces.
type alignment struct {
	// columns holds the header's names, if every sampled cell stands under one of them.
	columns []word
	width   int
}

// findAlignment looks for a line that the rows stand under, and otherwise counts their words.
func findAlignment(sample string) alignment {
	const mostCandidates = 20 // of the lines above the first number
	var lines [][]word
	var isComment []bool
	var widths []int
	first, cells := -1, 0
	for line := range strings.Lines(sample) {
		mark, text := unmark(strings.TrimLeft(line, " "))
		all := words(strings.Repeat(" ", len(line)-len(text)) + text)
		if void(texts(all)) || mark != "" && first >= 0 {
			continue
		}
		if numbers, _ := census(texts(all)); mark == "" {
			if widths, cells = append(widths, len(all)), cells+len(all); first < 0 && 2*numbers > len(all) {
				first = len(lines)
			}
		}
		if lines, isComment = append(lines, phrases(all)), append(isComment, mark != ""); sampled(len(widths), cells) {
			break
		}
	}
	if first < 0 {
		first = min(len(lines)-1, mostCandidates)
	}
	for i := max(first-mostCandidates, 0); i < first; i++ {
		if isComment[i+1] && i+2 < first { // only a line of units may follow a header in a comment
			continue
		}
		if columns := columnsOver(lines[i], lines[i+1:]); columns != nil {
			return alignment{columns, len(columns)}
		}
	}
	return alignment{width: lowerMedian(widths[len(widths)/2:])}
}

// columnsOver returns the header's names, after a column of row labels if there is one, or nil
// if the rows do not stand under them.
func columnsOver(header []word, rows [][]word) []word {
	fit := func(columns []word) bool {
		return !slices.ContainsFunc(rows, func(row []word) bool { return place(row, columns) == nil })
	}
	spaced := join(header, func(a, b word) bool { return b.from == a.to+1 })
	if numbers, _ := census(texts(header)); len(header) < 2 || len(spaced) < len(header) || numbers > 0 {
		return nil
	} else if fit(header) {
		return header
	}
	labelled := append([]word{{to: 1}}, header...)
	if header[0].from > 1 && len(rows[len(rows)-1]) == len(labelled) && fit(labelled) {
		return labelled
	}
	return nil
}

// split splits a line in the way that gives the table's width.
func (a alignment) split(all []word) []string {
	if a.columns != nil {
		if fields := place(phrases(all), a.columns); fields != nil {
			return fields
		}
	}
	if len(all) > a.width {
		for _, joined := range [][]word{withUnits(all), phrases(all)} {
			if len(joined) == a.width {
				return texts(joined)
			}
		}
	}
	return texts(all)
}

func (a alignment) records(text io.Reader) records {
	reader, number := bufio.NewReader(text), 0
	return func() (record, error) {
		line, err := readLine(reader)
		if err != nil {
			return record{}, err
		}
		number++
		all := words(line)
		if len(all) > 0 && !all[0].quoted {
			if mark, _ := unmark(clean(all[0].text)); mark != "" {
				return record{line: number, fields: []string{clean(line)}, mark: mark}, nil
			}
		}
		return record{line: number, fields: a.split(all)}, nil
	}
}
