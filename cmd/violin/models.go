package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/nets"
)

// openModel reads an ONNX file or a saved model, whatever its name. It returns nil for any other
// file, such as a trained net, whose own reader knows what to say of it. It refuses a command whose
// outputs, which are those of its flags and any more, would replace the model's weights.
func (f *modelFlags) openModel(cmd *cobra.Command, path string, more ...string) (model *engine.Model, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, badInput(err)
	}
	var head [9]byte
	_, _ = io.ReadFull(file, head[:]) // a short file is left to the readers
	_ = file.Close()
	switch {
	case bytes.HasSuffix(head[:], []byte("\x00\x00\x00\x00{")): // a safetensors header of under 4 GB
		if model, err = engine.LoadModel(path); errors.Is(err, engine.ErrNoFunction) {
			return nil, nil
		}
	case head[0] == onnxVersionTag || isONNXName(path):
		model, err = f.openONNX(path, existing(append(replaced(cmd), more...)))
	default:
		return nil, nil
	}
	if err == nil {
		err = onlyFor(cmd, netsKind, "activation", "output-activation", "ignore")
	}
	return model, badInput(err)
}

func (f *modelFlags) openONNX(path string, outputs []string) (model *engine.Model, err error) {
	if model, f.folded, err = onnx.LoadWith(path, onnx.Settings{}); err != nil || len(outputs) == 0 {
		return model, err
	}
	files, err := onnx.WeightFiles(path)
	return model, errors.Join(err, spare(files, outputs...))
}

// anyModel is openModel, and makes a model of a net or a policy too.
func (f *modelFlags) anyModel(cmd *cobra.Command, path string, more ...string) (*engine.Model, error) {
	if model, err := f.openModel(cmd, path, more...); model != nil || err != nil {
		return model, err
	}
	if file, err := safetensors.Open(path); err == nil {
		if _ = file.Close(); file.Metadata["violin_policy"] != "" {
			policy, err := nets.LoadPolicy(path)
			if err != nil {
				return nil, badInput(err)
			}
			return policy.Engine()
		}
	}
	net, err := f.loadModel(path)
	if err != nil {
		return nil, err
	}
	if net.InputNames != nil {
		f.notices = append(f.notices, fmt.Sprintf("the input's columns are %q", net.InputNames))
	}
	if net.Classes != nil {
		f.notices = append(f.notices, fmt.Sprintf("the classes are %q", net.Classes))
	}
	return net.Engine()
}

// onnxVersionTag starts the field that writers of ONNX put first.
const onnxVersionTag = 0x08

// onlyFor refuses the flags that apply to another kind of model.
func onlyFor(cmd *cobra.Command, kind string, flags ...string) error {
	for _, flag := range flags {
		if cmd.Flags().Changed(flag) {
			return badInput(fmt.Errorf("--%s applies only to %s", flag, kind))
		}
	}
	return nil
}

// The kinds of model, for onlyFor.
const (
	netsKind   = "a net from violin train, or a stack of Linear layers"
	modelsKind = "an ONNX file or a saved model"
)

func portNames(ports []engine.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

func numpyType(port engine.Port) string {
	return strings.Replace(port.Dtype.String(), "int", "int64", 1)
}

// elements counts those of some parameters.
func elements(params ...engine.Param) (count int) {
	for _, p := range params {
		count += p.Value.Shape().TotalSize()
	}
	return count
}

// place moves a model to the device that --device names, for steps of about so many operations a parameter.
func (c *console) place(model *engine.Model, device string, operations int) error {
	backend, err := c.openDevice(device, float64(operations)*float64(elements(model.Params()...)))
	if err != nil {
		return err
	}
	return model.To(backend)
}
