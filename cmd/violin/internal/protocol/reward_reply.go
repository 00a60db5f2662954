package protocol

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/numeral"
	"github.com/violin/violin/internal/numeric/finite"
)

var (
	// shown is what R and Octave print before a value.
	shown = regexp.MustCompile(`^(?:\[1\] |ans =) *`)
	// numbering is how logs and shells count their lines. An array of one float has a point.
	numbering = regexp.MustCompile(`^\[\d+\]$`)
	// decimalComma could also be two numbers.
	decimalComma = regexp.MustCompile(`^[+-]?\d+,\d+(?:[eE][+-]?\d+)?$`)
	// noValue holds the words of Python, JSON, R, pandas, Go and Julia, in lower case.
	noValue = []string{"none", "null", "na", "<na>", "nil", "<nil>", "missing"}
)

// ParseReply reads a reward. No value, and anything that is not finite, marks a failure, as NaN.
func ParseReply(line string) (float64, error) {
	text := shown.ReplaceAllString(line, "")
	x, err := numeral.Parse(strings.Replace(text, "\u2212", "-", 1))
	switch {
	case errors.Is(err, strconv.ErrRange), err == nil && !finite.All(x), slices.Contains(noValue, strings.ToLower(text)):
		return math.NaN(), nil
	case decimalComma.MatchString(text):
		return 0, fmt.Errorf("printed %.60q, which is not a number; it must write a decimal point, as it may do under LC_ALL=C", line)
	case err != nil || numbering.MatchString(text):
		return 0, fmt.Errorf("printed %.60q, which is not a number; it must reply with one number or nan, and print anything else on standard error", line)
	}
	return x, nil
}
