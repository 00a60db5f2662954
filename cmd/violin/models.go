package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine"
)

// openModel reads an ONNX file or a saved model, whatever its name. It returns nil for any other
// file, such as a trained net, whose own reader knows what to say of it.
func openModel(path string) (*engine.Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, badInput(err)
	}
	var head [9]byte
	_, _ = io.ReadFull(file, head[:]) // a short file is left to the readers
	_ = file.Close()
	var model *engine.Model
	switch {
	case bytes.HasSuffix(head[:], []byte("\x00\x00\x00\x00{")): // a safetensors header of under 4 GB
		if model, err = engine.LoadModel(path); errors.Is(err, engine.ErrNoFunction) {
			return nil, nil
		}
	case head[0] == onnxVersionTag || strings.EqualFold(filepath.Ext(path), ".onnx"):
		err = errors.New("ONNX files cannot be read yet") // model, err = onnx.Load(path)
	}
	return model, badInput(err)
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

// elements counts those of some parameters.
func elements(params []engine.Param) (count int) {
	for _, p := range params {
		count += p.Value.Shape().TotalSize()
	}
	return count
}

// place moves a model to the device that --device names, for steps of about so many operations a parameter.
func (c *console) place(model *engine.Model, device string, operations int) error {
	backend, err := c.openDevice(device, float64(operations)*float64(elements(model.Params())))
	if err != nil {
		return err
	}
	return model.To(backend)
}
