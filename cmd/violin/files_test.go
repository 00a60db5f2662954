package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/file/identity"
)

func init() {
	// centred FILE is a reward that is greatest at the number in the file.
	roles["centred"] = func(args []string) {
		text, _ := os.ReadFile(args[0])
		centre, _ := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		answer(func(_ int, a []float64) string { return fmt.Sprint(-(a[0] - centre) * (a[0] - centre)) })
	}
}

func rewrite(t *testing.T, path, text string) {
	backendtest.Must(0, os.WriteFile(path, []byte(text), 0o666))(t)
}

// Each command runs once, and is then given each file that it wrote as an input.
func TestNoCommandReplacesAnInput(t *testing.T) {
	t.Chdir(filepath.Dir(putFile(t, "data.csv", "x,y,value\n"+strings.Repeat("1,2,3\n2,1,5\n0,1,4\n", 5))))
	rewrite(t, "earlier.csv", "x,y,reward\n0,0,-1\n")
	hill, slider := " -- "+self()[0]+" hill", " -- "+self()[0]+" slider log none"
	for i, c := range []struct{ line, input string }{
		{"train IN --epochs 1 --width 2 --out OUT/m.safetensors", "data.csv"},
		{"eval 0/m.safetensors IN --out OUT/p.csv", "data.csv"},
		{"spectrum IN data.csv --top 1 --probes 2 --out OUT/v.npz --density OUT/d.png", "0/m.safetensors"},
		{"run saddle --model auto --dim 2 --budget 9 --warm-start IN --out OUT", "earlier.csv"},
		{"optimize --dim 2 --budget 9 --model net --out OUT" + hill + " --surrogate=IN", "data.csv"},
		{"rl --episodes 1 --eval-episodes 0 --width 2 --ensemble 1 --out OUT" + slider + " IN", "data.csv"},
		{"sweep --out OUT --grid warm-start=IN optimize --dim 2 --budget 3" + hill, "earlier.csv"},
		{"sweep --out OUT train --epochs 1 --width 2 IN", "data.csv"},
	} {
		out := strconv.Itoa(i)
		run := func(input string) outcome {
			return invoke(t, strings.NewReplacer(" IN", " "+input, "=IN", "="+input, "OUT", out).Replace(c.line))
		}
		if o := run(c.input); o.status != 0 {
			t.Fatalf("%s: %+v", c.line, o)
		}
		backendtest.Must(0, filepath.WalkDir(out, func(path string, entry fs.DirEntry, err error) error {
			// Journals are only appended to. A run at another point of a grid is not this sweep's to write.
			if err != nil || entry.IsDir() || strings.HasSuffix(path, ".jsonl") || strings.HasSuffix(path, ".lock") || strings.Contains(path, "warm-start") {
				return err
			}
			before := fileBytes(t, path)
			if run(path).refused(t, exitBadInput, "would replace the input"); !bytes.Equal(fileBytes(t, path), before) {
				t.Errorf("%s changed %s", c.line, path)
			}
			return nil
		}))(t)
	}
	for _, link := range [][2]string{{"4/model.safetensors", "link"}, {"4", "folder"}} {
		backendtest.Must(0, os.Symlink(link[0], link[1]))(t)
	}
	backendtest.Must(0, os.Link("4/trace.csv", "hard"))(t)
	rewrite(t, "4/trace.csv.123.tmp", "x,y,reward\n0,0,-1\n")
	for _, flags := range []string{"--start-model link --out 4", "--start-model 4/model.safetensors --out ./folder/", "--warm-start hard --out 3/../4", "--warm-start folder/trace.csv.123.tmp --out 4"} {
		invoke(t, "optimize --dim 2 --budget 9 "+flags+hill).refused(t, exitBadInput, "would replace the input")
	}
	rewrite(t, "3/hessian.csv", "a model")
	invoke(t, "bench hessian 3/hessian.csv --out 3").refused(t, exitBadInput, "would replace the input")
	// The default method writes no model.
	rewrite(t, "0/model.safetensors", "kept")
	decode[searchReport](t, invoke(t, "optimize --dim 2 --budget 3 --json --out 0"+hill+" 0/model.safetensors"), 0)
}

func TestOptimizeChecksAChangedProgram(t *testing.T) {
	centre, out := putFile(t, "centre", "0.5"), t.TempDir()
	run := func() outcome {
		return invoke(t, "optimize --dim 1 --budget 9 --json --out "+out+" --", self("centred", centre)...)
	}
	first, trace := decode[searchReport](t, run(), 0), fileBytes(t, filepath.Join(out, "trace.csv"))
	rewrite(t, centre, "-0.5")
	run().refused(t, exitBadInput, "another objective: "+centre+" has changed")
	// So is a journal of a release that kept no facts.
	backendtest.Must(0, os.Remove(journalPath(out)+identity.Suffix))(t)
	if run().refused(t, exitBadInput, "another objective"); !bytes.Equal(fileBytes(t, filepath.Join(out, "trace.csv")), trace) {
		t.Error("a refused run changed the trace")
	}
	rewrite(t, centre, "0.50\n")
	mended := run()
	if mended.refused(t, 0, "agree with the stored results"); decode[searchReport](t, mended, 0).BestReward != first.BestReward {
		t.Errorf("got %+v", mended)
	}
}

func checkSweepOfAChangedProgram(t *testing.T, line string) {
	centre, out := putFile(t, "centre", "0.5"), t.TempDir()
	run := func() outcome {
		return invoke(t, line+" --json --metric seconds --out "+out+" optimize --dim 1 --budget 9 --", self("centred", centre)...)
	}
	first := decode[sweepReport](t, run(), 0)
	rewrite(t, centre, "-0.5")
	for range 2 {
		if o := run(); o.status != exitBadInput || o.stdout != "" || !strings.Contains(o.stderr, "another objective") {
			t.Errorf("a changed program gave %+v", o)
		}
	}
	for _, c := range []struct {
		text    string
		started int
	}{{"0.5", 0}, {"0.50", 1}, {"0.50", 0}} {
		rewrite(t, centre, c.text)
		if r := decode[sweepReport](t, run(), 0); r.Started != c.started || r.Points[0].Median != first.Points[0].Median {
			t.Errorf("%+v gave %+v, after %+v", c, r, first)
		}
	}
}

func TestSweepChecksChangedInputs(t *testing.T) {
	checkSweepOfAChangedProgram(t, "sweep")
	text, out := "x,value\n"+strings.Repeat("1,3\n2,5\n", 5), t.TempDir()
	data := putFile(t, "data.csv", text)
	run := func() outcome { return invoke(t, "sweep --json --out "+out+" train --epochs 1 --width 2", data) }
	decode[sweepReport](t, run(), 0)
	rewrite(t, data, text+"3,9\n")
	run().refused(t, exitBadInput, data+" has changed")
	if rewrite(t, data, text); decode[sweepReport](t, run(), 0).Started != 0 {
		t.Error("the same data was trained on again")
	}
}
