package params_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/cmd/violin/internal/params"
)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestParameterFiles(t *testing.T) {
	const want = "{[rate depth] [0.0001 -Inf] [0.5 8] [NaN 2.5] [true false] [false false] [[] []]}"
	for _, text := range []string{
		"name,low,high,start,scale\nrate,1e-4,0.5,,log\ndepth,,8,2.5,\n",
		"\ufeffParameter; Min; Max; Initial; Scale; Remarks\r\nrate;0,0001;0,5;;LOG;per step\r\n\r\ndepth;-inf;8;2,5;linear;\r\n",
		"Parameter ranges\nname    low    high   start   scale\nrate    1D-04  0.5            log\ndepth          8      2.5\n",
		"% name,low,high,start,scale\nrate,1e-4,0.5,?,log\ndepth,NaN,8,2.5,NA\n",
		"\"low\" \"high\" \"start\" \"scale\"\n\"rate\" 1e-04 0.5 NA \"log\"\n\"depth\" -Inf 8 2.5 NA\n",
		",low,high,start,scale\nrate,0.0001,0.5,,log\ndepth,,8.0,2.5,\n",
	} {
		if got, err := params.Read(t.Context(), file(t, text), nil); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, word := range map[string]string{
		"name,lo,high\nx,0,1\n": `"lo"`, "name,low,high\nx,2,1\n": "line 2", "name,low\nx,0\nX,1\n": "earlier name", "name,low,scale\nx,0,log\n": "positive",
		"name,low,start\nx,1,0\n": "outside", "name,low\nx,1\ny,one\n": "not a number", "name,low\nreward,1\n": "another name", "low,high\n0,1\n": "column name",
		"name,low\nx,1\nTotal,1\n": "totals", "name,low,high\nx,zero,one\ny,0,1\n": "not a number", "name,low\nx,0,1\ny,0,2\n": "3 fields",
		"name,type\nx,text\n": "real, integer, choice", "name,type\nx,choice\n": "needs its choices", "name,choices\nx,\"a,b\"\n": "with | between",
		"name,choices\nx,a|b|a\n": "repeated", "name,choices\nx,a||b\n": "empty", "name,type,choices\nx,integer,1|2\n": "must be choice",
		"name,low,choices\nx,0,a|b\n": "no bounds", "name,start,choices\nx,c,a|b\n": `"c" is not one of the choices a|b`,
		"name,type,low,high\nx,integer,0.2,0.8\n": "no whole number", "name,type,start\nx,integer,1.5\n": "starts at 1.5", "name,type,high\nx,integer,1e17\n": "2^53",
	} {
		if _, err := params.Read(t.Context(), file(t, text), nil); err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%q gave %v, want an error with %q", text, err, word)
		}
	}
}

func TestAHistoryIsMatchedByNameAndReadsBack(t *testing.T) {
	named := params.Set{Names: []string{"=x", "y"}}
	results, err := named.ReadHistory(t.Context(), file(t, "Y,Reward,=x,who\n2,0.5,1,lab\n4,,3,lab\n"), 2, nil)
	var written strings.Builder
	if err != nil || named.WriteHistory(&written, 2, results) != nil || written.String() != "query,round,reward,'=x,y\n0,0,0.5,1,2\n0,0,,3,4\n" {
		t.Fatalf("got %q, %v", written.String(), err)
	}
	for _, set := range []params.Set{named, {}} {
		if again, err := set.ReadHistory(t.Context(), file(t, written.String()), 2, nil); err != nil || fmt.Sprint(again) != fmt.Sprint(results) {
			t.Errorf("read back %v, %v", again, err)
		}
	}
}

func TestIntegersAndChoices(t *testing.T) {
	const want = "{[the norm batch steps rate] [-Inf -Inf 1 0] [+Inf +Inf 1e+07 1] [1 NaN NaN NaN] [false false true false] [false false true false] [[-l2 none] [16 32 64 128 256] [] []]}"
	var set params.Set
	for _, text := range []string{
		"name,type,choices,start,low,high,scale\nthe norm,choice,-l2|none,none,,,\nbatch,choice,16|32|64|128|256,,,,\nsteps,integer,,,1,1e7,log\nrate,real,,,0,1,\n",
		"Name;Type;Choices;Start;Low;High;Scale\nthe norm;Categorical;'-l2 | none;None;;;\nbatch;;16|32|64|128|256;NA;;;\nsteps;int;NA;;1,0;10000000;log\nrate;;;;0;1;\n",
		"name      type     choices           start  low  high  scale\nthe norm  choice   -l2|none          none\nbatch     choice   16|32|64|128|256\nsteps     integer                           1    1e7   log\nrate      real                              0    1\n",
	} {
		var err error
		if set, err = params.Read(t.Context(), file(t, text), nil); err != nil || fmt.Sprint(set) != want {
			t.Fatalf("%q gave %v, %v", text, set, err)
		}
	}
	results, err := set.ReadHistory(t.Context(), file(t, "rate,steps,batch,the norm,reward\n0.5,2e6,32.0,-L2,1\n1,3,16,none,2\n"), 4, nil)
	if err != nil || string(set.JSON(results[0].Action)) != `["-l2","32",2000000,0.5]` {
		t.Fatalf("got %v, %v", results, err)
	}
	labels := map[string]string{}
	set.Label(labels)
	stored := params.FromLabels(labels, 4)
	var written strings.Builder
	if err := stored.WriteHistory(&written, 4, results); err != nil || written.String() != "query,round,reward,the norm,batch,steps,rate\n0,0,1,'-l2,32,2000000,0.5\n0,0,2,none,16,3,1\n" {
		t.Errorf("wrote %q, %v", written.String(), err)
	}
	if again, err := set.ReadHistory(t.Context(), file(t, written.String()), 4, nil); err != nil || fmt.Sprint(again) != fmt.Sprint(results) {
		t.Errorf("read back %v, %v", again, err)
	}
	for row, want := range map[string]string{"l1,16,3": `column "the norm": "l1" is not one of`, "none,16,2.5": `column "steps": it needs a whole number`} {
		if _, err := set.ReadHistory(t.Context(), file(t, "the norm,batch,steps,rate,reward\n"+row+",0,1\n"), 4, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", row, err)
		}
	}
}

func TestEveryNameHasAVariableThatShellsTake(t *testing.T) {
	set := params.Set{Names: []string{"top-k", "höhe", "hohe", "Δt", "µ₁", "速度", "Áction"}}
	const want = "[[VIOLIN_top_k] [VIOLIN_höhe VIOLIN_hohe_] [VIOLIN_hohe] [VIOLIN_Δt VIOLIN_Deltat] [VIOLIN_µ₁ VIOLIN_mu1] [VIOLIN_速度 VIOLIN_u901Fu5EA6] [VIOLIN_Áction VIOLIN_Action_]]"
	if got := fmt.Sprint(set.Variables()); got != want {
		t.Errorf("got %s", got)
	}
}

func manyParameters(rows int) string {
	var text strings.Builder
	text.WriteString("name,low,high\n")
	for i := range rows {
		fmt.Fprintf(&text, "x%d,-1,1\n", i)
	}
	return text.String()
}

func TestReadingIsLinearAndCanBeStopped(t *testing.T) {
	allocations := func(rows int) float64 {
		path := file(t, manyParameters(rows))
		return testing.AllocsPerRun(1, func() {
			if set, err := params.Read(t.Context(), path, nil); err != nil || len(set.Names) != rows {
				t.Errorf("got %d parameters and %v", len(set.Names), err)
			}
		})
	}
	if few, many := allocations(2000), allocations(20000); many > 11*few {
		t.Errorf("ten times the rows take %v allocations against %v", many, few)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := params.Read(ended, file(t, manyParameters(2)), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBoundsAsTyped(t *testing.T) {
	for text, want := range map[string]string{"-1:1": "[-1 -1] [1 1]", "0:, -2 : 3e0": "[0 -2] [+Inf 3]"} {
		if lower, upper, err := params.Bounds(text, 2); err != nil || fmt.Sprint(lower, upper) != want {
			t.Errorf("%q gave %v %v, %v", text, lower, upper, err)
		}
	}
	for _, text := range []string{"", "-1,1", "0:1,0:1,0:1", "a:1", "nan:1", "0:1:2"} {
		if _, _, err := params.Bounds(text, 2); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestOnlyNumbersDecideTheDecimalMarkOfAHistory(t *testing.T) {
	set, told := params.Set{Names: []string{"index"}}, ""
	results, err := set.ReadHistory(t.Context(), file(t, "index,runs,reward\n1,\"3,4\",2.125\n"), 1, func(text string) { told = text })
	if err != nil || results[0].Action[0] != 1 || results[0].Reward != 2.125 || !strings.HasSuffix(told, `the columns ["runs"]`) {
		t.Errorf("got %v, %q and %v", results, told, err)
	}
}

func TestAFaultyFirstConstraintIsNotDropped(t *testing.T) {
	set, err := params.Read(t.Context(), file(t, "name,start\na,0\nb,0\n"), func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range []string{"#DIV/0!", "1/2"} {
		if all, err := set.ReadLinear(t.Context(), file(t, "a,b,high\n"+cell+",1,1\n2,3,4\n5,6,7\n"), 2, func(string) {}); err == nil {
			t.Errorf("%s gives %v", cell, all)
		}
	}
}
