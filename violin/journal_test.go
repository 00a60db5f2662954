package violin_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/violin"
)

func journalWith(t testing.TB, contents []byte) string {
	path := filepath.Join(t.TempDir(), "journal")
	if err := os.WriteFile(path, contents, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAJournalCutAnywhereResumesExactly(t *testing.T) {
	methods(t, boxed(3, 40), func(t *testing.T, s violin.Settings) {
		s.Journal = filepath.Join(t.TempDir(), "journal")
		_, want := history(t, bowl, s)
		whole, random := backendtest.Must(os.ReadFile(s.Journal))(t), rand.New(rand.NewPCG(1, 1))
		for header, i := bytes.IndexByte(whole, '\n')+1, 0; i < 15; i++ {
			cut, calls := whole[:header+random.IntN(len(whole)-header)], 0
			s.Journal = journalWith(t, cut)
			_, got := history(t, func(a []float64) float64 { calls++; return bowl(a) }, s)
			if kept := bytes.Count(cut, []byte("\n")) - 1; !sameHistory(got, want) || kept+calls != s.Budget || !bytes.Equal(backendtest.Must(os.ReadFile(s.Journal))(t), whole) {
				t.Fatalf("cut at byte %d, with %d results, it made %d more queries", len(cut), kept, calls)
			}
		}
	})
}

func TestAJournalRefusesASecondWriterAndOtherSettings(t *testing.T) {
	s := boxed(2, 10)
	s.Journal = filepath.Join(t.TempDir(), "journal")
	refused := func(s violin.Settings, word string) {
		t.Helper()
		if _, err := violin.New(s); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
	first := backendtest.Must(violin.New(s))(t)
	if refused(s, "another run"); first.Close() != nil {
		t.Fatal("the journal did not close")
	}
	other := s
	other.Ridge = 1
	refused(other, "ridge")
	header := string(backendtest.Must(os.ReadFile(s.Journal))(t))
	for word, contents := range map[string]string{
		"version 3": strings.Replace(header, `"version":2`, `"version":3`, 1), "line 2": header + "{oops\n{}\n", "header": "a,b\n",
		"outside": header + `{"kind":"result","id":1,"action":[5,5]}` + "\n",
	} {
		s.Journal = journalWith(t, []byte(contents))
		if refused(s, word); string(backendtest.Must(os.ReadFile(s.Journal))(t)) != contents {
			t.Errorf("the journal that was refused for %q has changed", word)
		}
	}
}

// The sample has a record of every kind. Its queries are not this build's, as after an upgrade.
func TestAVersion1JournalOpensWhole(t *testing.T) {
	s, said := boxed(2, 30), ""
	s.Journal, s.Notice = journalWith(t, backendtest.Must(os.ReadFile("testdata/journal-v1.jsonl"))(t)), func(text string) { said += text }
	stored := backendtest.Must(violin.ReadJournal(s.Journal))(t)
	if len(stored) != 6 || stored[0].Reward != -7 || !math.IsNaN(stored[2].Reward) || stored[4].ID != 4 || stored[5].Action[1] != 0.251 {
		t.Fatalf("read %v", stored)
	}
	calls := 0
	first := maximize(t, func(a []float64) float64 { calls++; return bowl(a) }, s)
	if calls != 25 || first.Queries != 30 || first.Failures != 1 || first.BestReward < -0.01 || !strings.Contains(said, "another build") {
		t.Errorf("got %+v from %d calls, and the notice %q", first, calls, said)
	}
	s.Budget = 35
	if again := maximize(t, func(a []float64) float64 { calls++; return bowl(a) }, s); calls != 30 || again.BestReward < first.BestReward {
		t.Errorf("a larger budget gave %+v from %d calls", again, calls)
	}
}

func FuzzJournal(f *testing.F) {
	sample := backendtest.Must(os.ReadFile("testdata/journal-v1.jsonl"))(f)
	f.Add(sample)
	f.Add(sample[:len(sample)-9])
	f.Fuzz(func(t *testing.T, contents []byte) {
		s := boxed(2, 12)
		s.Journal = journalWith(t, contents)
		before, unreadable := violin.ReadJournal(s.Journal)
		o, err := violin.New(s)
		if err != nil {
			return
		}
		_, err = o.Ask()
		if err := errors.Join(unreadable, err, o.Close()); err != nil {
			t.Fatal(err)
		}
		if after, err := violin.ReadJournal(s.Journal); err != nil || len(after) != len(before) {
			t.Fatalf("%d results became %d; %v", len(before), len(after), err)
		}
	})
}
