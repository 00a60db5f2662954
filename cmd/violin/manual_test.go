package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/cmd/violin/internal/params"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/violin"
)

const mixedParameters = "name,type,low,high,choices\nrate,real,0,1,\nsteps,integer,1000000,1000009,\nmethod,choice,,,adam|sgd|lion\n"

// mixed is an action of mixedParameters. It does not decode unless steps is a JSON integer.
type mixed struct {
	rate   float64
	steps  int
	method string
}

func (m *mixed) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&m.rate, &m.steps, &m.method})
}

func (m mixed) reward() float64 {
	return map[string]float64{"adam": 1, "sgd": 2, "lion": 3}[m.method] - squared(m.rate-0.3) - math.Abs(float64(m.steps-1000007))
}

func init() {
	roles["low"] = func([]string) { fmt.Println(-99) }
	roles["mixed"] = func([]string) {
		var m mixed
		for decoder := json.NewDecoder(os.Stdin); decoder.Decode(&m) == nil; {
			if variable, fresh := os.LookupEnv("VIOLIN_steps"); fresh && (variable != fmt.Sprint(m.steps) || os.Getenv("VIOLIN_method") != m.method) {
				return
			}
			fmt.Println(m.reward())
		}
	}
}

func TestIntegersAndChoicesKeepTheirTypesThroughout(t *testing.T) {
	folder, file := t.TempDir(), write(t, mixedParameters)
	flags := " --params " + file + " --out " + folder
	if asked := invoke(t, "ask"+flags).stdout; !strings.HasPrefix(asked, "query,rate,steps,method\n1,0.5,1000005,adam\n") {
		t.Errorf("ask printed %q", asked)
	}
	decode[searchReport](t, invoke(t, "optimize --budget 4 --json --fresh"+flags+" --", self("mixed")...), 0)
	r := decode[searchReport](t, invoke(t, "optimize --budget 20 --json"+flags+" --", self("mixed")...), 0)
	best := decode[mixed](t, outcome{stdout: string(r.BestAction)}, 0)
	if best.reward() != float64(r.BestReward) || r.Failures > 0 || !bytes.Equal(r.RecommendedAction, r.BestAction) || r.RecommendedReward != r.BestReward || r.StandardError != 0 {
		t.Errorf("got %+v", r)
	}
	history := write(t, invoke(t, "export --out "+folder).stdout)
	printed := invoke(t, "optimize --budget 1 --params "+file+" --warm-start "+history+" --", self("low")...)
	if want := fmt.Sprintf("steps %d method %s queries", best.steps, best.method); !strings.Contains(strings.Join(strings.Fields(printed.stdout), " "), want) {
		t.Errorf("a warm start gave %+v, want %s", printed, want)
	}
	invoke(t, "ask --out "+folder+" --params "+write(t, strings.Replace(mixedParameters, "adam|sgd", "sgd|adam", 1))).refused(t, exitBadInput, "choice names")
}

func TestARecommendationIsShownUnderNoise(t *testing.T) {
	s := search{parameters: params.Set{Names: []string{"x", "y"}, Choices: [][]string{nil, {"a", "b"}}}}
	r := s.report(violin.Result{BestAction: []float64{1, 0}, BestReward: 9, RecommendedAction: []float64{2, 1}, RecommendedReward: 7, StandardError: 0.25})
	const want = "[[best reward 9] [  x 1] [  y a] [recommended reward 7, estimated with a standard error of 0.25] [  x 2] [  y b]]"
	if got := fmt.Sprint(r.rows(true)[:6]); got != want {
		t.Errorf("got %s", got)
	}
}

func TestSimultaneousTellsAllSucceed(t *testing.T) {
	folder := t.TempDir()
	ask := "ask --dim 30 --probes 8 --json --out " + folder
	var queries []askedQuery
	for told := 0; len(queries) < 8; told += len(queries) {
		for _, q := range queries {
			invoke(t, fmt.Sprint("tell --out ", folder, " ", q.ID, " ", hill(numbers(t, q.Action))))
		}
		if queries = decode[askReport](t, invoke(t, ask), 0).Ask; told > 50 {
			t.Fatal("no round has 8 queries")
		}
	}
	queries, all := queries[:8], []*process{start(t, ask)}
	for _, q := range queries {
		all = append(all, start(t, fmt.Sprint("tell --out ", folder, " ", q.ID, " ", -q.ID)))
	}
	for _, p := range all {
		if o := p.finish(); o.status != 0 {
			t.Error(o)
		}
	}
	results := backendtest.Must(violin.ReadJournal(journalPath(folder)))(t)
	for _, q := range queries {
		if !slices.ContainsFunc(results, func(o violin.Observation) bool { return o.ID == q.ID && o.Reward == float64(-q.ID) }) {
			t.Errorf("the result of query %d is lost", q.ID)
		}
	}
}

func TestServe(t *testing.T) {
	serve := func(requests string) outcome {
		args := self("serve", "--budget", "1", "--params", write(t, mixedParameters))
		p := &process{Cmd: exec.CommandContext(t.Context(), args[0], args[1:]...)}
		if p.Stdin, p.Stdout, p.Stderr = strings.NewReader(requests), &p.stdout, &p.stderr; p.Start() != nil {
			t.Fatal("it cannot start")
		}
		return p.finish()
	}
	const want = `{"ask":[{"id":1,"action":[0.5,1000005,"adam"]}]}
{"error":"query 9 has not been asked"}
{}
{"error":"op must be ask, tell or result, not \"stop\""}
{"ask":[]}
{"result":{"best_reward":-2.5,"best_action":[0.5,1000005,"adam"],`
	o := serve(`{"op":"ask"} {"op":"tell","id":9} {"op":"tell","id":1,"reward":-2.5} {"op":"stop"} {"op":"ask"} {"op":"result"}`)
	if o.status != 0 || !strings.HasPrefix(o.stdout, want) {
		t.Errorf("got %+v", o)
	}
	serve(`{"op":"tell","id":1,"value":3}`).refused(t, exitBadInput, `"value"`)
}

func squared(x float64) float64 { return x * x }
