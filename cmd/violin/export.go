package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx"
)

func exportCommand() *cobra.Command {
	var folder string
	var source modelFlags
	cmd := &cobra.Command{
		Use: "export {MODEL OUT.onnx | --out DIR}", Short: "Write a model as ONNX, or print a run's history as CSV",
		Long: `Write a saved model, a trained net or a policy as an ONNX file, which takes and
gives values in the data's own units.

With --out, print every result of a run as CSV, which --warm-start reads. Rewards
are as they were given, without the ridge, and a failure is an empty cell.`,
		Example: "  violin export iris.safetensors iris.onnx\n  violin export --out lab > history.csv",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 2 && folder == "":
				return exportModel(cmd, &source, args[0], args[1])
			case len(args) == 0 && folder != "":
				return exportHistory(cmd.OutOrStdout(), folder)
			}
			return badInput(errors.New("export takes a model file and the .onnx file to write, or only --out and a run's folder"))
		},
	}
	cmd.Flags().StringVar(&folder, "out", "", "the run's `folder`")
	source.addModel(cmd)
	return cmd
}

func isONNXName(path string) bool { return strings.EqualFold(filepath.Ext(path), ".onnx") }

func exportModel(cmd *cobra.Command, source *modelFlags, path, out string) error {
	if !isONNXName(out) { // so that arguments in the wrong order cannot replace a model
		return badInput(fmt.Errorf("the file to write must end in .onnx, and %s does not", out))
	}
	if err := spare([]string{path}, out, out+".data"); err != nil {
		return err
	}
	model, err := source.anyModel(cmd, path, out, out+".data")
	if err != nil {
		return err
	}
	defer model.Close()
	if err := prepareOutput(out); err != nil {
		return badInput(err)
	}
	if err := onnx.Save(model, out); err != nil {
		return err
	}
	c := newConsole(cmd)
	source.announce(c)
	var rows [][]string
	for i, ports := range [][]engine.Port{model.Inputs(), model.Outputs()} {
		for _, port := range ports {
			rows = append(rows, []string{[]string{"input", "output"}[i], port.Name, numpyType(port), formatShape(port.Shape)})
		}
	}
	return c.table(rows...)
}
