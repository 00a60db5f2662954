package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/violin/violin/internal/file/identity"
)

// The files in a run's folder that say what it was made from.
const (
	inputsFile = "inputs.json"
	// doubtFile holds the inputs that the result has yet to be checked against. It does not count until then.
	doubtFile = "inputs-unchecked.json"
)

// Review compares each stored result's inputs with the present ones. A run whose inputs have changed is
// unfinished again if its command can check its own journal, and is otherwise refused.
func Review(runs []Run, checksItself bool) error {
	for _, r := range runs {
		if !r.hasResult() {
			continue
		}
		var err error
		stored := identity.Load(r.path(inputsFile))
		switch changed := stored.Changed(r.Inputs); {
		case changed != "" && !checksItself:
			return fmt.Errorf("%s has changed since the run %s was made from it; use another folder", changed, r.Folder)
		case changed != "":
			err = r.Inputs.Save(r.path(doubtFile))
		case stored == nil && len(r.Inputs) > 0:
			err = errors.Join(r.Inputs.Save(r.path(inputsFile)), r.remove(doubtFile))
		default:
			err = r.remove(doubtFile)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Doubted reports whether the run has a result that has not passed its check against changed inputs.
func (r Run) Doubted() bool {
	_, err := os.Stat(r.path(doubtFile))
	return err == nil
}

// noteInputs records what a run that is about to start is made from.
func (r Run) noteInputs() error {
	if r.Doubted() && r.hasResult() {
		return nil
	} else if err := r.remove(doubtFile); err != nil || len(r.Inputs) == 0 {
		return err
	}
	return r.Inputs.Save(r.path(inputsFile))
}

// finish stores a result. A run that has passed its check keeps the time that it first took.
func (r Run) finish(result string) error {
	if !r.Doubted() {
		return writeText(r.path(resultFile), result+"\n")
	}
	fields, err := readJSON[map[string]json.RawMessage](r.path(resultFile), version)
	seconds := fields["seconds"]
	if err := cmp.Or(err, json.Unmarshal([]byte(result), &fields)); err != nil {
		return err
	}
	fields["seconds"] = seconds
	if err := writeJSON(r.path(resultFile), fields); err != nil {
		return err
	}
	return os.Rename(r.path(doubtFile), r.path(inputsFile))
}

func (r Run) remove(name string) error {
	if err := os.Remove(r.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Outputs returns the files that the sweep may replace, with all that its runs' folders hold.
func (s Spec) Outputs(runs []Run) (paths []string) {
	for _, name := range []string{headerFile, jobFile, runsTable, summaryTable, plotFile, filepath.Join(logFolder, scriptFile)} {
		paths = append(paths, filepath.Join(s.Folder, name))
	}
	for _, r := range runs {
		entries, _ := os.ReadDir(r.Folder) // a new run has no folder
		for _, entry := range entries {
			paths = append(paths, r.path(entry.Name()))
		}
	}
	return paths
}
