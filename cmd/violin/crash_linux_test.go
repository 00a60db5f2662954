package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/violin"
)

func init() {
	// logged notes each query in a file before it answers. A file that its command line named would count as a part of it.
	roles["logged"] = func(args []string) {
		log, err := os.OpenFile(args[0]+".calls", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
		if err != nil {
			panic(err)
		}
		answer(func(_ int, a []float64) string {
			_, _ = fmt.Fprintln(log, a)
			time.Sleep(time.Millisecond)
			return fmt.Sprint(hill(a))
		})
	}
	// cramped is violin on a disk with little room.
	roles["cramped"] = func(args []string) {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 3000, Max: 3000}); err != nil {
			panic(err)
		}
		os.Args = append(os.Args[:1], args...)
		main()
	}
}

func lineCount(path string) int {
	text, _ := os.ReadFile(path) // a missing file has none
	return bytes.Count(text, []byte("\n"))
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting until", what)
		}
	}
}

func TestAHundredKillsLoseNothing(t *testing.T) {
	const kills, flags = 100, "optimize --dim 20 --budget 1500 --bounds -1:1 --json --out "
	whole, broken, stem := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "log")
	log := stem + ".calls"
	want := decode[searchReport](t, invoke(t, flags+whole+" --", self("hill")...), 0)
	random := rand.New(rand.NewPCG(1, 1))
	for range kills {
		asked, stored := lineCount(log), max(0, lineCount(journalPath(broken))-1)
		p, target := start(t, flags+broken+" --", self("logged", stem)...), asked+random.IntN(4)
		waitUntil(t, "the run goes on", func() bool { return lineCount(log) >= target || lineCount(journalPath(broken)) > want.Queries })
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		_ = p.Process.Kill()
		p.finish()
		if lost := lineCount(log) - asked - (max(0, lineCount(journalPath(broken))-1) - stored); lost > 1 {
			t.Fatalf("a kill lost %d queries", lost)
		}
	}
	got := decode[searchReport](t, invoke(t, flags+broken+" --", self("logged", stem)...), 0)
	same := bytes.Equal(backendtest.Must(os.ReadFile(journalPath(whole)))(t), backendtest.Must(os.ReadFile(journalPath(broken)))(t))
	if !same || !slices.Equal(got.BestAction, want.BestAction) || lineCount(log) > want.Queries+kills {
		t.Errorf("after %d evaluations got %+v, want %+v", lineCount(log), got, want)
	}
}

func TestAFullDiskGivesAnErrorAndAJournalThatResumes(t *testing.T) {
	folder := t.TempDir()
	line := "optimize --dim 3 --budget 60 --json --out " + folder + " --"
	if o := invoke(t, "cramped "+line, self("hill")...); o.status != 1 || !strings.Contains(o.stderr, "still holds all earlier results") {
		t.Fatal(o)
	}
	kept := backendtest.Must(violin.ReadJournal(journalPath(folder)))(t)
	got, want := decode[searchReport](t, invoke(t, line, self("hill")...), 0), decode[searchReport](t, invoke(t, "optimize --dim 3 --budget 60 --json --", self("hill")...), 0)
	if len(kept) < 10 || !slices.Equal(got.BestAction, want.BestAction) {
		t.Errorf("from %d results got %+v, want %+v", len(kept), got, want)
	}
}

func running(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func TestCtrlCPrintsTheBestAndLeavesNoProcess(t *testing.T) {
	pids := filepath.Join(t.TempDir(), "pids")
	script := `trap '' TERM INT; read a; echo 7; read a; sleep 1000 & echo $$ $! > "$0"; wait`
	p := start(t, "optimize --dim 2 --budget 9 --json -- sh -c", script, pids)
	waitUntil(t, "the second query is under way", func() bool { return lineCount(pids) > 0 })
	_ = p.Process.Signal(os.Interrupt)
	if r := decode[searchReport](t, p.finish(), 130); r.BestReward != 7 || r.Stopped != "interrupted" || r.Queries != 1 {
		t.Errorf("got %+v", r)
	}
	waitUntil(t, "the children have gone", func() bool {
		return !slices.ContainsFunc(strings.Fields(string(backendtest.Must(os.ReadFile(pids))(t))), running)
	})
}

func TestASilentProgramGetsAHintAboutFlushing(t *testing.T) {
	notices := filepath.Join(t.TempDir(), "notices")
	args := self(strings.Fields("optimize --dim 2 --budget 9 -- sleep 1000")...)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = backendtest.Must(os.Create(notices))(t)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "there is a notice", func() bool { return lineCount(notices) > 0 })
	_, _ = cmd.Process.Signal(os.Interrupt), cmd.Wait()
	if text := backendtest.Must(os.ReadFile(notices))(t); !bytes.Contains(text, []byte("flush")) {
		t.Errorf("got %q", text)
	}
}

func TestAKilledRunLeavesNoProcess(t *testing.T) {
	pids := filepath.Join(t.TempDir(), "pids")
	script := `trap '' TERM; read a; sleep 1000 >/dev/null 2>&1 & echo $$ $! > "$0"; wait`
	p := start(t, "optimize --dim 2 --budget 9 -- sh -c", script, pids)
	waitUntil(t, "the query is under way", func() bool { return lineCount(pids) > 0 })
	_ = p.Process.Kill()
	p.finish()
	waitUntil(t, "the children have gone", func() bool { return !slices.ContainsFunc(strings.Fields(string(fileBytes(t, pids))), running) })
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	for _, line := range []string{"optimize", "optimize --fresh"} {
		invoke(t, line+" --dim 1 --budget 1 -- cat /dev/zero").refused(t, exitFailed, "more than 64 MB")
	}
}

func TestAShellScriptGetsParametersWithAnyName(t *testing.T) {
	o := invoke(t, "optimize --fresh --budget 1 --json --params "+write(t, "name,start\nhöhe,2\nα,5\n")+" -- sh -c", `echo "$VIOLIN_hohe$VIOLIN_alpha"`)
	if r := decode[searchReport](t, o, 0); r.BestReward != 25 || !strings.Contains(o.stderr, "α in VIOLIN_alpha") {
		t.Errorf("got %+v", o)
	}
}

func TestSIGTERMStopsTheReadingOfParameters(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "params.csv")
	if err := syscall.Mkfifo(pipe, 0o666); err != nil {
		t.Fatal(err)
	}
	p := start(t, "optimize --budget 1 --params "+pipe+" -- true")
	unfinished := backendtest.Must(os.OpenFile(pipe, os.O_WRONLY, 0))(t) // which waits for the reader
	defer func() { _ = unfinished.Close() }()
	_ = p.Process.Signal(syscall.SIGTERM)
	p.finish().refused(t, exitInterrupted, "interrupted")
}
