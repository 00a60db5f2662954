// Package atomicfile replaces a file in one step, so that a crash leaves either
// the old contents or the new.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Write makes the file at path hold what write writes. The file keeps its permissions, and a
// new one follows the umask. It also removes what killed writers of that path have left.
func Write(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		if cause := new(fs.PathError); errors.As(err, &cause) && isTemporary(cause.Path, path) {
			err = cause.Err
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	// The file is whole by now, so a folder that cannot be synced or listed is no fault.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync()
		names, _ := folder.Readdirnames(0)
		for _, name := range names {
			if isTemporary(name, path) {
				_ = os.Remove(filepath.Join(folder.Name(), name))
			}
		}
		_ = folder.Close()
	}
	return nil
}

// Destroys reports whether a Write of path would replace or remove the file input, however the two are spelt or linked.
func Destroys(path, input string) bool {
	same := func(a, b string) bool {
		x, errX := os.Stat(a)
		y, errY := os.Stat(b)
		return errX == nil && errY == nil && os.SameFile(x, y)
	}
	if same(path, input) {
		return true
	}
	target, err := filepath.EvalSymlinks(input)
	return err == nil && isTemporary(target, path) && same(filepath.Dir(target), filepath.Dir(path))
}

var temporarySuffix = regexp.MustCompile(`^\.\d+\.tmp$`)

func isTemporary(name, path string) bool {
	suffix, found := strings.CutPrefix(filepath.Base(name), filepath.Base(path))
	return found && temporarySuffix.MatchString(suffix)
}

func replace(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	mode := 0o666 &^ umask
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
	}
	_ = file.Chmod(mode) // some file systems have no permissions
	if err = errors.Join(fill(file, write), file.Close()); err == nil {
		if err = os.Rename(file.Name(), path); errors.Is(err, fs.ErrNotExist) {
			// A simultaneous writer took ours for a leftover, and counts as the later of the two.
			_, err = os.Stat(path)
		}
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func fill(file *os.File, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 1<<16)
	if err := write(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return file.Sync()
}
