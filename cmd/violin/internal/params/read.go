package params

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/numeric/finite"
)

// The columns of a parameter file, each with the names that it may have.
const (
	nameColumn = iota
	lowColumn
	highColumn
	startColumn
	scaleColumn
	typeColumn
	choicesColumn
	columnCount
)

var columnNames = [columnCount][]string{
	nameColumn: {"name", "parameter"}, lowColumn: {"low", "lower", "min"}, highColumn: {"high", "upper", "max"},
	startColumn: {"start", "initial"}, scaleColumn: {"scale"}, typeColumn: {"type"}, choicesColumn: {"choices"},
}

// The types of parameter.
const (
	realType    = "real"
	integerType = "integer"
	choiceType  = "choice"
)

// typeNames also has the words that other tuners use.
var typeNames = map[string]string{
	"": "", realType: realType, "float": realType, "double": realType, "continuous": realType,
	integerType: integerType, "int": integerType, choiceType: choiceType, "categorical": choiceType,
}

// mostWhole is the size up to which a float64 holds every whole number.
const mostWhole = 1 << 53

// Read reads a table with the column name, and any of type, low, high, start, scale and choices.
func Read(ctx context.Context, path string, notice func(string)) (Set, error) {
	f := parameterFile{variables: map[string]bool{}}
	err := table.Each(ctx, path, slices.Concat(columnNames[:]...), notice, func(r *table.Reader) error {
		f.Reader = r
		for i, names := range columnNames {
			f.columns[i] = r.Find(names...)
		}
		for i, name := range r.Names {
			// A misspelt bound must not pass as no bound.
			if !slices.Contains(f.columns[:], i) && !slices.Contains([]string{"note", "comment", "remark", "unit", "description"}, strings.TrimSuffix(table.Key(name), "s")) {
				return r.Fail(name, errors.New("the header needs the column name, and may have type, low, high, start, scale, choices and note, once each"))
			}
		}
		r.Use(func(column int) bool { return slices.Contains(f.columns[lowColumn:startColumn+1], column) })
		return eachRow(ctx, path, r, f.add)
	})
	return f.set, err
}

func eachRow(ctx context.Context, path string, r *table.Reader, read func() error) error {
	for rows := 0; ctx.Err() == nil; rows++ {
		more, err := r.Next()
		if more {
			err = read()
		} else if err == nil && rows == 0 {
			err = &table.Error{Path: path, Err: errors.New("it has no rows")}
		}
		if err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

type parameterFile struct {
	*table.Reader
	columns   [columnCount]int // -1 for one that the file lacks
	set       Set
	variables map[string]bool // of the names so far, in lower case
}

// parameter is a row of the file.
type parameter struct {
	name, kind       string
	low, high, start float64
	log              bool
	choices          []string
}

// text returns "" for a cell that is missing, or whose column is.
func (f *parameterFile) text(column int) string {
	if f.columns[column] < 0 || f.Missing(f.columns[column]) {
		return ""
	}
	return f.Text(f.columns[column])
}

func (f *parameterFile) number(column int, otherwise float64) (float64, error) {
	if f.text(column) == "" {
		return otherwise, nil
	}
	x, err := f.Number(f.columns[column])
	if math.IsNaN(x) {
		x = otherwise
	}
	return x, err
}

func (f *parameterFile) add() error {
	var p parameter
	for _, read := range []func(*parameter) error{f.readName, f.readType, f.readRange} {
		if err := read(&p); err != nil {
			return err
		}
	}
	if err := p.check(); err != nil {
		return f.Fail("", err)
	}
	s := &f.set
	s.Names, s.Lower, s.Upper, s.Start = append(s.Names, p.name), append(s.Lower, p.low), append(s.Upper, p.high), append(s.Start, p.start)
	s.Log, s.Integer, s.Choices = append(s.Log, p.log), append(s.Integer, p.kind == integerType), append(s.Choices, p.choices)
	return nil
}

func (f *parameterFile) readName(p *parameter) error {
	if f.columns[nameColumn] >= 0 {
		p.name = f.Text(f.columns[nameColumn])
	} else if p.name = f.Label(); !strings.ContainsFunc(p.name, unicode.IsLetter) { // R and pandas keep names as row labels
		return f.Fail("", errors.New("the header needs the column name"))
	}
	variable := strings.ToLower(literalVariable(p.name))
	switch key := table.Key(p.name); {
	case key == "":
		return f.Fail("name", errors.New("it is empty"))
	case slices.Contains(historyColumns, key) || key == "action":
		return f.Fail("name", fmt.Errorf("%q is reserved; choose another name", p.name))
	case key == "total":
		return f.Fail("name", errors.New("this looks like a row of totals; remove it, or choose another name"))
	case f.variables[variable]:
		return f.Fail("name", fmt.Errorf("%q is the same as an earlier name, but for case or punctuation", p.name))
	}
	f.variables[variable] = true
	return nil
}

func (f *parameterFile) readType(p *parameter) error {
	scale, list := table.Key(f.text(scaleColumn)), f.text(choicesColumn)
	kind, known := typeNames[table.Key(f.text(typeColumn))]
	if kind == "" && list != "" {
		kind = choiceType
	}
	switch p.kind, p.log = kind, scale == "log"; {
	case !known:
		return f.Fail("type", fmt.Errorf("it must be real, integer, choice or empty, not %q", f.text(typeColumn)))
	case scale != "" && scale != "linear" && scale != "log":
		return f.Fail("scale", fmt.Errorf("it must be linear, log or empty, not %q", scale))
	case kind != choiceType && list != "":
		return f.Fail("choices", fmt.Errorf("%s has choices, so its type must be choice, not %s", p.name, kind))
	case kind != choiceType:
		return nil
	case list == "", !strings.Contains(list, "|") && strings.ContainsAny(list, ",;"):
		return f.Fail("choices", fmt.Errorf("%s needs its choices with | between them, as in adam|sgd|lion", p.name))
	}
	seen := map[string]bool{"": true}
	for choice := range strings.SplitSeq(list, "|") {
		if choice = strings.TrimSpace(choice); seen[choice] {
			return f.Fail("choices", fmt.Errorf("%s has a choice, %q, that is empty or repeated", p.name, choice))
		}
		p.choices, seen[choice] = append(p.choices, choice), true
	}
	return nil
}

func (f *parameterFile) readRange(p *parameter) error {
	var faults [3]error
	p.low, faults[0] = f.number(lowColumn, math.Inf(-1))
	p.high, faults[1] = f.number(highColumn, math.Inf(1))
	if start := f.columns[startColumn]; p.choices == nil || start < 0 {
		p.start, faults[2] = f.number(startColumn, math.NaN())
	} else if p.start, faults[2] = readChoice(f.Reader, start, p.choices); f.Missing(start) && faults[2] != nil { // none may be a choice
		p.start, faults[2] = math.NaN(), nil
	}
	return cmp.Or(faults[:]...)
}

func (p *parameter) check() error {
	integer := p.kind == integerType
	tooLarge := func(x float64) bool { return finite.All(x) && math.Abs(x) > mostWhole }
	switch {
	case p.kind == choiceType && (p.log || !math.IsInf(p.low, -1) || !math.IsInf(p.high, 1)):
		return fmt.Errorf("%s is a choice, so it takes no bounds and no log scale", p.name)
	case p.low > p.high:
		return fmt.Errorf("%s has the low bound %v above the high bound %v", p.name, p.low, p.high)
	case p.start < p.low || p.start > p.high || math.IsInf(p.start, 0):
		return fmt.Errorf("%s starts at %v, outside its bounds %v:%v", p.name, p.start, p.low, p.high)
	case p.log && p.low <= 0:
		return fmt.Errorf("%s is on a log scale, so it needs a positive low bound", p.name)
	case integer && math.Ceil(p.low) > p.high:
		return fmt.Errorf("%s is an integer, but its bounds %v:%v hold no whole number", p.name, p.low, p.high)
	case integer && p.start > math.Floor(p.start):
		return fmt.Errorf("%s is an integer, but starts at %v", p.name, p.start)
	case integer && slices.ContainsFunc([]float64{p.low, p.high, p.start}, tooLarge):
		return fmt.Errorf("%s is an integer, so its size can be at most 2^53", p.name)
	}
	return nil
}

// readChoice returns the index of the choice in a cell. A spreadsheet may have changed
// its letter case or, if it looks like a number, its digits.
func readChoice(r *table.Reader, column int, choices []string) (float64, error) {
	text := r.Text(column)
	if at := slices.Index(choices, text); at >= 0 {
		return float64(at), nil
	}
	number, notNumber := r.Number(column)
	var alike []int
	for i, choice := range choices {
		if x, err := strconv.ParseFloat(choice, 64); table.Key(choice) == table.Key(text) || err == nil && notNumber == nil && x == number {
			alike = append(alike, i)
		}
	}
	if len(alike) != 1 {
		return 0, r.Fail(r.Names[column], fmt.Errorf("%.60q is not one of the choices %.200s", text, strings.Join(choices, "|")))
	}
	return float64(alike[0]), nil
}
