package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version, and the CPU kernels in use", Example: "  violin version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			version := "(devel)"
			if info, known := debug.ReadBuildInfo(); known && info.Main.Version != "" {
				version = info.Main.Version
			}
			cpu, err := engine.CPU(engine.CPUSettings{})
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "violin %s %s %s/%s %s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH, cpu.Kernel())
			return err
		},
	}
}
