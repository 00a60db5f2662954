package train

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/violin/violin/internal/file/table"
)

// columnNames returns the name in a table of each element in a row of a field.
func columnNames(f field, inputNames, targets []string) (names []string) {
	if f == inputs {
		return inputNames
	}
	prefixes := []string{f.String()}
	if f >= value && len(targets) > 1 {
		prefixes = nil
		for _, target := range targets {
			prefixes = append(prefixes, f.String()+"_"+target)
		}
	}
	if f >= value && f != gradient {
		return prefixes
	}
	for _, prefix := range prefixes {
		for _, input := range inputNames {
			names = append(names, prefix+"_"+input)
		}
	}
	return names
}

// layout says which column holds each element of each field; -1 means none.
type layout struct {
	*table.Reader
	settings ReadSettings
	columns  [fieldCount][]int
	taken    []bool
	worded   map[string]int // the column of each name by its words, or -1 if several share them
	guessed  bool           // nothing but their place marks the targets
	// target follows the column of values, if there is just one and it may hold classes.
	target *targetColumn
}

func newLayout(r *table.Reader, settings ReadSettings) (*layout, error) {
	l := &layout{Reader: r, settings: settings, taken: make([]bool, len(r.Names)), worded: map[string]int{}}
	for column, name := range r.Names {
		if _, shared := l.worded[words(name)]; shared {
			column = -1
		}
		l.worded[words(name)] = column
	}
	ignored, err := l.claim(settings.Ignore)
	if err == nil {
		l.columns[value], err = l.claim(settings.Targets)
	}
	if err == nil {
		err = l.arrange()
	}
	switch targets := len(l.columns[value]); {
	case err != nil:
	case targets == 1 && (settings.Model == nil || settings.classifies()):
		l.target = &targetColumn{cells: map[string]*cell{}}
	case settings.classifies() && (targets > 1 || settings.Model == nil):
		err = fmt.Errorf("classes need one target column, not %d", targets)
	}
	if err != nil {
		return nil, r.Fail("", err)
	}
	l.declareUses(ignored)
	return l, nil
}

// declareUses tells the reader which columns hold numbers, and which are left out unasked.
func (l *layout) declareUses(ignored []int) {
	numbers, known := make([]bool, len(l.Names)), make([]bool, len(l.Names))
	for _, column := range ignored {
		known[column] = true
	}
	for f := range fieldCount {
		for _, column := range l.columns[f] {
			if column >= 0 {
				numbers[column], known[column] = f != value || !l.settings.classifies(), true
			}
		}
	}
	l.Use(func(column int) bool { return numbers[column] })
	for column := range known {
		if !known[column] {
			l.PassOver(column)
		}
	}
}

func words(name string) string { return table.Key(strings.ReplaceAll(name, "_", " ")) }

// find is Find, but also takes "Gradient Speed" for gradient_speed.
func (l *layout) find(name string) int {
	if column := l.Find(name); column >= 0 {
		return column
	} else if column, found := l.worded[words(name)]; found {
		return column
	}
	return -1
}

// claim takes the named columns. A name that the table lacks may be a comma-separated list.
func (l *layout) claim(names []string) (columns []int, err error) {
	for _, name := range names {
		parts := []string{name}
		if l.find(name) < 0 {
			parts = strings.Split(name, ",")
		}
		for _, part := range parts {
			column := l.find(part)
			if column < 0 {
				return nil, fmt.Errorf("there is no column %q among %s", part, list(l.Names))
			} else if l.taken[column] {
				return nil, fmt.Errorf("the column %q is named twice", part)
			}
			columns, l.taken[column] = append(columns, column), true
		}
	}
	return columns, nil
}

// list quotes names for a message, which a long list would swamp.
func list(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%q", names)
}

// free returns the first of the named columns that has no use yet, or -1.
func (l *layout) free(names ...string) int {
	for _, name := range names {
		if column := l.find(name); column >= 0 && !l.taken[column] {
			return column
		}
	}
	return -1
}

func (l *layout) names(f field) (names []string) {
	for _, column := range l.columns[f] {
		names = append(names, l.Names[column])
	}
	return names
}

func (l *layout) take(f field, columns ...int) {
	if !slices.ContainsFunc(columns, func(column int) bool { return column >= 0 }) {
		return
	}
	l.columns[f] = columns
	for _, column := range columns {
		if column >= 0 {
			l.taken[column] = true
		}
	}
}

func (l *layout) arrange() error {
	model := l.settings.Model
	if model != nil && model.InputNames != nil && !l.Headless {
		for _, name := range model.InputNames {
			column := l.free(name)
			if column < 0 {
				return fmt.Errorf("the model needs the column %q, which is not among %s", name, list(l.Names))
			}
			l.columns[inputs], l.taken[column] = append(l.columns[inputs], column), true
		}
	}
	if model != nil && l.columns[value] == nil {
		var columns []int
		for _, name := range model.OutputNames {
			columns = append(columns, l.free(name))
		}
		l.take(value, columns...)
	}
	targets := l.targetNames()
	if l.columns[value] == nil && len(targets) < 2 {
		l.take(value, l.free("value", "reward", "target"))
	}
	if l.columns[value] == nil && l.settings.classifies() {
		l.take(value, l.free(className, "label"))
	}
	if l.columns[inputs] == nil {
		if err := l.guessInputs(targets); err != nil {
			return err
		}
	}
	return l.findDerivatives(l.targetNames())
}

// targetNames returns the targets' names, as far as they are known.
func (l *layout) targetNames() []string {
	if model := l.settings.Model; model != nil && model.OutputNames != nil && l.settings.Targets == nil {
		return model.OutputNames
	}
	return l.names(value)
}

// guessInputs takes for inputs the columns that have no other use, less the last
// ones if the targets are still unknown.
func (l *layout) guessInputs(targets []string) error {
	if len(l.Names) > 3 && slices.Equal(l.Names[:3], []string{"query", "round", "reward"}) {
		l.taken[0], l.taken[1] = true, true // the history of a run
	}
	plain, derivatives := l.plainColumns(targets)
	count := 0 // of targets among the plain columns
	switch model := l.settings.Model; {
	case model != nil:
		count = len(plain) - model.Net.Dim
		if count != 0 && (count != l.settings.modelTargets() || l.columns[value] != nil) {
			return fmt.Errorf("the model takes %d inputs, but the table has %d columns for them, and no names to match them by", model.Net.Dim, len(plain))
		}
	case l.columns[value] == nil && derivatives < len(plain):
		count = 1
	}
	// A column y is the target unless it follows x, or has derivatives, as a coordinate does.
	if at := slices.Index(plain, l.free("y")); count == 1 && at >= 0 && (at == 0 || plain[at-1] != l.free("x")) && l.free("gradient_y", "u_y") < 0 {
		plain = append(slices.Delete(plain, at, at+1), l.free("y"))
	}
	if len(plain) <= count {
		return errors.New("the table needs a column of inputs beside its labels")
	}
	l.take(inputs, plain[:len(plain)-count]...)
	l.take(value, plain[len(plain)-count:]...)
	l.guessed = count > 0
	return nil
}

// plainColumns returns the free columns that hold no direction or derivative, and
// the number of them that one of those refers to.
func (l *layout) plainColumns(targets []string) (plain []int, referred int) {
	derived, named := make([]bool, len(l.Names)), make([]bool, len(l.Names))
	for _, f := range []field{gradient, alongU, alongV} {
		// Tables about other things have columns such as slope or u_wind too.
		label := map[field][]field{alongU: {slope, curvature}, alongV: {curvature}}[f]
		var labels []int
		for _, g := range label {
			for _, name := range columnNames(g, nil, targets) {
				if column := l.free(name); column >= 0 {
					labels = append(labels, column)
				}
			}
		}
		if f != gradient && labels == nil && l.settings.Model == nil {
			continue
		}
		for column, input := range l.Names {
			for _, name := range columnNames(f, []string{input}, targets) {
				if own := l.free(name); own >= 0 && !l.taken[column] {
					derived[own], named[column] = true, true
					for _, label := range labels {
						derived[label] = true
					}
				}
			}
		}
	}
	for column := range l.Names {
		if !l.taken[column] && !derived[column] {
			if plain = append(plain, column); named[column] {
				referred++
			}
		}
	}
	return plain, referred
}

func (l *layout) findDerivatives(targets []string) error {
	for _, f := range []field{alongU, alongV, gradient, slope, curvature} {
		if f >= slope && l.columns[alongU] == nil || f >= gradient && l.settings.Model != nil && l.settings.classifies() {
			break
		}
		names := columnNames(f, l.names(inputs), targets)
		columns := make([]int, len(names))
		for i, name := range names {
			columns[i] = l.free(name)
		}
		l.take(f, columns...)
		if at := slices.Index(l.columns[f], -1); at >= 0 && f < value {
			return fmt.Errorf("the direction %v lacks its column %q", f, names[at])
		}
	}
	return nil
}
