package table

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
)

// record is a line of a file, split into fields.
type record struct {
	line      int
	fields    []string
	mark      string // a comment mark that starts the line, outside quotation marks
	continued int    // the further lines that its quoted cells take
}

// records returns the next record, whose fields last until the next call, or io.EOF.
type records func() (record, error)

// readLine returns a line without its ending or a byte-order mark, which joined files have in their midst.
func readLine(lines *bufio.Reader) (string, error) {
	line, err := lines.ReadString('\n')
	if line == "" || err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	return strings.TrimPrefix(strings.TrimRight(line, "\r\n"), "\ufeff"), nil
}

func clean(cell string) string {
	if visible := func(b byte) bool { return ' ' < b && b < 0x80 }; cell == "" || visible(cell[0]) && visible(cell[len(cell)-1]) {
		return cell
	}
	return strings.TrimFunc(cell, func(c rune) bool { return c <= ' ' || strings.ContainsRune("\u00a0\u200b\u202f\ufeff", c) })
}

// filled counts the fields up to the last that is not empty.
func filled(fields []string) int {
	count := len(fields)
	for count > 0 && clean(fields[count-1]) == "" {
		count--
	}
	return count
}

// void reports whether a line is blank, or only a rule such as ----- or a fence of Markdown.
func void(fields []string) bool {
	return !slices.ContainsFunc(fields, func(cell string) bool {
		cell = clean(cell)
		return cell != "" && !strings.HasPrefix(cell, "```") && (len(cell) < 3 || strings.Trim(cell, "-=:+ ") != "")
	})
}
