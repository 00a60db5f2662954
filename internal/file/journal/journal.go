// Package journal is an append-only file of JSON lines that survives a crash at
// any moment: a header, and then records that are each synced before they count.
package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/lockfile"
)

// Search is the format of a search's journal.
const Search = "violin journal"

// version returns that of a format which this build writes, and the latest that it reads.
func version(format string) int {
	if format == Search {
		return 2
	}
	return 1
}

// Header is the first line.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Settings holds what a resumed run must not change.
	Settings map[string]string `json:"settings"`
}

// ConflictError says that a journal cannot serve this run.
type ConflictError struct{ Path, Cause string }

func (e *ConflictError) Error() string { return e.Path + ": " + e.Cause }

// Journal is a file open for appending records of type R.
type Journal[R any] struct {
	path   string
	file   *os.File
	unlock func()
	length int64 // of the whole lines
}

// Open returns the journal at path and its records, making it with the header and
// the first records if it does not exist. It refuses a second writer, and a header
// that differs.
func Open[R any](path string, header Header, first ...R) (j *Journal[R], records []R, err error) {
	j = &Journal[R]{path: path}
	if err := makeFolder(path); err != nil {
		return nil, nil, err
	}
	if j.unlock, err = lockfile.Try(path + ".lock"); errors.Is(err, lockfile.ErrHeld) {
		return nil, nil, &ConflictError{path, "another run is writing to it"}
	} else if err != nil {
		return nil, nil, err
	}
	if records, err = j.open(header, first); err != nil {
		return nil, nil, errors.Join(err, j.Close())
	}
	return j, records, nil
}

// AwaitTurn queues the writers that open a journal only for a moment, so that they do not
// refuse one another. A writer that holds it for a whole run takes no turn, and is not waited for.
func AwaitTurn(ctx context.Context, path string) (done func(), err error) {
	if err := makeFolder(path); err != nil {
		return nil, err
	}
	return lockfile.Wait(ctx, path+".turn.lock")
}

func makeFolder(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return &ConflictError{path, "its folder cannot be made: " + err.Error()}
	}
	return nil
}

func (j *Journal[R]) open(header Header, first []R) ([]R, error) {
	header.Version = version(header.Format)
	if _, err := os.Stat(j.path); errors.Is(err, os.ErrNotExist) {
		if err := create(j.path, header, first); err != nil {
			return nil, fmt.Errorf("cannot start the journal: %w", err)
		}
	}
	var err error
	if j.file, err = os.OpenFile(j.path, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	stored, records, length, err := Parse[R](j.file, header.Format)
	if err != nil {
		return nil, &ConflictError{j.path, err.Error()}
	}
	for _, key := range slices.Sorted(maps.Keys(header.Settings)) {
		// A setting that is newer than the journal cannot contradict it.
		if was, known := stored.Settings[key]; known && was != header.Settings[key] {
			return nil, &ConflictError{j.path, fmt.Sprintf("it was started with %s %q, not %q; use the same settings or another folder", key, was, header.Settings[key])}
		}
	}
	j.length = length
	return records, j.file.Truncate(length)
}

func create[R any](path string, header Header, first []R) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		err := encoder.Encode(header)
		for i := 0; err == nil && i < len(first); i++ {
			err = encoder.Encode(first[i])
		}
		return err
	})
}

// Read returns the header and records of a journal, which a run may be writing.
func Read[R any](path, format string) (Header, []R, error) {
	file, err := os.Open(path)
	if err != nil {
		return Header{}, nil, err
	}
	defer func() { _ = file.Close() }()
	header, records, _, err := Parse[R](file, format)
	if err != nil {
		return header, nil, &ConflictError{path, err.Error()}
	}
	return header, records, nil
}

// ReadHeader returns the first line of a journal of any format.
func ReadHeader(path string) (header Header, err error) {
	file, err := os.Open(path)
	if err != nil {
		return header, &ConflictError{path, "it cannot be opened: " + errors.Unwrap(err).Error()}
	}
	defer func() { _ = file.Close() }()
	line, _ := bufio.NewReader(file).ReadBytes('\n') // a fault leaves a line that does not parse
	if json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &header) != nil {
		return header, &ConflictError{path, "line 1 is not the header of a journal"}
	}
	return header, nil
}

// Append returns once the records are on the disk. After an error the journal
// holds what it did before. A nil journal accepts anything.
func (j *Journal[R]) Append(records ...R) error {
	if j == nil || len(records) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, record := range records {
		if err := json.NewEncoder(&lines).Encode(record); err != nil {
			return err
		}
	}
	_, err := j.file.WriteAt(lines.Bytes(), j.length)
	if err == nil {
		err = j.file.Sync()
	}
	if err != nil {
		_ = j.file.Truncate(j.length) // if this fails too, the next Open drops the torn line
		return fmt.Errorf("cannot extend the journal, which still holds all earlier results: %w", err)
	}
	j.length += int64(lines.Len())
	return nil
}

// Close lets another writer in. A nil journal is ignored.
func (j *Journal[R]) Close() error {
	if j == nil {
		return nil
	}
	var err error
	if j.file != nil {
		err = j.file.Close()
		j.file = nil
	}
	j.unlock()
	return err
}
