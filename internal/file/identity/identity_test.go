package identity

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func put(t *testing.T, path, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	stored := Load("testdata/version1.objective")
	t.Chdir(t.TempDir())
	put(t, "sim.py", "abc") // whose SHA-256 is the standard's first example
	if got := stored.Changed(Files("sim.py")); got != "the command line" {
		t.Errorf("%q has changed in %v", got, stored)
	}
}

func TestAProgramIsKnownByAllThatItNames(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TARGET", "1")
	put(t, "src/sim.py", "from parts.cost import f\nopen('data.csv'), open('calls.log', 'a'), os.environ['TARGET']")
	named := []string{"src/parts/cost.py", "data.csv", "my settings.ini", "tables/deep/a.csv", "module.py"}
	for _, path := range append(named, "unrelated.txt", "tables/out/trace.csv") {
		put(t, path, "1")
	}
	facts := func() Facts {
		return Program([]string{"sh", "-c", "python src/sim.py | python -m module", "--settings=my settings.ini", "tables"}, "tables/out")
	}
	stored := facts()
	for _, path := range []string{"calls.log", "unrelated.txt", "tables/out/trace.csv"} {
		if put(t, path, "2"); stored.Changed(facts()) != "" {
			t.Errorf("%s counts as part of the program", path)
		}
	}
	for _, path := range named {
		if put(t, path, "2"); stored.Changed(facts()) != filepath.Clean(path) {
			t.Errorf("a change in %s goes unseen", path)
		}
		put(t, path, "1")
	}
	if t.Setenv("TARGET", "2"); stored.Changed(facts()) != "the environment" {
		t.Error("a change in a variable goes unseen")
	}
}
