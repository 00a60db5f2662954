// Package identity records what defines an objective, so that a resumed run can tell
// whether its stored results may belong to another.
package identity

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/violin/violin/internal/sys/atomicfile"
)

const (
	// Suffix follows a journal's name in that of the file with its objective's facts.
	Suffix = ".objective"
	// version is that of the file.
	version = 1
)

// Facts maps each part of an objective, such as a file's name, to a digest of it.
type Facts map[string]string

// Changed names the first of these facts that no longer holds, or returns "". A fact that only now has
// does not count: it is most likely a file that the program has written.
func (f Facts) Changed(now Facts) string {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if now[name] != f[name] {
			return name
		}
	}
	return ""
}

// With returns the union of two sets of facts.
func (f Facts) With(more Facts) Facts {
	all := Facts{}
	maps.Copy(all, f)
	maps.Copy(all, more)
	return all
}

type document struct {
	Version int   `json:"version"`
	Facts   Facts `json:"facts"`
}

// Save writes the facts to a file.
func (f Facts) Save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(document{version, f}) })
}

// Load returns the facts in a file, or nil if it is missing, damaged or of a later version.
func Load(path string) Facts {
	var d document
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &d) != nil || d.Version != version {
		return nil
	}
	return d.Facts
}

// Doubt says why the results in a journal must be checked before they serve the given objective,
// or returns "" if they need not be.
func Doubt(journal string, now Facts) string {
	stored := Load(journal + Suffix)
	if stored == nil {
		return "the journal does not say which objective it is for"
	} else if name := stored.Changed(now); name != "" {
		return name + " has changed"
	}
	return ""
}

// OrSelf returns the given facts, or else those of this process. Those are only a hint, so
// a journal that has no facts takes them unchecked.
func OrSelf(journal string, given Facts) (Facts, error) {
	switch {
	case len(given) > 0 || journal == "":
		return given, nil
	case Load(journal+Suffix) == nil:
		return self(), self().Save(journal + Suffix)
	}
	return self(), nil
}
