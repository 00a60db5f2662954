package nets

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/safetensors"
)

// layerTensor matches the name of a Linear layer's tensor in a Sequential: the name of
// any module that wraps it, the layer's number, and the part.
var layerTensor = regexp.MustCompile(`^(.*\.)?(0|[1-9]\d{0,8})\.(weight|bias)$`)

// storedTensor is a tensor with the name under which the file keeps it. Copies have the same.
type storedTensor struct {
	safetensors.Tensor
	origin string
}

// withCopies returns all of a net's tensors. Of those that share memory, safetensors' save_model
// stores one, and has the metadata map the others' names to its name. tied is our own such map.
func withCopies(file safetensors.File, tied map[string]string) (map[string]storedTensor, error) {
	tensors := map[string]storedTensor{}
	for name, t := range file.Tensors {
		tensors[name] = storedTensor{t, name}
		// Another program may have trained the copies apart, and kept the metadata.
		if original, found := file.Tensors[tied[name]]; found && slices.Equal(original.Values, t.Values) {
			tensors[name] = storedTensor{t, tied[name]}
		}
	}
	isParameter := func(name string) bool { return slices.Contains([]string{".weight", ".bias"}, path.Ext("."+name)) }
	for name, original := range file.Metadata {
		if _, stored := file.Tensors[name]; stored || !isParameter(name) {
			continue
		} else if t, found := file.Tensors[original]; found {
			tensors[name] = storedTensor{t, original}
		} else if isParameter(original) {
			return nil, fmt.Errorf("the metadata makes %s a copy of %s, which the file lacks", name, original)
		}
	}
	return tensors, nil
}

// withoutPrefix copies the tensors, without the name of a module that wraps the
// Sequential. A lone Linear becomes layer 0.
func withoutPrefix(tensors map[string]storedTensor) map[string]storedTensor {
	prefix, layer := "", ""
	if _, lone := tensors["weight"]; lone {
		layer = "0."
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if match := layerTensor.FindStringSubmatch(name); match != nil {
			prefix, layer = match[1], ""
			break
		}
	}
	bare := map[string]storedTensor{}
	for name, t := range tensors {
		bare[layer+strings.TrimPrefix(name, prefix)] = t
	}
	if len(bare) < len(tensors) {
		return maps.Clone(tensors)
	}
	return bare
}

// layerNumbers returns the place of each layer that has weights, in order.
func layerNumbers(tensors map[string]storedTensor) (numbers []int, err error) {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		match := layerTensor.FindStringSubmatch(name)
		if match == nil || match[1] != "" || tensors[match[2]+".weight"].Shape == nil {
			return nil, fmt.Errorf("tensor %q has no place in a Sequential of Linear layers, whose tensors are 0.weight, 0.bias, 2.weight, 2.bias and so on", name)
		}
		if number, _ := strconv.Atoi(match[2]); match[3] == "weight" { // the pattern admits only numbers
			numbers = append(numbers, number)
		}
	}
	if numbers == nil {
		return nil, errors.New("the file holds no tensors")
	}
	slices.Sort(numbers)
	return numbers, nil
}

// decodeLayers also returns the layers' numbers.
func decodeLayers(tensors map[string]storedTensor) (f Fitted, numbers []int, err error) {
	if numbers, err = layerNumbers(tensors); err != nil {
		return f, nil, err
	}
	for name, t := range tensors {
		f.Net.Float64, f.Net.Bias = f.Net.Float64 || t.Type == safetensors.F64, f.Net.Bias || strings.HasSuffix(name, ".bias")
	}
	var sizes []int
	owners := map[string]string{} // the first parameter with each origin
	add := func(name string, t storedTensor) {
		if owner, tied := owners[t.origin]; !tied {
			owners[t.origin], f.Values = name, append(f.Values, t.Values)
		} else if f.Net.Tied == nil {
			f.Net.Tied = map[string]string{name: owner}
		} else {
			f.Net.Tied[name] = owner
		}
	}
	for layer, number := range numbers {
		weight := tensors[fmt.Sprint(number, ".weight")]
		bias, biased := tensors[fmt.Sprint(number, ".bias")]
		switch {
		case len(weight.Shape) != 2 || len(weight.Values) == 0:
			return f, nil, fmt.Errorf("%d.weight has shape %v, and is not a matrix; the only layers with weights that can be read are Linear", number, weight.Shape)
		case biased && !slices.Equal(bias.Shape, weight.Shape[:1]):
			return f, nil, fmt.Errorf("%d.bias has shape %v, but its layer has %d outputs", number, bias.Shape, weight.Shape[0])
		case layer == 0:
			sizes = []int{weight.Shape[1]}
		case weight.Shape[1] != sizes[layer]:
			return f, nil, fmt.Errorf("%d.weight takes %d inputs, but the layer before gives %d", number, weight.Shape[1], sizes[layer])
		case number == numbers[layer-1]+1:
			return f, nil, fmt.Errorf("layers %d and %d have no activation between them; if they come from a ModuleList, number them 0, 2, 4 and so on", number-1, number)
		}
		sizes = append(sizes, weight.Shape[0])
		if add(weightName(layer), weight); biased {
			add(biasName(layer), bias)
		} else if f.Net.Bias {
			f.Net.Unbiased = append(f.Net.Unbiased, layer)
		}
	}
	f.Net.Dim, f.Net.Outputs = sizes[0], sizes[len(numbers)]
	f.Net.Hidden = append(f.Net.Hidden, sizes[1:len(numbers)]...)
	return f, numbers, nil
}

// assumptions says what was guessed of the layers without weights, or returns "".
func assumptions(numbers []int, activation Activation, endIsKnown bool) string {
	var guesses []string
	switch last := numbers[len(numbers)-1]; {
	case last == 2*(len(numbers)-1):
	case len(numbers) == 1:
		guesses = append(guesses, fmt.Sprintf("taking the layers before layer %d for Dropout or the like", last))
	default:
		guesses = append(guesses, fmt.Sprintf("taking %s for the activation between layers, and the other layers without weights for Dropout or the like", activation))
	}
	if !endIsKnown {
		guesses = append(guesses, fmt.Sprintf("taking layer %d for the last, since the file cannot show an output activation", numbers[len(numbers)-1]))
	}
	return strings.Join(guesses, "; ")
}
