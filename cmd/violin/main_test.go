package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The test binary also plays the command itself, and the users' programs that it starts.
const playVariable = "VIOLIN_TEST_PLAY"

// roles holds the programs that tests start. Test files add theirs in init.
var roles = map[string]func(args []string){}

func TestMain(m *testing.M) {
	if os.Getenv(playVariable) == "" {
		_ = os.Setenv(playVariable, "1")
		m.Run()
	} else if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
	} else {
		main()
	}
}

// self returns the command line that plays a role, or violin itself.
func self(args ...string) []string {
	path, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return append([]string{path}, args...)
}

type outcome struct {
	stdout, stderr string
	status         int
}

// process is violin, running.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs violin with the words of the line, and then more arguments as they are.
func start(t *testing.T, line string, more ...string) *process {
	t.Helper()
	args := self(append(strings.Fields(line), more...)...)
	p := &process{Cmd: exec.CommandContext(t.Context(), args[0], args[1:]...)}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *process) finish() outcome {
	_ = p.Wait() // the status tells
	return outcome{p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
}

func invoke(t *testing.T, line string, more ...string) outcome {
	t.Helper()
	return start(t, line, more...).finish()
}

// decode requires the exit status, and returns the one JSON object on standard output.
func decode[Report any](t *testing.T, o outcome, status int) (report Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &report); err != nil || o.status != status {
		t.Fatalf("status %d, want %d; %v\nstdout: %.500s\nstderr: %s", o.status, status, err, o.stdout, o.stderr)
	}
	return report
}

// refused requires the exit status, and one line on standard error that holds the text.
func (o outcome) refused(t *testing.T, status int, text string) {
	t.Helper()
	if o.status != status || strings.Count(o.stderr, "\n") != 1 || !strings.Contains(o.stderr, text) {
		t.Errorf("status %d and %q, want %d and one line with %q", o.status, o.stderr, status, text)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for pending := commands(); len(pending) > 0; pending = append(pending[1:], pending[0].Commands()...) {
		if !strings.Contains(pending[0].Example, "violin "+pending[0].CommandPath()) {
			t.Errorf("%s has no example of itself", pending[0].CommandPath())
		}
	}
}
