package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/safetensors"
)

func storedType(dtype ir.DType) safetensors.Type {
	if dtype == ir.Float32 {
		return safetensors.F32
	}
	return safetensors.F64
}

func storedArray(a *Array) safetensors.Tensor {
	return safetensors.Tensor{Type: storedType(a.inner().DType()), Shape: a.Shape(), Stored: a.inner()}
}

// SaveWeights writes the parameters as a safetensors file that PyTorch loads as a state dict. A tied
// one stands under each of its names.
func (m *Model) SaveWeights(path string) error {
	if err := m.check(); err != nil {
		return err
	}
	file := safetensors.File{Metadata: map[string]string{"format": "pt"}, Tensors: map[string]safetensors.Tensor{}, Ranks: m.on.team().Group}
	for _, p := range m.params {
		for _, name := range p.names() {
			file.Tensors[name] = storedArray(p.Value)
		}
	}
	return file.Write(path)
}

// LoadWeights reads every parameter by name from a safetensors file of any precision, such as
// a PyTorch state dict or a saved model. A file that lacks one, or has a tensor that the model
// lacks, is refused and changes nothing.
func (m *Model) LoadWeights(path string) error {
	_, err := m.loadWeights(path, true)
	return err
}

// LoadSomeWeights reads the parameters that the file has in the right shape, and returns the names
// of the others. That is for a model with a new head.
func (m *Model) LoadSomeWeights(path string) (missing []string, err error) {
	return m.loadWeights(path, false)
}

func (m *Model) loadWeights(path string, all bool) (missing []string, err error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	sources, unused := make([]string, len(m.params)), maps.Clone(file.Tensors)
	for i, p := range m.params {
		if sources[i], err = source(file, p, all); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		} else if sources[i] == "" {
			missing = append(missing, p.Name)
		}
		for _, name := range p.names() {
			delete(unused, name)
		}
	}
	_, saved := file.Metadata[modelVersionKey]
	maps.DeleteFunc(unused, func(name string, _ safetensors.Tensor) bool { // BatchNorm's count changes no result
		return strings.HasSuffix(name, "num_batches_tracked") || saved && strings.HasPrefix(name, "#")
	})
	if all && len(missing)+len(unused) > 0 || len(missing) == len(m.params) && len(missing) > 0 {
		return nil, fmt.Errorf("%s does not fit the model: the file lacks %s, and the model lacks %s", path, listed(missing), listed(slices.Sorted(maps.Keys(unused))))
	}
	for i, name := range sources {
		if name == "" {
			continue
		}
		if err := file.Pieces(name, m.params[i].Value.inner().Write); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return missing, nil
}

// source returns the tensor that holds p, or the empty name.
func source(file *safetensors.Reader, p Param, strict bool) (found string, err error) {
	for _, name := range p.names() {
		t, there := file.Tensors[name]
		switch fits := slices.Equal(t.Shape, p.Value.Shape()); {
		case !there || !fits && !strict:
		case !fits:
			return "", fmt.Errorf("its tensor %q has shape %v, but the model's has %v", name, ir.ShapeOf(t.Shape...), p.Value.inner().Shape())
		case found == "":
			found = name
		default:
			if same, err := file.Same(found, name); err != nil || !same {
				return "", fmt.Errorf("its tensors %q and %q differ, but the model ties them", found, name)
			}
		}
	}
	return found, nil
}

// listed gives the first few names.
func listed(names []string) string {
	const most = 8
	switch {
	case len(names) == 0:
		return "nothing"
	case len(names) > most:
		return fmt.Sprintf("%q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%q", names)
}
