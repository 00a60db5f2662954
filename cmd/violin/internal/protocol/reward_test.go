package protocol_test

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/violin/violin/cmd/violin/internal/protocol"
)

func TestReplies(t *testing.T) {
	nan := math.NaN()
	for line, want := range map[string]float64{"1": 1, "-2.5e-3": -0.0025, "+.5": 0.5, "nan": nan, "NaN": nan, "-nan": nan, "-inf": nan, "Infinity": nan, "1e999": nan,
		"np.float64(0.25)": 0.25, "tensor([0.2500])": 0.25, "[1.]": 1, "[1] 0.25": 0.25, "ans = 0.2500": 0.25, "0.25D+00": 0.25, "\u22120.25": -0.25,
		"-nan(ind)": nan, "1.#INF": nan, "[1] NA": nan, "None": nan, "null": nan, "np.float32(inf)": nan,
	} {
		if got, err := protocol.ParseReply(line); err != nil || got != want && !(math.IsNaN(got) && math.IsNaN(want)) {
			t.Errorf("%q gave %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"", "1 2", "1,5", "[1]", "0x10", "1_000", "loss: 3", "[1] 1 2", "[0.5, 1.5]", "True"} {
		if got, err := protocol.ParseReply(line); err == nil {
			t.Errorf("%q was read as %v", line, got)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add("-1.5e3")
	f.Add("nan")
	f.Fuzz(func(t *testing.T, line string) {
		x, err := protocol.ParseReply(line)
		if err != nil || math.IsNaN(x) {
			return
		}
		if again, err := protocol.ParseReply(strconv.FormatFloat(x, 'g', -1, 64)); err != nil || again != x || math.IsInf(x, 0) {
			t.Errorf("%q gave %v, and then %v, %v", line, x, again, err)
		}
	})
}

func TestRepliesWithLists(t *testing.T) {
	for line, want := range map[string]string{
		"[0.5]": "{0.5 [] [] []}", "[1, -2.5e0]": "{0 [1 -2.5] [] []}", "[ 1.  -2.5]": "{0 [1 -2.5] [] []}", "[np.float64(1.0), nan]": "{0 [1 NaN] [] []}",
		`{"reward": 2, "inequalities": [-1, NaN], "equalities": [0.5]}`: "{2 [] [-1 NaN] [0.5]}", `{'residuals': [np.float64(3.0)]}`: "{NaN [3] [] []}", `{"reward":null}`: "{NaN [] [] []}",
	} {
		if got, err := protocol.ParseWhole(line); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q gave %v, %v", line, got, err)
		}
	}
	for _, line := range []string{"[]", "[1] 1 2", "[INFO started]", "[1. 2. ... 3.]", "[1,,2]", "[[1, 2]]", "{}", `{"inequalities":[1]}`, `{"reward":1,"inequality":[1]}`, `{"reward":1,"residuals":[1]}`, `{"reward":"1"}`, `{"reward":1} 2`} {
		if got, err := protocol.ParseWhole(line); err == nil {
			t.Errorf("%q was read as %v", line, got)
		}
	}
}
