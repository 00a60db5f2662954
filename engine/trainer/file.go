package trainer

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/safetensors"
)

// The file's version, and the keys of its metadata.
const (
	version    = 2
	versionKey = "violin_trainer"
	stepsKey   = "steps"
	rulesKey   = "rules" // since version 2
)

// stored returns the arrays that a file holds, by name: the state, and then the rate.
// The names hold their position, since inputs may share a label.
func (t *Trainer) stored() (names []string, arrays []*backend.Array, element safetensors.Type) {
	arrays = append(slices.Clone(t.state), t.rate)
	for i, in := range t.step.Inputs()[:len(t.state)] {
		names = append(names, fmt.Sprintf("%d.%s", i, in.Label))
	}
	names = append(names, fmt.Sprintf("%d.rate", len(t.state)))
	if t.step.DType() == ir.Float64 {
		return names, arrays, safetensors.F64
	}
	return names, arrays, safetensors.F32
}

// Save writes the parameters, the optimiser's state, the rate and the count of steps
// as a safetensors file, which it replaces in one step. Several ranks all call it, and write the file that one would.
func (t *Trainer) Save(path string) error {
	if err := t.check(); err != nil {
		return err
	}
	return t.file().Write(path)
}

func (t *Trainer) file() safetensors.File {
	file := safetensors.File{
		Metadata: map[string]string{versionKey: strconv.Itoa(version), stepsKey: strconv.Itoa(t.steps), rulesKey: strings.Join(t.step.rules, ",")},
		Tensors:  map[string]safetensors.Tensor{}, Ranks: t.team.Group,
	}
	names, arrays, element := t.stored()
	for i, array := range arrays {
		file.Tensors[names[i]] = safetensors.Tensor{Type: element, Shape: array.Shape().At(1), Stored: array}
	}
	return file
}

// Load resumes from a file that Save or Fit wrote for the same parameters and rules, on any back
// end. On the same one, training goes on to the bit as if it had never stopped. A file that
// does not fit changes nothing.
func (t *Trainer) Load(path string) error {
	if err := t.check(); err != nil {
		return err
	}
	file, err := safetensors.OpenTogether(path, t.team.Group)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	steps, err := t.match(file.File)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return t.load(file, steps)
}

// load reads a file that matches.
func (t *Trainer) load(file *safetensors.Reader, steps int) error {
	names, arrays, _ := t.stored()
	for i, array := range arrays {
		if _, err := io.Copy(io.NewOffsetWriter((*engine.Array)(array), 0), file.Bytes(names[i])); err != nil {
			return err
		}
	}
	t.steps, t.stepped = steps, false
	return t.skipped.Write(0, []float64{0})
}

// match checks that the file holds this trainer's state, and returns its count of steps.
func (t *Trainer) match(file safetensors.File) (steps int, err error) {
	written, err := strconv.Atoi(file.Metadata[versionKey])
	if err != nil {
		return 0, fmt.Errorf("it is not a trainer's state: its metadata has no %s", versionKey)
	}
	if written > version {
		return 0, fmt.Errorf("its format has version %d, and this release reads up to %d", written, version)
	}
	if steps, err = strconv.Atoi(file.Metadata[stepsKey]); err != nil || steps < 0 {
		return 0, fmt.Errorf("it is damaged: its count of steps is %q", file.Metadata[stepsKey])
	}
	names, arrays, element := t.stored()
	for i, name := range names {
		switch saved, found := file.Tensors[name]; {
		case !found:
			return 0, fmt.Errorf("it has no tensor %q, so it comes from other parameters, rules or settings", name)
		case saved.Type != element || !slices.Equal(saved.Shape, arrays[i].Shape().At(1)):
			return 0, fmt.Errorf("its tensor %q has another type or shape than the trainer's, which is %v with shape %v", name, t.step.DType(), arrays[i].Shape())
		}
	}
	if _, found := file.Tensors[lossesName]; found {
		names = append(names, lossesName)
	}
	if len(file.Tensors) != len(names) {
		return 0, fmt.Errorf("it has %d tensors, not %d, so it comes from other parameters, rules or settings", len(file.Tensors), len(names))
	}
	if written == 1 {
		return steps, nil
	}
	rules := strings.Split(file.Metadata[rulesKey], ",")
	if len(rules) != len(t.step.rules) {
		return 0, fmt.Errorf("it is damaged: its rules are %q, for %d parameters", file.Metadata[rulesKey], len(t.step.rules))
	}
	for i, rule := range t.step.rules {
		if rules[i] != rule {
			return 0, fmt.Errorf("its rule for parameter %s is %q, but the trainer's is %q", t.step.Inputs()[i].Label, rules[i], rule)
		}
	}
	return steps, nil
}
