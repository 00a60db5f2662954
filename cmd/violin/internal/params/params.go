// Package params reads what a user says about a search's coordinates: bounds,
// starting values, a file of named parameters, and earlier results. It also writes
// actions in the parameters' own types.
package params

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/table"
)

// Set holds named parameters. A start that is NaN was not given. The zero value
// stands for any number of real coordinates.
type Set struct {
	Names               []string
	Lower, Upper, Start []float64
	Log, Integer        []bool
	// Choices holds the alternatives of each parameter that is a choice. An action holds an index into them.
	Choices [][]string
}

// Columns returns the parameters' names, or a1, a2 and so on if they have none.
func (s *Set) Columns(dim int) []string {
	if s.Names != nil {
		return s.Names
	}
	names := make([]string, dim)
	for i := range names {
		names[i] = "a" + strconv.Itoa(i+1)
	}
	return names
}

// Counts returns the number of alternatives of each parameter, which is 0 for a number.
func (s *Set) Counts() (counts []int) {
	for _, choices := range s.Choices {
		counts = append(counts, len(choices))
	}
	return counts
}

func (s *Set) isChoice(i int) bool  { return i < len(s.Choices) && s.Choices[i] != nil }
func (s *Set) isInteger(i int) bool { return i < len(s.Integer) && s.Integer[i] }

func (s *Set) hasChoices() bool {
	return slices.ContainsFunc(s.Choices, func(choices []string) bool { return choices != nil })
}

// Cells writes an action as text: integers with no exponent, and choices by name.
func (s *Set) Cells(action []float64) []string {
	cells := table.Cells(action...)
	for i, x := range action {
		if s.isChoice(i) && 0 <= x && x < float64(len(s.Choices[i])) {
			cells[i] = s.Choices[i][int(x)]
		} else if s.isInteger(i) {
			cells[i] = strconv.FormatFloat(x, 'f', 0, 64)
		}
	}
	return cells
}

// JSON writes an action as an array of numbers, integers and strings. It returns nil for no action.
func (s *Set) JSON(action []float64) json.RawMessage {
	if action == nil {
		return nil
	} else if !s.hasChoices() && !slices.Contains(s.Integer, true) {
		return json.RawMessage(encode(action))
	}
	cells := s.Cells(action)
	for i, x := range action {
		if s.isChoice(i) {
			cells[i] = encode(cells[i])
		} else if !s.isInteger(i) {
			cells[i] = encode(x)
		}
	}
	return json.RawMessage("[" + strings.Join(cells, ",") + "]")
}

// encode is for values that always encode: a search makes only finite actions.
func encode[T float64 | string | []float64 | []bool | []string | [][]string](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// The labels under which a journal keeps what its actions mean.
const (
	namesLabel    = "parameters"
	integersLabel = "integer parameters"
	choicesLabel  = "choice names"
)

// Label adds the names and types to the labels of a journal.
func (s *Set) Label(labels map[string]string) {
	if s.Names != nil {
		labels[namesLabel] = encode(s.Names)
	}
	if slices.Contains(s.Integer, true) {
		labels[integersLabel] = encode(s.Integer)
	}
	if s.hasChoices() {
		labels[choicesLabel] = encode(s.Choices)
	}
}

// FromLabels returns the names and types that Label has stored for actions of length dim.
func FromLabels(labels map[string]string, dim int) Set {
	return Set{Names: decode[string](labels[namesLabel], dim), Integer: decode[bool](labels[integersLabel], dim), Choices: decode[[]string](labels[choicesLabel], dim)}
}

// decode returns nil for anything else than a list of dim, since a Go program may store any labels.
func decode[T bool | string | []string](label string, dim int) (list []T) {
	if json.Unmarshal([]byte(label), &list) != nil || len(list) != dim {
		return nil
	}
	return list
}
