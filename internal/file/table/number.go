package table

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/numeral"
)

// numberStyle records which decimal marks a file has been seen to use.
type numberStyle struct {
	point, comma bool
	// mayGroup is set where 1.234 is as likely to have thousands, unless a mark has been seen.
	mayGroup bool
}

// columnStyle is what the sampled cells of a column show.
type columnStyle struct {
	numberStyle
	text bool // so it has no say in how other columns are read
}

func styleOf(cells []string, separator rune, width int) columnStyle {
	_, texts := census(cells)
	s := columnStyle{text: texts > 0}
	// Semicolons go with decimal commas. Between tabs or spaces, it takes a 987 among the 1.234s to raise the doubt.
	s.mayGroup = width > 1 && (separator == ';' || separator != ',' && slices.ContainsFunc(cells, hundreds.MatchString))
	s.learn(cells...)
	return s
}

// marks returns the style that a field shows by itself.
func (l *layout) marks(field int) numberStyle {
	if field < len(l.styles) {
		return l.styles[field].numberStyle
	}
	return numberStyle{}
}

var (
	// A group of three digits after one mark could be thousands or decimals.
	ambiguous    = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	hundreds     = regexp.MustCompile(`^[+-]?[1-9]\d\d$`)
	groupedPoint = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)
	groupedComma = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$`)
	groupedSpace = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d*)?$`)
	plain        = regexp.MustCompile(`^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$`)
	// accounting is a negative number as ledgers show it: (1.5) or 1.5-.
	accounting = regexp.MustCompile(`^\(([\d.,]*\d)\)$|^([\d.,]*\d)-$`)
	typography = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2019", "'")
)

var missingMarks = []string{"nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "-", "--", "\u2013", "\u2014", "?", "."}

// truths holds the words of Python, R, Fortran and spreadsheets, in lower case.
var truths = map[string]float64{"true": 1, "false": 0, ".true.": 1, ".false.": 0}

func isMissing(cell string) bool {
	const longest = len("missing")
	return cell == "" || len(cell) <= longest && (cell[len(cell)-1] < '0' || cell[len(cell)-1] > '9') && slices.Contains(missingMarks, strings.ToLower(cell))
}

// ErrNotNumber is the cause of an error about a cell of text.
var ErrNotNumber = errors.New("not a number")

var errTooLarge = errors.New("too large")

func looksNumeric(cell string) bool {
	_, err := numberStyle{point: true}.parse(cell)
	return err == nil || errors.Is(err, errTooLarge)
}

func respell(cell string) string {
	return accounting.ReplaceAllString(typography.Replace(cell), "-$1$2")
}

// learn notes the marks of the cells that can be read in only one way.
func (s *numberStyle) learn(fields ...string) {
	for _, field := range fields {
		if cell := respell(clean(field)); !ambiguous.MatchString(cell) {
			simple := plain.MatchString(cell) || groupedSpace.MatchString(cell)
			s.point = s.point || simple && strings.Contains(cell, ".") || groupedPoint.MatchString(cell)
			s.comma = s.comma || simple && strings.Contains(cell, ",") || groupedComma.MatchString(cell)
		}
	}
}

func (s numberStyle) parse(cell string) (float64, error) {
	if isMissing(cell) {
		return math.NaN(), nil
	}
	usual := cell
	if s.comma && !s.point {
		usual = strings.Replace(cell, ",", ".", 1)
	}
	x, err := numeral.Parse(usual)
	doubt := s.comma || s.mayGroup && !s.point // that a point is a decimal point
	if unclear := doubt && usual == cell && ambiguous.MatchString(cell); err == nil && !unclear {
		return x, nil
	} else if truth, found := truths[strings.ToLower(cell)]; found {
		return truth, nil
	}
	text := respell(cell)
	switch comma := strings.Contains(text, ","); {
	case ambiguous.MatchString(text) && s.point == s.comma && (comma || doubt):
		return 0, ambiguity(cell)
	case ambiguous.MatchString(text) && (comma && s.point || !comma && s.comma):
		text = strings.NewReplacer(",", "", ".", "").Replace(text)
	case plain.MatchString(text), groupedSpace.MatchString(text):
		text = strings.NewReplacer(",", ".", " ", "", "'", "").Replace(text)
	case groupedPoint.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case groupedComma.MatchString(text):
		text = strings.NewReplacer(".", "", ",", ".").Replace(text)
	default:
		return 0, fmt.Errorf("%q is %w", shorten(cell), ErrNotNumber)
	}
	if x, err = strconv.ParseFloat(text, 64); errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is %w", shorten(cell), errTooLarge)
	}
	return x, err
}

func ambiguity(cell string) error {
	return fmt.Errorf("%q could have decimals or thousands; write the numbers without thousands separators, with a decimal point, and between commas", cell)
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > 40 {
		return string(runes[:40]) + "..."
	}
	return text
}
