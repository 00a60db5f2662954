package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cmd/violin/internal/params"
	"github.com/violin/violin/cmd/violin/internal/protocol"
	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/violin"
)

type askReport struct {
	searchReport
	Ask []askedQuery `json:"ask"`
}

type askedQuery struct {
	ID     int             `json:"id"`
	Action json.RawMessage `json:"action"`
}

func (s *search) asked(queries []violin.Query) []askedQuery {
	asked := make([]askedQuery, len(queries))
	for i, q := range queries {
		asked[i] = askedQuery{q.ID, s.parameters.JSON(q.Action)}
	}
	return asked
}

func askCommand() *cobra.Command {
	var f searchFlags
	cmd := &cobra.Command{
		Use: "ask --out DIR --dim D [flags]", Short: "Print the next experiments to run by hand", Args: cobra.NoArgs,
		Long: `Print, as CSV, the queries that await a result. Give each result to violin tell, in
any order, and ask again with the same flags. When the run has stopped, it prints
the best result instead.`,
		Example: "  violin ask --out lab --dim 3 --bounds 0:10",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c := newConsole(cmd)
			s, err := f.byHand(cmd.Context(), c)
			if err != nil {
				return err
			}
			return s.ask(cmd.Context(), c, f.json)
		},
	}
	f.add(cmd)
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
	return cmd
}

func (s *search) ask(ctx context.Context, c *console, asJSON bool) error {
	queries, result, err := s.askInTurn(ctx)
	if err != nil {
		return err
	}
	report := askReport{s.report(result), s.asked(queries)}
	var rows [][]string
	for _, q := range queries {
		rows = append(rows, append([]string{strconv.Itoa(q.ID)}, s.parameters.Cells(q.Action)...))
	}
	switch {
	case asJSON:
		return printJSON(c, report)
	case len(queries) == 0:
		return c.table(report.rows(true)...)
	}
	return table.WriteTo(c.stdout, append([]string{"query"}, s.parameters.Columns(s.Dim)...), slices.Values(rows))
}

func (s *search) askInTurn(ctx context.Context) ([]violin.Query, violin.Result, error) {
	if s.Journal == "" {
		return nil, violin.Result{}, badInput(errors.New("--out must name a folder"))
	}
	done, err := journal.AwaitTurn(ctx, s.Journal)
	if err != nil {
		return nil, violin.Result{}, err
	}
	defer done()
	optimizer, err := violin.New(s.Settings)
	if err != nil {
		return nil, violin.Result{}, err
	}
	queries, err := optimizer.Ask()
	result := optimizer.Result()
	return queries, result, errors.Join(err, optimizer.Close())
}

func tellInTurn(ctx context.Context, path string, id int, reply violin.Reply) (stands float64, err error) {
	if _, err := journal.ReadHeader(path); err != nil { // before a mistyped folder is made
		return 0, err
	}
	done, err := journal.AwaitTurn(ctx, path)
	if err != nil {
		return 0, err
	}
	defer done()
	return violin.TellJournalReply(path, id, reply)
}

func addFolder(cmd *cobra.Command, folder *string) *cobra.Command {
	cmd.Flags().StringVar(folder, "out", "", "the run's `folder`")
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
	return cmd
}

func tellCommand() *cobra.Command {
	var folder string
	cmd := &cobra.Command{
		Use: "tell --out DIR QUERY REWARD", Short: "Record the result of an experiment", Args: cobra.ExactArgs(2),
		Long:    "Record the reward for a query that violin ask has printed, or nan if it failed.\nIt may have residuals or constraints, written as a program would.\nA query's first result stands, so a late or repeated tell does no harm.",
		Example: "  violin tell --out lab 1 -0.73",
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := strconv.Atoi(args[0])
			if err != nil {
				return badInput(fmt.Errorf("%q is not a query's number", args[0]))
			}
			reply, err := protocol.ParseWhole(args[1])
			if err != nil {
				return badInput(fmt.Errorf("%q is not a number, nan, a list of residuals or an object with constraints", args[1]))
			}
			stands, err := tellInTurn(cmd.Context(), journalPath(folder), id, reply)
			reward := reply.Reward
			if reply.Residuals != nil {
				reward = floats.Dot(reply.Residuals, reply.Residuals)
			}
			if err == nil && table.Cell(stands) != table.Cell(reward) {
				newConsole(cmd).notice(fmt.Sprintf("query %d already has the result %v, which stands", id, stands))
			}
			return err
		},
	}
	cmd.Flags().SetInterspersed(false) // so that a negative reward is no flag
	return addFolder(cmd, &folder)
}

func exportHistory(w io.Writer, folder string) error {
	results, err := violin.ReadJournal(journalPath(folder))
	if err != nil {
		return badInput(err)
	}
	header, err := journal.ReadHeader(journalPath(folder))
	if err != nil {
		return badInput(err)
	}
	dim := 0
	if len(results) > 0 {
		dim = len(results[0].Action)
	}
	set := params.FromLabels(header.Settings, dim)
	return set.WriteHistory(w, dim, results)
}
