package table

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numberStyle records which decimal marks a file has been seen to use.
type numberStyle struct{ point, comma bool }

var (
	// A group of three digits after one mark could be thousands or decimals.
	ambiguous    = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	groupedPoint = regexp.MustCompile(`^[+-]?\d{1,3}(,\d{3})+(\.\d*)?$`)
	groupedComma = regexp.MustCompile(`^[+-]?\d{1,3}(\.\d{3})+(,\d*)?$`)
	groupedSpace = regexp.MustCompile(`^[+-]?\d{1,3}([ ']\d{3})+([.,]\d*)?$`)
	plain        = regexp.MustCompile(`^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$`)
	typography   = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2019", "'")
)

func isMissing(cell string) bool {
	return len(cell) <= 4 && slices.Contains([]string{"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}, strings.ToLower(cell))
}

func looksNumeric(cell string) bool {
	_, err := numberStyle{comma: true}.parse(cell)
	_, other := numberStyle{point: true}.parse(cell)
	return err == nil || other == nil
}

// learn notes the marks of the cells that can be read in only one way.
func (s *numberStyle) learn(fields []string) {
	for _, field := range fields {
		if cell := typography.Replace(clean(field)); !ambiguous.MatchString(cell) {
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
	x, err := strconv.ParseFloat(cell, 64)
	if err == nil && !s.comma && !strings.ContainsAny(cell, "xX_") {
		return x, nil
	}
	text := typography.Replace(cell)
	switch comma := strings.Contains(text, ","); {
	case ambiguous.MatchString(text) && s.point == s.comma:
		return 0, fmt.Errorf("%q could have decimals or thousands; write the numbers without thousands separators, and with a decimal point", cell)
	case ambiguous.MatchString(text) && comma == s.point:
		text = strings.NewReplacer(",", "", ".", "").Replace(text)
	case plain.MatchString(text), groupedSpace.MatchString(text):
		text = strings.NewReplacer(",", ".", " ", "", "'", "").Replace(text)
	case groupedPoint.MatchString(text):
		text = strings.ReplaceAll(text, ",", "")
	case groupedComma.MatchString(text):
		text = strings.NewReplacer(".", "", ",", ".").Replace(text)
	case !math.IsInf(x, 0):
		return 0, fmt.Errorf("%q is not a number", shorten(cell))
	}
	if x, err = strconv.ParseFloat(text, 64); errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is too large", shorten(cell))
	}
	return x, err
}

func shorten(text string) string {
	if runes := []rune(text); len(runes) > 40 {
		return string(runes[:40]) + "..."
	}
	return text
}
