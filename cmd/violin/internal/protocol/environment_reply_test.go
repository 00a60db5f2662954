package protocol

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func TestSpecs(t *testing.T) {
	const open = "{2 [-Inf 0] [+Inf 1] 9 []}"
	for line, want := range map[string]string{
		`{"observation_dim":2,"action_low":[-Infinity,0],"action_high":[Infinity,1],"horizon":9,"name":"inf \" NaN"}`: open,
		`{"observation_dim":2.0,"action_low":[null,0],"action_high":[null,1],"horizon":9e0}`:                          open,
		`{"observation_dim":2,"action_low":["-inf",0],"action_high":[1e999,1],"horizon":9}`:                           open,
		`{"observation_dim":2,"action_low":[-inf,0],"action_high":[inf,1],"horizon":9}`:                               open,
		`{"observation_dim":2,"actions":3,"horizon":9}`:                                                               "discrete",
		`{"observation_dim":2,"action_low":[0],"action_high":[1]}`:                                                    "horizon",
		`{"observation_dim":2.5,"action_low":[0],"action_high":[1],"horizon":9}`:                                      "whole observation_dim",
		`{"observation_dim":2,"action_low":[0],"action_high":[1,2],"horizon":9}`:                                      "has 1 and 2",
		`{"observation_dim":2,"action_low":[NaN],"action_high":[1],"horizon":9}`:                                      "bounds NaN and 1",
		`{"observation_dim":2,"action_low":0,"action_high":1,"horizon":9}`:                                            "action_low of the wrong type",
		`{"observation_dim":2,"action_low":[0,0],"action_high":[3,1],"discrete":[1,false],"horizon":9}`:               "[3 1] 9 [true false]} <nil>",
		`{"observation_dim":2,"action_low":[0],"action_high":[null],"discrete":[true],"horizon":9}`:                   "must be whole numbers",
		`{"observation_dim":2,"action_low":[0],"action_high":[3],"discrete":true,"horizon":9}`:                        "discrete of the wrong type",
		`{"error":"no such task"}`: "reports: no such task",
		`Loading...`:               "standard error",
		`null`:                     "not a JSON object",
	} {
		r, err := parse(line)
		got := fmt.Sprint(err)
		if err == nil {
			spec, err := r.spec()
			got = fmt.Sprint(spec, err)
		}
		if !strings.Contains(got, want) || want == open && !strings.HasSuffix(got, "<nil>") {
			t.Errorf("%s gave %s, want %s", line, got, want)
		}
	}
}

func TestSteps(t *testing.T) {
	for line, want := range map[string]string{
		`{"observation":[1,-2.5e1],"reward":3,"terminated":true,"truncated":false}`: "[1 -25] 3 true false",
		`{"observation":[-nan,null],"reward":-Infinity,"truncated":1}`:              "[NaN NaN] -Inf false true",
		`{"observation":[1],"reward":[[ -0.5 ]],"terminated":[true]}`:               "[1] -0.5 true false",
		`{"observation":[1],"reward":[1,2]}`:                                        "[1,2] is not a number",
		`{"observation":[1],"reward":[]}`:                                           "[] is not a number",
		`{"observation":[[1,2]],"reward":0}`:                                        "[1,2] is not a number",
		`{"observation":[1],"reward":0,"terminated":"False"}`:                       "neither true nor false",
	} {
		r, err := parse(line)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(floatsOf(r.Observation, math.NaN()), *r.Reward, r.Terminated, r.Truncated)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", line, got, want)
		}
	}
}
