// Command violin optimises expensive black boxes, learns control policies, trains
// nets through their derivatives, and measures the engine beneath them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/sys/hostmem"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitBadInput    = 2
	exitInterrupted = 130
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		runCommand(),
		optimizeCommand(),
		askCommand(),
		tellCommand(),
		serveCommand(),
		exportCommand(),
		rlCommand(),
		trainCommand(),
		evalCommand(),
		spectrumCommand(),
		benchCommand(),
		sweepCommand(),

		devicesCommand(),
		versionCommand(),
	}
}

func main() {
	hostmem.LimitGarbage()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var j job
	started := false // until then, an error is about the flags
	root := &cobra.Command{
		Use:           "violin",
		Short:         "Maximise an expensive black box in few queries, on a fast autodiff engine",
		Example:       "  violin run sparse-net --compare\n  violin optimize --dim 10 --budget 300 --bounds -1:1 -- ./simulator",
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(j.join(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), spare(allInputs(cmd), replaced(cmd)...))
			started = err == nil
			return err
		},
	}
	root.AddCommand(commands()...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(context.WithValue(ctx, jobKey{}, &j))
	interrupted := err != nil && ctx.Err() != nil || j.ranks != nil && errors.Is(err, context.Canceled) // another rank's signal
	if interrupted {
		err = errors.New("interrupted")
	}
	switch err = j.leave(err, func(err error) { _, _ = fmt.Fprintln(stderr, "violin:", oneLine(err)) }); {
	case err == nil:
		return 0
	case interrupted:
		return exitInterrupted
	case !started || isBadInput(err):
		return exitBadInput
	}
	return exitFailed
}

func oneLine(err error) string {
	lines := strings.FieldsFunc(err.Error(), func(c rune) bool { return c == '\n' || c == '\t' })
	return strings.NewReplacer("?; ", "? ", ":; ", ": ").Replace(strings.Join(lines, "; "))
}

type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

// badInput marks an error, if there is one, as a fault in the user's flags or files.
func badInput(err error) error {
	if err == nil {
		return nil
	}
	return inputError{err}
}

func isBadInput(err error) bool {
	return errors.As(err, new(inputError)) || errors.As(err, new(*hostmem.ShortageError)) || errors.As(err, new(*journal.ConflictError))
}
