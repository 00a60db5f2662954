package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/sys/comm"
)

// job is this process's place among the ranks that run one command. The zero value is on its own.
type job struct {
	ranks *ranks.Group
	split string
}

type jobKey struct{}

func jobOf(ctx context.Context) *job {
	if j, found := ctx.Value(jobKey{}).(*job); found {
		return j
	}
	return new(job)
}

const splitFlag, byRows, byWidth, alone = "split", "rows", "width", "none"

// addSplitFlag lets a command run on several ranks.
func addSplitFlag(cmd *cobra.Command, usual string) {
	cmd.Flags().String(splitFlag, usual, "under mpiexec or srun, how the ranks share the work: rows, width, or none for a job on each")
}

// join finds the other ranks, if the command can use them. Only the first then prints.
func (j *job) join(cmd *cobra.Command) (err error) {
	flag := cmd.Flags().Lookup(splitFlag)
	if forPython := cmd.Flags().Changed("job"); flag == nil || flag.Value.String() == alone || forPython {
		return nil
	}
	if j.ranks, err = ranks.World(); err != nil {
		return fmt.Errorf("%w. --split none runs a separate job in each process", err)
	}
	if j.split = flag.Value.String(); j.split != byRows && j.split != byWidth {
		return fmt.Errorf("--split must be rows, width or none, not %q", j.split)
	}
	if j.ranks.Rank() > 0 {
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
	}
	// The files may differ, if each machine has its own copy of the data.
	settings := cmd.CommandPath()
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Name != "device" {
			settings += fmt.Sprintf(" --%s %v", f.Name, f.Value)
		}
	})
	return (*comm.Group)(j.ranks).Same("the command", settings)
}

// share returns the back end through which the ranks share a device's work. A nil device is this rank's part of the cores.
func (j *job) share(on *engine.Backend) (*engine.Backend, error) {
	if j.split == byWidth {
		return j.ranks.ByWidth(on)
	}
	return j.ranks.ByRows(on)
}

// once does something, such as writing a file, on the first rank alone. All get its error.
func (j *job) once(do func() error) (err error) {
	if j.ranks.Rank() == 0 {
		err = do()
	}
	return j.ranks.Agree(err)
}

// describe names the device, and how it is shared.
func (j *job) describe(on *engine.Backend) string {
	if j.ranks.Size() == 1 {
		return on.Name()
	}
	return fmt.Sprintf("%s, %d ranks by %s", on.Name(), j.ranks.Size(), j.split)
}

// leave ends this process's part. One rank reports the job's error, which all return.
func (j *job) leave(err error, report func(error)) error {
	return (*comm.Group)(j.ranks).Close(err, report)
}
