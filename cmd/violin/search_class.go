package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/nets"
)

// readClass returns the class of the model in a file.
func (f *searchFlags) readClass(path string, s *search) (*nets.Class, error) {
	source := modelFlags{model: nets.ReadSettings{Activation: f.model.Activation}}
	model, err := source.anyModel(f.cmd, path)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	if net, err := nets.Read(path, source.model); err == nil && s.parameters.Names != nil && net.InputNames != nil && !slices.EqualFunc(s.parameters.Names, net.InputNames, strings.EqualFold) {
		return nil, fmt.Errorf("%s takes the inputs %q, but the parameters are %q", path, net.InputNames, s.parameters.Names)
	}
	if err := onlyUnknown(model, f.unknowns); err != nil {
		return nil, fmt.Errorf("--unknown: %w", err)
	}
	output, outputs := f.modelOutput, portNames(model.Outputs())
	if output == "" && len(outputs) != 1 {
		return nil, fmt.Errorf("%s has the outputs %q; choose one with --model-output", path, outputs)
	} else if output == "" {
		output = outputs[0]
	}
	class, err := nets.ClassOf(model, output)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return class, nil
}

// onlyUnknown freezes all of a model but the named parameters or layers, if any are named.
func onlyUnknown(model *engine.Model, names []string) (err error) {
	if names != nil {
		err = model.Freeze("")
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = model.Unfreeze(names[i])
	}
	return err
}
