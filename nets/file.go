package nets

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/sys/comm"
)

// The versions of the model file. The second adds classes and an output activation, and
// only a model with one of those is marked with it, so that older releases read the rest.
const (
	plainVersion = 1
	fileVersion  = 2
)

// Save replaces the file at path in one step. It is a safetensors file, named like
// the state dict of torch.nn.Sequential(Linear, activation, Linear, ...).
func (f Fitted) Save(path string) error {
	file, err := f.encode()
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return file.Write(path)
}

// ReadSettings supplies what a file from PyTorch cannot show. What the file does state
// must agree with it.
type ReadSettings struct {
	// Activation follows each layer but the last, and OutputActivation the last.
	Activation, OutputActivation Activation
	// Classify takes the outputs for the logits of the classes 0, 1, 2 and so on, or
	// a single output for the log-odds of 1 against 0.
	Classify bool
	// Notice, if set, is told what was assumed.
	Notice func(string)
}

// Read loads a file that Save or PyTorch wrote. Half precision becomes float32. Between
// two Linear layers it takes one activation, and any other layers for the identity, as
// Dropout is once training is over.
func Read(path string, settings ReadSettings) (Fitted, error) {
	file, err := safetensors.Read(path)
	if err != nil {
		return Fitted{}, err
	}
	f, err := decodeFitted(file, settings)
	if err != nil {
		return Fitted{}, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// fileDetails is what the tensors' shapes do not say.
type fileDetails struct {
	Radius       float64  `json:"radius,omitempty"`
	OutputRadius float64  `json:"output_radius,omitempty"`
	Concave      bool     `json:"concave,omitempty"`
	Vector       bool     `json:"vector,omitempty"` // one output is a vector of length 1, not a scalar
	InputNames   []string `json:"inputs,omitempty"`
	OutputNames  []string `json:"outputs,omitempty"`
	Classes      []string `json:"classes,omitempty"`
	// Tied is that of the Net. The file holds the copies too, so that any reader finds every layer.
	Tied map[string]string `json:"tied,omitempty"`
}

func (f Fitted) encode() (safetensors.File, error) {
	if _, err := f.Model(); err != nil {
		return safetensors.File{}, err
	}
	return f.file(func(name string) safetensors.Tensor { return safetensors.Tensor{Values: f.Values[f.Net.place(name)]} })
}

// SaveArrays is Save with arrays in place of the Values. They may be split among the ranks that
// share a back end, which then all call it.
func (f Fitted) SaveArrays(path string, on *engine.Backend, params []*engine.Array) error {
	class, err := f.Net.Class()
	if err != nil {
		return err
	}
	fits := func(a *engine.Array, shape tensor.Shape) bool {
		return a.Dtype() == class.function.Dtype() && slices.Equal(a.Shape(), shape)
	}
	if !slices.EqualFunc(params, class.function.Inputs()[1:], fits) {
		return fmt.Errorf("cannot write %s: the net needs %v arrays of the shapes %v", path, class.function.Dtype(), class.function.Inputs()[1:])
	}
	file, err := f.file(func(name string) safetensors.Tensor { return safetensors.Tensor{Stored: params[f.Net.place(name)]} })
	if err != nil {
		return err
	}
	file.Ranks = (*comm.Group)(ranks.Of(on))
	return file.Write(path)
}

// file returns the net's file, with the elements that each of its parameters is given.
func (f Fitted) file(elements func(name string) safetensors.Tensor) (safetensors.File, error) {
	n := f.Net
	details, err := json.Marshal(fileDetails{n.Radius, n.OutputRadius, n.Concave, n.Outputs == 1, f.InputNames, f.OutputNames, f.Classes, n.Tied})
	file := safetensors.File{Tensors: map[string]safetensors.Tensor{}, Metadata: map[string]string{
		"format": "pt", "violin_version": strconv.Itoa(plainVersion), "violin_net": string(details), "activation": string(cmp.Or(n.Activation, Tanh)),
	}}
	if !n.OutputActivation.isNone() {
		file.Metadata["output_activation"] = string(n.OutputActivation)
	}
	if !n.OutputActivation.isNone() || f.Classes != nil {
		file.Metadata["violin_version"] = strconv.Itoa(fileVersion)
	}
	stored, sizes := safetensors.F32, n.layerSizes()
	if n.Float64 {
		stored = safetensors.F64
	}
	add := func(name string, shape ...int) {
		t := elements(name)
		t.Type, t.Shape = stored, shape
		file.Tensors[name] = t
	}
	for i := range len(sizes) - 1 {
		if add(weightName(i), sizes[i+1], sizes[i]); n.hasBias(i) {
			add(biasName(i), sizes[i+1])
		}
	}
	return file, err
}

func decodeFitted(file safetensors.File, settings ReadSettings) (Fitted, error) {
	text, ours := file.Metadata["violin_version"]
	if ours {
		if version, err := strconv.Atoi(text); err != nil || version > fileVersion {
			return Fitted{}, fmt.Errorf("the model has format version %q, and this release reads up to %d", text, fileVersion)
		}
	}
	var details fileDetails
	if err := json.Unmarshal([]byte(cmp.Or(file.Metadata["violin_net"], "{}")), &details); err != nil {
		return Fitted{}, fmt.Errorf("the model's metadata is damaged: %w", err)
	}
	tensors, err := withCopies(file, details.Tied)
	if err != nil {
		return Fitted{}, err
	}
	f, numbers, err := decodeLayers(withoutPrefix(tensors))
	if err != nil {
		return Fitted{}, err
	}
	n := &f.Net
	n.Radius, n.OutputRadius, n.Concave = details.Radius, details.OutputRadius, details.Concave
	f.InputNames, f.OutputNames, f.Classes = details.InputNames, details.OutputNames, details.Classes
	if n.Outputs == 1 && !details.Vector && !n.tiesLastLayer() {
		n.Outputs = 0
	}
	if n.Activation, err = agreed("activation", file.Metadata["activation"], settings.Activation); len(n.Hidden) > 0 && err != nil {
		return Fitted{}, err
	} else if len(n.Hidden) > 0 && n.Activation == "" {
		return Fitted{}, fmt.Errorf("the file does not name its activation; give one of %v", Activations())
	}
	last := file.Metadata["output_activation"]
	if ours {
		last = cmp.Or(last, string(NoActivation))
	}
	if n.OutputActivation, err = agreed("output activation", last, settings.OutputActivation); err != nil {
		return Fitted{}, err
	}
	assumed := assumptions(numbers, n.Activation, n.OutputActivation != "" || settings.Classify)
	if n.OutputActivation == NoActivation {
		n.OutputActivation = ""
	}
	if settings.Classify && f.Classes == nil {
		if ours {
			return Fitted{}, errors.New("the model was fitted to numbers, not to classes")
		}
		f.numberClasses()
	}
	if _, err = f.Model(); err == nil && assumed != "" && settings.Notice != nil {
		settings.Notice(assumed)
	}
	return f, err
}

// agreed returns the activation that the file states, or else the one given.
func agreed(what, stated string, given Activation) (Activation, error) {
	given = activationNamed(string(given))
	a := cmp.Or(activationNamed(stated), given)
	if given != "" && given != a {
		return a, fmt.Errorf("the model's %s is %s, not %s", what, a, given)
	}
	return a, nil
}

// numberClasses makes a classifier of a net whose classes have no names.
func (f *Fitted) numberClasses() {
	for i := range max(f.Net.Outputs, 2) {
		f.Classes = append(f.Classes, strconv.Itoa(i))
	}
	links := []Activation{Softmax, LogSoftmax}
	if f.Net.Outputs < 2 {
		links = []Activation{Sigmoid}
	}
	if a := &f.Net.OutputActivation; slices.Contains(links, *a) { // the logits come before it
		*a = ""
	}
}

func (n Net) holds(x float64) bool {
	return math.Abs(x) <= math.MaxFloat32 || n.Float64 && finite.All(x)
}

// tiesLastLayer reports whether the last layer must keep the shapes of an earlier one.
func (n Net) tiesLastLayer() bool {
	return n.Tied[weightName(len(n.Hidden))] != "" || n.Tied[biasName(len(n.Hidden))] != ""
}
