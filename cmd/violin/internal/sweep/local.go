package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/violin/violin/internal/sys/child"
)

// The files in a run's folder, beside the command's own.
const (
	resultFile  = "result.json"
	failureFile = "failure.txt"
	logFile     = "log.txt"
)

func (r Run) path(name string) string { return filepath.Join(r.Folder, name) }

// Name identifies the run to people.
func (r Run) Name() string { return filepath.Base(r.Folder) }

// Finished reports whether the run has a result that counts.
func (r Run) Finished() bool { return r.hasResult() && !r.Doubted() }

func (r Run) hasResult() bool {
	text, _ := os.ReadFile(r.path(resultFile))
	return json.Valid(text)
}

// Failure says why the latest attempt at a run gave no result, if that is known.
func (r Run) Failure() string {
	text, _ := os.ReadFile(r.path(failureFile))
	return strings.TrimSpace(string(text))
}

// Missing returns the runs that have no result.
func Missing(runs []Run) []Run { return slices.DeleteFunc(slices.Clone(runs), Run.Finished) }

// prepare makes the run's folder, forgets an earlier failure, and notes the inputs if they are known.
func (r Run) prepare() error {
	if err := os.MkdirAll(r.Folder, 0o777); err != nil {
		return err
	}
	return errors.Join(r.remove(failureFile), r.noteInputs())
}

// execute leaves a result or a failure in the run's folder. Its error means that it could do neither.
func (r Run) execute(ctx context.Context, program string, environment ...string) error {
	if err := r.prepare(); err != nil {
		return err
	}
	log, err := os.OpenFile(r.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	var recent tail
	result, err := lastLine(ctx, child.Command{Args: append([]string{program}, r.Args...), Stderr: io.MultiWriter(log, &recent)}, environment)
	switch {
	case err == nil && json.Valid([]byte(result)):
		return r.finish(result)
	case err == nil:
		err = errors.New("it printed no result")
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case recent.message() != "":
		err = fmt.Errorf("%w, after: %s", err, recent.message())
	}
	return writeText(r.path(failureFile), err.Error()+"\n")
}

func lastLine(ctx context.Context, command child.Command, environment []string) (string, error) {
	p, err := command.Start(environment...)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	last, err := p.LastLine(ctx)
	if exit := new(child.ExitError); errors.As(err, &exit) {
		err = exit.Cause
	}
	return last, err
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const kept = 1000
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-kept, 0):]
	return len(p), nil
}

// message returns the last line.
func (t *tail) message() string {
	text := strings.TrimSpace(string(t.text))
	return strings.TrimPrefix(text[strings.LastIndexByte(text, '\n')+1:], "violin: ")
}

// Local does the runs on this machine, so many at once, and shares the cores among
// them. It tells progress, from any goroutine, how many have ended.
func Local(ctx context.Context, program string, runs []Run, jobs int, progress func(ended int)) (err error) {
	jobs = min(jobs, len(runs))
	var group sync.WaitGroup
	var mutex sync.Mutex
	ended := 0
	// next records the outcome of a worker's last run, and gives it another.
	next := func(finished int, failure error) (r Run, more bool) {
		mutex.Lock()
		defer mutex.Unlock()
		ended, err = ended+finished, errors.Join(err, failure)
		if progress(ended); err != nil || ctx.Err() != nil || len(runs) == 0 {
			return r, false
		}
		r, runs = runs[0], runs[1:]
		return r, true
	}
	for range jobs {
		cores := fmt.Sprint("GOMAXPROCS=", max(runtime.GOMAXPROCS(0)/jobs, 1))
		group.Go(func() {
			for r, more := next(0, nil); more; {
				r, more = next(1, r.execute(ctx, program, cores))
			}
		})
	}
	group.Wait()
	return errors.Join(err, ctx.Err())
}
