package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/protocol"
	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/violin"
)

// serveRequest is a line that violin serve reads. A tell with no reward reports a failure.
type serveRequest struct {
	Op     string   `json:"op"`
	ID     int      `json:"id"`
	Reward *float64 `json:"reward"`
	protocol.Lists
	Proposal proposal `json:"proposal"`
}

// serveReply is the line that answers it. That of a tell is empty.
type serveReply struct {
	Ask    []askedQuery    `json:"ask,omitzero"`
	Result *searchReport   `json:"result,omitempty"`
	Action json.RawMessage `json:"action,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Conflict says that the error is a journal which cannot serve this run.
	Conflict bool `json:"conflict,omitempty"`
}

func serveCommand() *cobra.Command {
	var f searchFlags
	var objective string
	var files, labels []string
	cmd := &cobra.Command{
		Use: "serve --dim D [flags]", Short: "Answer ask and tell on standard input, for a program that drives the search", Args: cobra.NoArgs,
		Long: `Keep one search open for a program that evaluates the queries itself, as the Python
package does. Each JSON object on standard input gets one line in reply:

  {"op":"ask"}                       {"ask":[{"id":1,"action":[0,0]}]}
  {"op":"tell","id":1,"reward":0.5}  {}
  {"op":"result"}                    {"result":{"best_reward":0.5,...}}

A tell may have residuals in place of the reward, and inequalities and equalities.
A request that fails gets {"error":"..."}. The command ends with its input.`,
		Example: `  echo '{"op":"ask"}' | violin serve --dim 2 --bounds -1:1`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c := newConsole(cmd)
			s, err := f.byHand(cmd.Context(), c)
			if err != nil {
				return err
			}
			if objective != "" || files != nil {
				s.Objective = identity.Files(files...).With(identity.Facts{"the objective": objective})
			}
			for _, label := range labels {
				name, value, _ := strings.Cut(label, "=")
				s.Labels["label "+name] = value
			}
			optimizer, err := violin.New(s.Settings)
			if err != nil {
				return err
			}
			return errors.Join(s.serve(cmd.Context(), c, optimizer, cmd.InOrStdin()), optimizer.Close())
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&objective, "objective", "", "a `text` that identifies the reward; if it changes, stored results are asked for again, and must agree")
	cmd.Flags().StringArrayVar(&files, "objective-file", nil, "a `file` whose contents count as part of --objective")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "`NAME=VALUE` is kept in the journal, which then refuses another value")
	_ = cmd.Flags().MarkHidden("json") // every reply is JSON; this fails only for an unknown flag
	return cmd
}

func (s *search) serve(ctx context.Context, c *console, optimizer *violin.Optimizer, input io.Reader) error {
	decoder, read := json.NewDecoder(input), make(chan error, 1)
	decoder.DisallowUnknownFields() // a misspelt reward must not pass as a failure
	for {
		var request serveRequest
		go func() { read <- decoder.Decode(&request) }() // so that a signal need not wait for input
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-read:
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return badInput(fmt.Errorf("a request must be a JSON object of op, id, and reward or residuals, inequalities and equalities: %w", err))
			}
		}
		if err := printJSON(c, s.answer(optimizer, request)); err != nil {
			return err
		}
	}
}

func (s *search) answer(optimizer *violin.Optimizer, request serveRequest) (reply serveReply) {
	var err error
	switch request.Op {
	case "ask":
		var queries []violin.Query
		queries, err = optimizer.Ask()
		reply.Ask = s.asked(queries)
	case "tell":
		var told violin.Reply
		if told, err = request.Reply(request.Reward); err == nil {
			err = optimizer.TellReply(request.ID, told)
		}
	case "propose":
		reply.Action, err = s.propose(request.Proposal)
	case "result":
		reply.Result = new(s.report(optimizer.Result()))
	default:
		err = fmt.Errorf("op must be ask, tell or result, not %.40q", request.Op)
	}
	if err != nil {
		return serveReply{Error: oneLine(err), Conflict: errors.As(err, new(*journal.ConflictError))}
	}
	return reply
}
