// Package sweep runs one command over a grid of flags and seeds, on this machine or
// as a Slurm job array. Each run has a folder, and is finished once that holds its
// result, so a sweep that is started again does only what is missing.
package sweep

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/lockfile"
)

const (
	// version is that of sweep.json.
	version    = 1
	maxRuns    = 100000
	headerFile = "sweep.json"
)

// Axis is a flag, without its dashes, and the values that it takes.
type Axis struct {
	Flag   string
	Values []string
}

// ParseGrid reads axes of the form flag=a,b,c. Within a value, \, is a comma.
func ParseGrid(texts []string) (grid []Axis, err error) {
	for _, text := range texts {
		flag, list, found := strings.Cut(text, "=")
		axis := Axis{Flag: strings.TrimLeft(flag, "-")}
		if !found || axis.Flag == "" || slices.ContainsFunc(grid, func(a Axis) bool { return a.Flag == axis.Flag }) {
			return nil, fmt.Errorf("%q must have the form flag=a,b,c, and each flag may have one list", text)
		}
		// No argument can hold a NUL, so that stands in for a comma.
		for value := range strings.SplitSeq(strings.ReplaceAll(list, `\,`, "\x00"), ",") {
			if value = strings.ReplaceAll(value, "\x00", ","); value == "" || slices.Contains(axis.Values, value) {
				return nil, fmt.Errorf("%q has a value that is empty or repeated", text)
			}
			axis.Values = append(axis.Values, value)
		}
		grid = append(grid, axis)
	}
	return grid, nil
}

// Spec describes a sweep.
type Spec struct {
	Folder string
	// Command holds the arguments that all runs share.
	Command   []string
	Grid      []Axis
	FirstSeed uint64
	Seeds     int
	// OutFile, if the command's --out takes a file, is its name in the run's folder.
	OutFile string
}

// Run is one point of the grid with one seed.
type Run struct {
	Folder string   `json:"folder"`
	Args   []string `json:"args"`
	// Values holds a value for each axis.
	Values []string `json:"-"`
	Seed   uint64   `json:"-"`
	// Inputs identifies the program and the files that the run is made from.
	Inputs identity.Facts `json:"-"`
}

// Runs lists the runs, with the seeds varying fastest and then the last axis.
func (s Spec) Runs() (runs []Run, err error) {
	points := [][]string{nil}
	for _, axis := range s.Grid {
		var longer [][]string
		for _, point := range points {
			for _, value := range axis.Values {
				longer = append(longer, append(slices.Clip(point), value))
			}
		}
		if points = longer; len(points) > maxRuns {
			break
		}
	}
	if s.Seeds < 1 || s.Seeds > maxRuns/len(points) {
		return nil, fmt.Errorf("a sweep needs at least one seed, and at most %d runs", maxRuns)
	}
	dash := slices.Index(append(slices.Clip(s.Command), "--"), "--")
	for _, point := range points {
		for i := range uint64(s.Seeds) {
			r := Run{Values: point, Seed: s.FirstSeed + i}
			var settings, flags []string
			for j, axis := range s.Grid {
				settings = append(settings, axis.Flag+"="+point[j])
			}
			slices.Sort(settings)
			settings = append(settings, fmt.Sprint("seed=", r.Seed))
			r.Folder = filepath.Join(s.Folder, "runs", folderName(settings))
			for _, setting := range append(settings, "out="+filepath.Join(r.Folder, s.OutFile), "json") {
				flags = append(flags, "--"+setting)
			}
			if r.Args = slices.Concat(s.Command[:dash], flags, s.Command[dash:]); !utf8.ValidString(strings.Join(r.Args, " ")) {
				return nil, fmt.Errorf("the arguments %q are not valid UTF-8", r.Args)
			}
			runs = append(runs, r)
		}
	}
	return runs, nil
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9=.+-]`)

// folderName is readable, valid on any file system, and differs for different settings.
func folderName(settings []string) string {
	const longest = 100
	var parts []string
	for _, setting := range settings {
		parts = append(parts, unsafeInName.ReplaceAllString(setting, "_"))
	}
	name := strings.Join(parts, ",")
	if len(name) > longest || strings.Contains(name, "_") {
		sum := sha256.Sum256([]byte(strings.Join(settings, "\x00")))
		name = fmt.Sprintf("%.*s,%x", longest, name, sum[:6])
	}
	return name
}

type header struct {
	Version int      `json:"version"`
	Command []string `json:"command"`
}

// Open claims the sweep's folder until release is called. It refuses one that holds
// the results of another command.
func (s Spec) Open() (release func(), err error) {
	if err := os.MkdirAll(s.Folder, 0o777); err != nil {
		return nil, err
	}
	path := filepath.Join(s.Folder, headerFile)
	if release, err = lockfile.Try(path + ".lock"); errors.Is(err, lockfile.ErrHeld) {
		return nil, fmt.Errorf("another sweep is using %s", s.Folder)
	} else if err != nil {
		return nil, err
	}
	stored, err := readJSON[header](path, version)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = writeJSON(path, header{version, s.Command})
	case err == nil && !slices.Equal(stored.Command, s.Command):
		err = fmt.Errorf("%s holds a sweep of %q; use the same command or another folder", s.Folder, stored.Command)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// readJSON reads a file that has a version, up to the latest.
func readJSON[T any](path string, latest int) (value T, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	var stated struct{ Version int }
	if json.Unmarshal(text, &stated) == nil && stated.Version > latest {
		return value, fmt.Errorf("%s has format version %d, and this release reads up to %d", path, stated.Version, latest)
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

func writeJSON[T any](path string, value T) error {
	return atomicfile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func writeText(path, text string) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}
