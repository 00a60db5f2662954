package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/tensors"
)

// A saved model is a safetensors file. Its tensors are the parameters and the function's
// constants, and its metadata has these keys.
const (
	modelVersion    = 1
	modelVersionKey = "violin_function"
	modelKey        = "function"
)

// ErrNoFunction is matched by the error of LoadModel for a safetensors file of weights alone.
var ErrNoFunction = errors.New("it holds weights, but no function")

type storedModel struct {
	Dtype     string        `json:"dtype"`
	Params    []storedParam `json:"params"`
	Outputs   []string      `json:"outputs"`
	Constants []string      `json:"constants"`
	Function  *ir.Record    `json:"function"`
}

type storedParam struct {
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	Frozen  bool     `json:"frozen,omitempty"`
	Update  string   `json:"update,omitempty"`
}

// Save writes the function, in both modes, and the parameters to one file, which it replaces in one step.
func (m *Model) Save(path string) error {
	if err := m.check(); err != nil {
		return err
	}
	if m.f.Ranks() != nil {
		return fmt.Errorf("cannot write %s: %w; SaveWeights keeps the parameters", path, ir.ErrExchange)
	}
	file := safetensors.File{Tensors: map[string]safetensors.Tensor{}, Ranks: m.on.team().Group}
	record, constants := m.f.Record()
	stored := storedModel{Dtype: m.f.DType().String(), Outputs: m.outputs, Function: record}
	for _, p := range m.params {
		file.Tensors[p.Name] = storedArray(p.Value)
		stored.Params = append(stored.Params, storedParam{p.Name, p.Aliases, p.Frozen, p.Update})
	}
	for i, values := range constants {
		name := fmt.Sprint("#", i)
		for _, err := m.Param(name); err == nil; _, err = m.Param(name) {
			name += "#"
		}
		file.Tensors[name] = safetensors.Tensor{Type: storedType(m.f.DType()), Shape: []int{len(values)}, Values: values}
		stored.Constants = append(stored.Constants, name)
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	file.Metadata = map[string]string{modelVersionKey: strconv.Itoa(modelVersion), modelKey: string(text)}
	return file.Write(path)
}

// LoadModel reads what Save wrote, onto the CPU. It needs none of the model's source.
func LoadModel(path string) (*Model, error) {
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, found := file.Metadata[modelVersionKey]
	if version, _ := strconv.Atoi(text); !found {
		return nil, fmt.Errorf("%s: %w; build the model, and call its LoadWeights", path, ErrNoFunction)
	} else if version != modelVersion {
		return nil, fmt.Errorf("%s: its format has version %q, and this release reads up to %d", path, text, modelVersion)
	}
	m, err := readModel(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func readModel(file *safetensors.Reader) (*Model, error) {
	damaged := func(err error) error { return fmt.Errorf("its function is damaged: %w", err) }
	var stored storedModel
	if err := json.Unmarshal([]byte(file.Metadata[modelKey]), &stored); err != nil {
		return nil, damaged(err)
	}
	dtypes := []ir.DType{ir.Float32, ir.Float64}
	at := slices.IndexFunc(dtypes, func(d ir.DType) bool { return d.String() == stored.Dtype })
	if at < 0 || stored.Function == nil {
		return nil, damaged(errors.New("it has no type or no nodes"))
	}
	var constants [][]float64
	for _, name := range stored.Constants {
		if err := hostmem.Reserve(2 * file.Bytes(name).Size()); err != nil {
			return nil, err
		}
		var values []float64
		if err := file.Pieces(name, func(_ int, piece []float64) error { values = append(values, piece...); return nil }); err != nil {
			return nil, err
		}
		constants = append(constants, values)
	}
	f, err := stored.Function.Restore(dtypes[at], constants)
	if err != nil {
		return nil, damaged(err)
	}
	var params []Param
	for _, p := range stored.Params {
		if _, found := file.Tensors[p.Name]; !found {
			return nil, fmt.Errorf("it lacks the parameter %q", p.Name)
		}
		array, err := NewArray(nil, tensors.Dtype(f.DType()), file.Tensors[p.Name].Shape...)
		if err == nil {
			err = file.Pieces(p.Name, array.inner().Write)
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		params = append(params, Param{p.Name, array, p.Aliases, p.Frozen, p.Update})
	}
	return NewModel((*Function)(f), stored.Outputs, params...)
}
