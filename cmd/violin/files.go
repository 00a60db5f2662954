package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/file/snapshot"
	"github.com/violin/violin/internal/sys/atomicfile"
)

// outputFlags are the flags that name what a command writes.
var outputFlags = []string{"out", "density"}

// ownInputs returns the files that a parsed command reads itself. Any flag that names a file counts, so
// that a new one is not forgotten.
func ownInputs(cmd *cobra.Command) []string {
	own, _ := splitArguments(cmd)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && !slices.Contains(outputFlags, flag.Name) {
			own = append(own, flag.Value.String())
		}
	})
	return existing(own)
}

// allInputs adds the files that the command line of the user's program names.
func allInputs(cmd *cobra.Command) []string {
	_, program := splitArguments(cmd)
	var named []string
	for _, arg := range program {
		named = slices.Concat(named, identity.Paths(arg), identity.Words(arg))
	}
	return append(ownInputs(cmd), existing(named)...)
}

// splitArguments parts a command's own arguments from the command line of the user's program.
func splitArguments(cmd *cobra.Command) (own, program []string) {
	args := slices.Clone(cmd.Flags().Args())
	if cmd.Name() == "optimize" || cmd.Name() == "rl" && cmd.ArgsLenAtDash() == 0 {
		return nil, args
	}
	return args, nil
}

func existing(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || info.IsDir()
	})
}

// replaced returns the files that a parsed command may replace or remove. A search's model and
// a sweep's files depend on more than the flags, and are checked where they are known.
func replaced(cmd *cobra.Command) (paths []string) {
	for _, name := range outputFlags {
		if flag := cmd.Flag(name); flag != nil && flag.Value.String() != "" {
			paths = append(paths, flag.Value.String())
		}
	}
	if len(paths) == 0 {
		return nil
	}
	out := paths[0]
	inside := func(names ...string) []string {
		for i, name := range names {
			names[i] = filepath.Join(out, name)
		}
		return names
	}
	beside := func(journal string) []string { return []string{journal + snapshot.Suffix, journal + identity.Suffix} }
	switch name := cmd.Name(); {
	case name == "ask", name == "serve":
		return beside(journalPath(out))
	case name == "optimize":
		return append(beside(journalPath(out)), inside("trace.csv", "trace.png")...)
	case name == "run":
		return append(beside(journalPath(out)), inside("trace.csv", "trace.png", "regret.png")...)
	case name == "rl":
		return append(beside(episodesPath(out)), inside("policy.safetensors", "curve.csv", "curve.png")...)
	case name == "train":
		stem := strings.TrimSuffix(out, ".safetensors")
		return []string{out, stem + ".checkpoint", stem + ".checkpoint.lock", stem + ".loss.png"}
	case name == "hessian":
		return inside(name+".json", name+".csv", name+".png", ordersTable, ordersPlot, ordersWidthPlot)
	case cmd.HasParent() && cmd.Parent().Name() == "bench":
		return inside(name+".json", name+".csv", name+".png", name+".trace.json")
	}
	return paths
}

// spare returns an error if writing the outputs would destroy one of the inputs.
func spare(inputs []string, outputs ...string) error {
	for _, output := range outputs {
		for _, input := range inputs {
			if atomicfile.Destroys(output, input) {
				return badInput(fmt.Errorf("writing %s would replace the input %s; send the output elsewhere, or use a copy", output, input))
			}
		}
	}
	return nil
}
