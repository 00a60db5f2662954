package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/violin/violin/cmd/violin/internal/problem"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
)

// answer plays a reward program.
func answer(reply func(count int, action []float64) string) {
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<24)
	for count := 1; lines.Scan(); count++ {
		var action []float64
		if err := json.Unmarshal(lines.Bytes(), &action); err != nil {
			panic(err)
		}
		fmt.Println(reply(count, action))
	}
}

func hill(action []float64) (value float64) {
	for i, a := range action {
		value -= float64(i+1) * (math.Cosh(a-0.3) - 1)
	}
	return value
}

func init() {
	roles["hill"] = func([]string) { answer(func(_ int, a []float64) string { return fmt.Sprint(hill(a)) }) }
	roles["say"] = func(args []string) { answer(func(int, []float64) string { return args[0] }) }
	roles["quit"] = func([]string) {}
	// faulty works until its ninth query.
	roles["faulty"] = func(args []string) {
		answer(func(count int, a []float64) string {
			if count == 9 && args[0] == "hang" {
				time.Sleep(time.Hour)
			} else if count == 9 {
				os.Exit(len(args) - 1)
			}
			return fmt.Sprint(hill(a))
		})
	}
	roles["variables"] = func(args []string) {
		rate, _ := strconv.ParseFloat(os.Getenv("VIOLIN_learning_rate"), 64)
		if fmt.Println("some chatter"); args[0] == `a "b" $HOME` {
			fmt.Println(1 + math.Pow(math.Log10(rate)+4, 2))
		}
	}
	roles["problem"] = func(args []string) {
		dim, _ := strconv.Atoi(args[1])
		seed, _ := strconv.ParseUint(args[2], 10, 64)
		p, err := problem.New(args[0], problem.Options{Dim: dim, Seed: seed})
		if err != nil {
			panic(err)
		}
		answer(func(_ int, a []float64) string { return fmt.Sprint(p.Mean(a)) })
	}
}

func numbers(t *testing.T, action json.RawMessage) []float64 {
	return decode[[]float64](t, outcome{stdout: string(action)}, 0)
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnotherProcessGivesTheSameRunAsABuiltInProblem(t *testing.T) {
	for _, model := range []string{"--model net --radius 1", "--model auto"} {
		flags := " --dim 100 --budget 300 --ridge 1 --seed 3 --json " + model
		want := decode[runReport](t, invoke(t, "run sparse-net"+flags), 0)
		got := decode[searchReport](t, invoke(t, "optimize"+flags+" --workers 3 --sync --", self("problem", "sparse-net", "100", "3")...), 0)
		if !slices.Equal(got.BestAction, want.BestAction) || got.BestReward != want.BestReward || got.Queries > 300 || want.ShareOfGain < 0.99 {
			t.Errorf("%s: optimize reached %v, and run %v, which is %v of the gain", model, got.BestReward, want.BestReward, want.ShareOfGain)
		}
	}
}

func TestFaultsGetOneClearLine(t *testing.T) {
	const optimize = "optimize --dim 2 --budget 20 "
	for _, c := range []struct {
		line    string
		command []string
		status  int
		text    string
	}{
		{optimize, nil, 2, "no command"}, {optimize + "-- no-such-program", nil, 2, "no-such-program"},
		{optimize + "--", self("quit"), 1, "without replying"}, {optimize + "--", self("say", "hello"), 1, `"hello", which is not a number`},
		{optimize + "--", self("faulty", "exit"), 1, "after 8 replies"}, {"optimize --dim 2 --budget 99 --", self("say", "nan"), 1, "in a row"},
		{optimize + "--bogus --", self("hill"), 2, "--bogus"}, {"optimize --dim 2 --", self("hill"), 2, "budget"}, {"optimize --budget 2 --", self("hill"), 2, "--dim"},
		{optimize + "--bounds 1:0 --", self("hill"), 2, "bounds"}, {optimize + "--start 1,2,3 --", self("hill"), 2, "--start"},
		{optimize + "--model tree --", self("hill"), 2, "tree"}, {optimize + "--activation step --", self("hill"), 2, "step"},
		{optimize + "--params missing.csv --", self("hill"), 2, "missing.csv"}, {optimize + "--device tpu --", self("hill"), 2, "tpu"},
		{optimize + "--out " + write(t, "") + " --", self("hill"), 2, "not a directory"},
		{"run", nil, 2, "sparse-net"}, {"run sparse", nil, 2, "unknown problem"}, {"run saddle --dim 0", nil, 2, "--dim"}, {"run saddle --budget 0", nil, 2, "budget"},
		{"run sparse-net --dim 99999999999", nil, 2, "of memory"}, {"run sparse-net --width 99999999999", nil, 2, "of memory"}, {"optimise", nil, 2, "optimize"},
		{"bench step --width 0", nil, 2, "at least 1"}, {"bench step --dim 100000 --width 1000000", nil, 2, "TB of memory"}, {"bench stop", nil, 2, "step"},
		{"tell --out nowhere 1 2", nil, 2, "cannot be opened"},
	} {
		t.Run(c.text, func(t *testing.T) { invoke(t, c.line, c.command...).refused(t, c.status, c.text) })
	}
}

func TestCrashesAndTimeoutsCountAsFailures(t *testing.T) {
	for _, command := range [][]string{self("faulty", "exit", "badly"), self("faulty", "hang")} {
		r := decode[searchReport](t, invoke(t, "optimize --dim 2 --budget 15 --timeout 3 --json --", command...), 0)
		if r.Queries != 15 || r.Failures < 1 || float64(r.BestReward) != hill(numbers(t, r.BestAction)) {
			t.Errorf("%v gave %+v", command[1:], r)
		}
	}
}

func TestAFreshCommandGetsNamedParameters(t *testing.T) {
	file := write(t, "name,low,high,scale\nlearning rate,1e-6,1,log\n")
	r := decode[searchReport](t, invoke(t, "optimize --fresh --minimize --stop-at 1.0001 --budget 40 --json --params "+file+" --", self("variables", `a "b" $HOME`)...), 0)
	if r.Stopped != "reached" || numtest.Far(numbers(t, r.BestAction)[0]/1e-4, 1, 0.05) || r.Parameters[0] != "learning rate" {
		t.Errorf("got %+v", r)
	}
}

func TestAskAndTellShareTheJournalWithOptimize(t *testing.T) {
	folder := t.TempDir()
	flags := " --dim 2 --bounds -1:1 --json --out " + folder
	for range 3 {
		for _, q := range decode[askReport](t, invoke(t, "ask --budget 25"+flags), 0).Ask {
			if o := invoke(t, fmt.Sprint("tell --out ", folder, " ", q.ID, " ", hill(numbers(t, q.Action)))); o != (outcome{}) {
				t.Fatal(o)
			}
		}
	}
	invoke(t, "tell --out "+folder+" 1 5").refused(t, 0, "stands")
	invoke(t, "tell --out "+folder+" 99 5").refused(t, 2, "not been asked")
	invoke(t, "ask --seed 1"+flags).refused(t, 2, "seed")
	want := decode[searchReport](t, invoke(t, "optimize --budget 25 --dim 2 --bounds -1:1 --json --", self("hill")...), 0)
	if got := decode[searchReport](t, invoke(t, "optimize --budget 25"+flags+" --", self("hill")...), 0); !slices.Equal(got.BestAction, want.BestAction) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	exported := invoke(t, "export --out "+folder).stdout
	warm := decode[searchReport](t, invoke(t, "optimize --budget 1 --dim 2 --json --warm-start "+write(t, exported)+" --", self("say", "-9")...), 0)
	if strings.Count(exported, "\n") != 26 || !slices.Equal(warm.BestAction, want.BestAction) {
		t.Errorf("a warm start gave %+v from\n%s", warm, exported)
	}
}

func TestRunComparesAndWritesItsFiles(t *testing.T) {
	folder := t.TempDir()
	r := decode[runReport](t, invoke(t, "run sparse-net --dim 300 --compare --json --out "+folder), 0)
	if r.Stopped != "reached" || r.ShareOfGain < 0.99 || len(r.Compare) != 2 || !r.Compare[0].Reached || r.Compare[0].Queries <= *r.QueriesToTarget {
		t.Errorf("got %+v", r)
	}
	read := func(name string) string { return string(backendtest.Must(os.ReadFile(filepath.Join(folder, name)))(t)) }
	if strings.Count(read("trace.csv"), "\n") != r.Queries+1 || read("trace.png")[1:4] != "PNG" || read("regret.png")[1:4] != "PNG" {
		t.Error("the trace does not match the run")
	}
	if noisy := decode[runReport](t, invoke(t, "run noisy-linear --dim 5 --json"), 0); noisy.Stopped != "reached" || numtest.Far(float64(noisy.BestReward), 1, 0.01) {
		t.Errorf("under noise, got %+v", noisy)
	}
}
