// Package protocol speaks to users' programs, a line at a time: as a reward, or as an
// environment that exchanges JSON objects.
package protocol

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/violin/violin/cmd/violin/internal/params"
	"github.com/violin/violin/internal/sys/child"
	"github.com/violin/violin/violin"
)

// Reward runs a copy of the program for each evaluation that is under way at once.
type Reward struct {
	child.Command
	// Fresh starts the program anew for each query.
	Fresh bool
	// Parameters gives the coordinates their types, and their names in a fresh program's environment.
	Parameters params.Set

	mutex    sync.Mutex
	idle     []*child.Process
	answered bool // some copy has given a reply
}

// Evaluate is a violin.Problem. Once the program has shown that it works, a crash
// counts as a failed evaluation and the next query starts it again.
func (r *Reward) Evaluate(ctx context.Context, action []float64) (violin.Reply, error) {
	request := r.Parameters.JSON(action)
	var reply string
	var err error
	if r.Fresh {
		reply, err = r.runOnce(ctx, request, action)
	} else {
		reply, err = r.exchange(ctx, request)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	exit := new(child.ExitError)
	switch {
	case errors.As(err, &exit) && exit.Cause != nil && r.answered:
		r.Notice(fmt.Sprintf("%s crashed (%v); that evaluation counts as failed", exit.Name, exit.Cause))
		return violin.Reply{Reward: math.NaN()}, nil
	case errors.Is(err, context.DeadlineExceeded) && !r.answered:
		r.Notice(fmt.Sprintf("%s timed out before its first reply; %s", r.Args[0], child.FlushHint))
		return violin.Reply{}, err
	case err != nil:
		return violin.Reply{}, err
	}
	whole, err := ParseWhole(reply)
	if err != nil {
		return whole, fmt.Errorf("%s %w", r.Args[0], err)
	}
	if !r.answered && len(whole.Residuals) > 0 {
		r.Notice(fmt.Sprintf("%s replies with %d residuals, so the reward is their sum of squares", r.Args[0], len(whole.Residuals)))
	}
	r.answered = true
	return whole, nil
}

func (r *Reward) exchange(ctx context.Context, request []byte) (string, error) {
	p, err := r.take()
	if err != nil {
		return "", err
	}
	reply, err := p.Exchange(ctx, request)
	if err != nil {
		p.Kill()
		return "", err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.idle = append(r.idle, p)
	return reply, nil
}

func (r *Reward) take() (*child.Process, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if last := len(r.idle) - 1; last >= 0 {
		p := r.idle[last]
		r.idle = r.idle[:last]
		return p, nil
	}
	return r.Start()
}

// runOnce returns the last line that a fresh program prints.
func (r *Reward) runOnce(ctx context.Context, request []byte, action []float64) (string, error) {
	p, err := child.Command{Args: r.Args, Stderr: r.Stderr}.Start(r.environment(action)...)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	p.Send(request, true)
	return p.LastLine(ctx)
}

// mostVariables keeps within the systems' limits on the size of the environment.
const mostVariables = 1000

func (r *Reward) environment(action []float64) []string {
	if len(action) > mostVariables {
		return nil
	}
	cells := r.Parameters.Cells(action)
	environment := []string{params.ActionVariable + "=" + strings.Join(cells, " ")}
	for i, variables := range r.Parameters.Variables() {
		for _, variable := range variables {
			environment = append(environment, variable+"="+cells[i])
		}
	}
	return environment
}

// VariableHint says where a fresh program finds its parameters, if that is not where their
// names suggest, and is otherwise empty.
func (r *Reward) VariableHint() string {
	if !r.Fresh {
		return ""
	} else if len(r.Parameters.Names) > mostVariables {
		return fmt.Sprintf("more than %d parameters get no environment variables; they are on the program's standard input", mostVariables)
	}
	var places []string
	for i, variables := range r.Parameters.Variables() {
		if len(variables) > 1 {
			places = append(places, r.Parameters.Names[i]+" in "+variables[1])
		}
	}
	if places == nil {
		return ""
	}
	return "a shell script finds " + strings.Join(places, ", ")
}

// Close stops every copy.
func (r *Reward) Close() {
	var group sync.WaitGroup
	for _, p := range r.idle {
		group.Go(p.Close)
	}
	group.Wait()
	r.idle = nil
}
