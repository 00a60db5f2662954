package train

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/numeric/finite"
)

const (
	// mostClasses bounds the spellings that are kept of a column that may well hold numbers.
	mostClasses = 1 << 16
	// Unless classes were asked for, more than fewClasses of them need leastRowsPerClass
	// rows each on average. Text that hardly repeats is names, dates or notes.
	fewClasses, leastRowsPerClass = 10, 4
	// A spelling is a slip if another with its looseName is slipRarity times as common, unless it
	// has at most codeLength characters: letter case is all that parts A from a, or Co from CO.
	slipRarity, codeLength = 3, 2
)

// unlabelled lists what stands for no class among words. Other marks of a missing number,
// such as "none", "-" and "Na", name classes as often as not.
var unlabelled = []string{"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"}

// quantity matches a number that is written with a currency, a per cent sign, or decimals and a unit.
var quantity = regexp.MustCompile(`^[-+(]?\p{Sc}\s?[-+]?\d|\d\s?[%\p{Sc}]$|^[-+]?\d+[.,]\d+\s*\pL\D*$`)

// targetColumn follows a lone target, which only its end shows to hold numbers or classes.
type targetColumn struct {
	cells          map[string]*cell // by their text; nil once there are too many
	rows           []*cell
	words, numbers int   // count rows
	fault          error // about the first cell that is no number to train on
}

type cell struct {
	text   string
	number float64
	word   bool
	count  int
}

// add notes a row's cell, given what came of reading it as a number.
func (c *targetColumn) add(text string, x float64, fault error) {
	if c.fault == nil {
		c.fault = fault
	}
	if len(c.cells) > mostClasses {
		c.cells, c.rows = nil, nil
	}
	if c.cells == nil {
		return
	}
	seen := c.cells[text]
	if seen == nil {
		boolean := fault == nil && finite.All(x) && strings.IndexFunc(text, unicode.IsLetter) == 0
		seen = &cell{text: strings.Clone(text), number: x, word: boolean || errors.Is(fault, table.ErrNotNumber)}
		c.cells[seen.text] = seen
	}
	seen.count++
	switch c.rows = append(c.rows, seen); {
	case seen.word && !quantity.MatchString(text):
		c.words++
	case seen.word || known(x):
		c.numbers++
	}
}

// labels returns the class of each row. Numbers are named by their value, except that
// digits alone keep their leading zeros.
func (c *targetColumn) labels(settings ReadSettings) []string {
	naIsClass := c.naIsClass(settings)
	worded := slices.ContainsFunc(c.rows, func(row *cell) bool { return row.word })
	for _, seen := range c.cells {
		switch digits := strings.Trim(seen.text, "0123456789") == ""; {
		case seen.text == "NA" && naIsClass:
		case slices.Contains(unlabelled, seen.text):
			seen.text = ""
		case !worded && !digits && !math.IsInf(seen.number, 0):
			seen.text = numberName(seen.number)
		default:
			seen.text = tidy(seen.text)
		}
	}
	labels := make([]string, len(c.rows))
	for i, row := range c.rows {
		labels[i] = row.text
	}
	return labels
}

// code matches the likes of EU and AS, among which NA is North America or Namibia.
var code = regexp.MustCompile(`^[A-Z]{2}$`)

// naIsClass reports whether NA names a class: if the model has that class, or most of the others are codes like it.
func (c *targetColumn) naIsClass(settings ReadSettings) bool {
	if c.cells["NA"] == nil || settings.Model != nil {
		return settings.Model != nil && slices.Contains(settings.Model.Classes, "NA")
	}
	codes, others := 0, 0
	for text := range c.cells {
		if slices.Contains(unlabelled, text) {
			continue
		} else if code.MatchString(text) {
			codes++
		} else {
			others++
		}
	}
	if codes < max(others, 1) {
		return false
	}
	settings.notice(`taking "NA" for a class like the other codes; leave a cell empty if its class is not known`)
	return true
}

// mendSlips gives rare spellings of a class its usual one.
func (c *targetColumn) mendSlips(settings ReadSettings) {
	cells, usual := slices.Collect(maps.Values(c.cells)), map[string]*cell{}
	slices.SortFunc(cells, func(a, b *cell) int { return cmp.Or(b.count-a.count, cmp.Compare(a.text, b.text)) })
	for _, seen := range cells {
		switch first := usual[looseName(seen.text)]; {
		case first == nil:
			usual[looseName(seen.text)] = seen
		case first.word && first.count >= slipRarity*seen.count && utf8.RuneCountInString(seen.text) > codeLength:
			if tidy(seen.text) != tidy(first.text) {
				settings.notice("taking %q for %q; ask to classify if they are different classes", seen.text, first.text)
			}
			seen.text = first.text
		}
	}
}

// tidy is the same for texts that look the same.
func tidy(text string) string { return strings.Join(strings.Fields(norm.NFC.String(text)), " ") }

// settle gives the data classes if they were asked for, or if most of the column is words.
func (c *targetColumn) settle(d *Data, settings ReadSettings, place table.Error) error {
	asked := settings.classifies()
	switch {
	case asked && c.cells == nil:
		place.Err = fmt.Errorf("it has more than %d different values, which is the limit for classes", mostClasses)
		return &place
	case !asked && (c.cells == nil || c.words <= c.numbers):
		if errors.Is(c.fault, table.ErrNotNumber) { // which is not passed on, since leaving the target out is no cure
			return errors.New(c.fault.Error() + "; write the target as plain numbers, or ask to classify")
		}
		return c.fault
	case !asked:
		c.mendSlips(settings)
	}
	if d.SetClasses(c.labels(settings)); !asked && len(d.Classes) > max(fewClasses, len(c.rows)/leastRowsPerClass) {
		place.Err = fmt.Errorf("it holds %d different texts in %d rows, such as %.40q; name another target, or ask to classify if these are classes", len(d.Classes), len(c.rows), d.Classes[0])
		return &place
	}
	return nil
}
