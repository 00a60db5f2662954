package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

// modelFlags says how to read a saved model, and data for it.
type modelFlags struct {
	model   nets.ReadSettings
	columns train.ReadSettings
	// notices wait for announce, so that a refusal is the only line that a command prints.
	notices []string
	// folded says how an exporter has changed the parameters, which matters only to their derivatives.
	folded []string
}

func (f *modelFlags) add(cmd *cobra.Command) {
	addColumnFlags(cmd, &f.columns)
	f.addModel(cmd)
}

// addModel registers only the flags about the model.
func (f *modelFlags) addModel(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&f.model.Activation), "activation", "", fmt.Sprint("for a model that does not name its own, one of ", nets.Activations()))
	flags.StringVar((*string)(&f.model.OutputActivation), "output-activation", "", "what follows the last layer of a model from PyTorch: an `activation`, softmax, log-softmax or none")
	flags.BoolVar(&f.model.Classify, "classify", false, "take the outputs of a model from PyTorch for the logits of the classes 0, 1, 2, ..., or its one output for the log-odds of 1")
}

func (f *modelFlags) loadModel(path string) (nets.Fitted, error) {
	f.model.Notice = func(text string) {
		if f.model.OutputActivation == "" && !f.model.Classify {
			text += "; name one, or none, with --output-activation"
		}
		f.notices = append(f.notices, path+": "+text)
	}
	model, err := nets.Read(path, f.model)
	return model, badInput(err)
}

func (f *modelFlags) load(modelPath, dataPath string) (nets.Fitted, *train.Data, error) {
	model, err := f.loadModel(modelPath)
	if err != nil {
		return model, nil, err
	}
	f.columns.Model, f.columns.Notice = &model, func(text string) { f.notices = append(f.notices, text) }
	data, err := train.Read(dataPath, f.columns)
	return model, data, badInput(err)
}

// announce prints what was assumed in loading.
func (f *modelFlags) announce(c *console) {
	for _, text := range f.notices {
		c.notice(text)
	}
}
