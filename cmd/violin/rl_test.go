package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func init() { roles["slider"] = playSlider }

// playSlider is an environment in which a point is pushed to 0. It logs each reset to
// the file args[0], and in its third episode shows the fault args[1].
func playSlider(args []string) {
	log, err := os.OpenFile(args[0], os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		panic(err)
	}
	position, resets, fault := 0.0, 0, args[1]
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			Op     string
			Seed   int32
			Action []float64
		}
		if err := json.Unmarshal(lines.Bytes(), &request); err != nil {
			panic(err)
		}
		switch {
		case request.Op == "spec" && fault == "discrete":
			fmt.Println(`{"observation_dim":1,"actions":2,"horizon":5}`)
		case request.Op == "spec" && fault == "whole":
			fmt.Println(`{"observation_dim":1,"action_low":[-1],"action_high":[1],"discrete":[true],"horizon":5}`)
		case request.Op == "step" && fault == "whole" && request.Action[0] != math.Trunc(request.Action[0]):
			os.Exit(4)
		case request.Op == "spec":
			fmt.Println(`{"observation_dim":1,"action_low":[-1],"action_high":[1],"horizon":5}`)
		case request.Op == "reset":
			position, resets = math.Sin(float64(request.Seed)), resets+1
			_, _ = fmt.Fprintln(log, request.Seed)
			fmt.Printf("{\"observation\":[%v]}\n", position)
		case resets == 3 && fault == "dies":
			os.Exit(3)
		case resets == 3 && fault == "hangs":
			time.Sleep(time.Minute)
		case resets == 3 && fault == "long":
			fmt.Println(`{"observation":[1,2],"reward":0}`)
		default:
			position += request.Action[0]
			fmt.Printf("{\"observation\":[%v],\"reward\":%v,\"terminated\":false,\"truncated\":false}\n", position, -position*position)
		}
	}
}

type sliderRun struct{ out, log string }

func newSliderRun(t *testing.T) sliderRun {
	return sliderRun{filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "log")}
}

func (s sliderRun) start(t *testing.T, flags, fault string) *process {
	return start(t, "rl --json --episodes 4 --eval-episodes 3 --width 16 "+flags, append([]string{"--out", s.out, "--"}, self("slider", s.log, fault)...)...)
}

func (s sliderRun) resets() []string {
	text, _ := os.ReadFile(s.log) // none, if it is missing
	return strings.Fields(string(text))
}

// resume checks that a run which failed in its third episode ends as a whole one does. The program has
// been mended, so a stored episode is played again first.
func (s sliderRun) resume(t *testing.T, want rlReport, wantResets []string) {
	t.Helper()
	got := decode[rlReport](t, s.start(t, "", "none").finish(), 0)
	if resets := s.resets(); got.rlScore != want.rlScore || !slices.Contains(resets[:2], resets[3]) || !slices.Equal(slices.Concat(resets[:2], resets[4:]), wantResets) {
		t.Errorf("the resumed run gave %+v with the resets %v, want %+v with %v", got, resets, want, wantResets)
	}
}

func TestRLOnAProgram(t *testing.T) {
	whole := newSliderRun(t)
	want := decode[rlReport](t, whole.start(t, "", "none").finish(), 0)
	resets := whole.resets()
	if want.Episodes != 4 || want.Steps != 20 || !(want.MeanReturn > -0.1) || !slices.Equal(resets[4:], []string{"0", "1", "2"}) { // doing nothing earns -2.6
		t.Fatalf("got %+v with the resets %v", want, resets)
	}
	t.Run("saved policy", func(t *testing.T) {
		policy := filepath.Join(whole.out, "policy.safetensors")
		got := decode[rlReport](t, invoke(t, "rl --json --eval-episodes 3 --policy", append([]string{policy, "--"}, self("slider", newSliderRun(t).log, "none")...)...), 0)
		if got.MeanReturn != want.MeanReturn || got.Episodes != 0 {
			t.Errorf("got %+v, want the return %v", got, want.MeanReturn)
		}
		invoke(t, "rl lqr --policy", policy).refused(t, exitBadInput, "the policy maps 1 observations to 1 actions")
	})
	for fault, text := range map[string]string{"dies": "exit status 3", "long": "the observation has length 2", "hangs": "did not reply within 2s"} {
		t.Run(fault, func(t *testing.T) {
			s := newSliderRun(t)
			o := s.start(t, "--timeout 2", fault).finish()
			o.refused(t, exitFailed, text)
			if got := decode[rlReport](t, o, exitFailed); got.Episodes != 2 || !strings.Contains(o.stderr, "keeps the episodes so far (2)") {
				t.Errorf("got %+v and %q", got, o.stderr)
			}
			s.resume(t, want, resets)
		})
	}
	for name, signal := range map[string]os.Signal{"killed": os.Kill, "interrupted": os.Interrupt} {
		t.Run(name, func(t *testing.T) {
			s := newSliderRun(t)
			p := s.start(t, "", "hangs")
			for deadline := time.Now().Add(time.Minute); len(s.resets()) < 3 && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
			}
			if err := p.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if o := p.finish(); signal == os.Interrupt && o.status != exitInterrupted {
				t.Errorf("status %d", o.status)
			}
			s.resume(t, want, resets)
		})
	}
	newSliderRun(t).start(t, "", "discrete").finish().refused(t, exitBadInput, "is marked in the list discrete")
	whole.start(t, "--seed 1", "none").finish().refused(t, exitBadInput, "it was started with seed")
}

// A whole step of -1, 0 or 1 brings the point within a half of 0, where it earns about -0.4. Standing still earns -2.5.
func TestRLWithADiscreteAction(t *testing.T) {
	out, program := t.TempDir(), append([]string{"--"}, self("slider", newSliderRun(t).log, "whole")...)
	got := decode[rlReport](t, invoke(t, "rl --json --steps 58 --width 32 --ensemble 2 --compare --out", append([]string{out}, program...)...), 0)
	if got.Episodes != 12 || got.Steps != 58 || got.Compare[0].Steps != 58 || !(got.MeanReturn > -1) {
		t.Errorf("got %+v", got)
	}
	saved := decode[rlReport](t, invoke(t, "rl --json --policy", append([]string{filepath.Join(out, "policy.safetensors")}, program...)...), 0)
	if saved.MeanReturn != got.MeanReturn {
		t.Errorf("the saved policy earns %v, want %v", saved.MeanReturn, got.MeanReturn)
	}
}

func TestRLCompares(t *testing.T) {
	out := t.TempDir()
	got := decode[rlReport](t, invoke(t, "rl lqr --json --compare --compare-episodes 200 --out", out), 0)
	rival := got.Compare[0]
	if got.Episodes != 10 || !(got.MeanReturn > 1.01**got.Optimum) || rival.Episodes != 200 || !(*rival.ShareOfGain > 0 && *rival.ShareOfGain < *got.ShareOfGain) {
		t.Errorf("got %+v against %+v", got, rival)
	}
	curve, err := os.ReadFile(filepath.Join(out, "curve.csv"))
	if _, missing := os.Stat(filepath.Join(out, "curve.png")); err != nil || missing != nil || strings.Count(string(curve), "\n") != 211 {
		t.Errorf("the curve has %d lines: %v, %v", strings.Count(string(curve), "\n"), err, missing)
	}
	var earned, predicted float64 // the system is linear, so the model is exact
	if _, err := fmt.Sscanf(strings.Split(string(curve), "\n")[10], "ViOlin,10,%g,%g", &earned, &predicted); err != nil || !(math.Abs(predicted/earned-1) < 0.01) {
		t.Errorf("the last episode earned %v, and %v was predicted: %v", earned, predicted, err)
	}
	if o := invoke(t, "rl lqr --out", out); o.status != 0 || !strings.Contains(o.stdout, fmt.Sprintf("%.5g", float64(got.MeanReturn))) {
		t.Errorf("the table is %+v", o)
	}
}

func TestRLRefusesBadFlags(t *testing.T) {
	for line, text := range map[string]string{
		"": "takes one environment", "lqr -- true": "takes one environment", "cartpole": "unknown environment", "--": "no command", "-- ./absent": "cannot run",
		"lqr --episodes 0": "at least 1", "lqr --steps 0": "at least 1", "lqr --eval-episodes -1": "negative", "lqr --dim 3": "only to the example", "example --dim 0": "at least 1",
		"example --dim 100000000": "memory", "lqr --ensemble 0": "at least 1", "pendulum --width 9000000000000": "memory", "lqr --policy absent": "absent",
		"lqr --policy p --episodes 3": "only evaluates", "lqr --compare-episodes 3": "goes with --compare", "lqr --out rl.go": "not a directory",
	} {
		invoke(t, "rl "+line).refused(t, exitBadInput, text)
	}
}
