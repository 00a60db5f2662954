package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/protocol"
	"github.com/violin/violin/cmd/violin/internal/trace"
	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/sys/child"
)

func optimizeCommand() *cobra.Command {
	var f searchFlags
	var fresh bool
	cmd := &cobra.Command{
		Use:   "optimize --dim D --budget N [flags] -- COMMAND...",
		Short: "Maximise your own program",
		Long: `Maximise your own program. It is started once. For each query it reads a line
holding a JSON array of numbers (and strings, for choices), and writes and flushes a
line holding one number, or nan for a failed evaluation. The line may instead hold a
list of residuals, or {"reward":1.5,"inequalities":[-0.2],"equalities":[0]}.`,
		Example: `  violin optimize --dim 10 --budget 300 --bounds -1:1 -- python3 simulator.py
  violin optimize --params params.csv --budget 200 --minimize --fresh --workers 4 --out run -- ./job.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			c := newConsole(cmd)
			reward := &protocol.Reward{Command: child.Command{Args: args, Stderr: c.stderr, Notice: c.notice}, Fresh: fresh}
			if err := reward.Check(); err != nil {
				return badInput(err)
			}
			s, err := f.forUser(cmd.Context(), c)
			if err != nil {
				return err
			}
			if reward.Parameters = s.parameters; f.out != "" {
				s.Objective = identity.Program(args, f.out)
			}
			if hint := reward.VariableHint(); hint != "" {
				c.notice(hint)
			}
			t := &trace.Trace{Title: filepath.Base(args[len(args)-1])}
			report, err := s.maximize(cmd.Context(), c, reward.Evaluate, t, nil)
			reward.Close()
			if f.out != "" && len(t.Rows) > 0 {
				err = errors.Join(err, t.Save(f.out, nil))
			}
			switch {
			case isBadInput(err):
				return err
			case f.json:
				return errors.Join(err, printJSON(c, report))
			case report.Queries == 0:
				return err
			}
			return errors.Join(err, c.table(report.rows(true)...))
		},
	}
	f.add(cmd)
	f.addEvaluation(cmd)
	cmd.Flags().BoolVar(&fresh, "fresh", false, "start the command afresh for each query; its last line is the reward")
	_ = cmd.MarkFlagRequired("budget") // fails only for an unknown flag
	return cmd
}
