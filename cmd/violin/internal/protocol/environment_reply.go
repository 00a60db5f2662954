package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// reply holds the fields of every kind of reply. Any others are ignored.
type reply struct {
	ObservationDim float64   `json:"observation_dim"`
	ActionLow      []*number `json:"action_low"`
	ActionHigh     []*number `json:"action_high"`
	Horizon        float64   `json:"horizon"`
	Discrete       []flag    `json:"discrete"`
	Observation    []*number `json:"observation"`
	Reward         *number   `json:"reward"`
	Terminated     flag      `json:"terminated"`
	Truncated      flag      `json:"truncated"`
	Error          string    `json:"error"`
}

// number may also be a string, since JSON has no other way to write an infinity.
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	x, err := strconv.ParseFloat(strings.Trim(string(unwrap(data)), `"`), 64)
	if *n = number(x); err != nil && !errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("%.30s is not a number", data)
	}
	return nil
}

// unwrap returns the element of an array of one, as NumPy's tolist leaves a scalar, or else data.
func unwrap(data []byte) []byte {
	var array []json.RawMessage
	for data[0] == '[' && json.Unmarshal(data, &array) == nil && len(array) == 1 {
		data, array = array[0], nil
	}
	return data
}

// flag may also be 0 or 1, as a program in C would print it.
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	switch string(unwrap(data)) {
	case "true", "1", "1.0":
		*f = true
	case "false", "0", "0.0", "null":
	default:
		return fmt.Errorf("%.30s is neither true nor false", data)
	}
	return nil
}

func floatsOf(numbers []*number, null float64) []float64 {
	values := make([]float64, len(numbers))
	for i, n := range numbers {
		if values[i] = null; n != nil {
			values[i] = float64(*n)
		}
	}
	return values
}

// bareWord finds a whole string, or else one of the words that Python and C print
// for a number that is not finite.
var bareWord = regexp.MustCompile(`(?i)"(?:[^"\\]|\\.)*"|-?(?:infinity|inf|nan)`)

func parse(line string) (r reply, err error) {
	quoted := line
	if !json.Valid([]byte(line)) {
		quoted = bareWord.ReplaceAllStringFunc(line, func(word string) string {
			if word[0] == '"' {
				return word
			}
			return strconv.Quote(strings.Replace(strings.ToLower(word), "-nan", "nan", 1))
		})
	}
	err = json.Unmarshal([]byte(quoted), &r)
	mistyped := new(json.UnmarshalTypeError)
	switch {
	case errors.As(err, new(*json.SyntaxError)) || !strings.HasPrefix(line, "{"):
		return reply{}, fmt.Errorf("printed %.60q, which is not a JSON object; it must print anything but its replies on standard error", line)
	case errors.As(err, &mistyped):
		return reply{}, fmt.Errorf("replied with %s of the wrong type (%s)", mistyped.Field, mistyped.Value)
	case err != nil:
		return reply{}, fmt.Errorf("replied %.60q, in which %w", line, err)
	case r.Error != "":
		return r, fmt.Errorf("reports: %.300s", r.Error)
	}
	return r, nil
}
