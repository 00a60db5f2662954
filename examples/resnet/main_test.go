package main

import "testing"

func TestLearnsTheStripes(t *testing.T) {
	if got := accuracy(1, 500, 8, nil); !(got > 0.8) {
		t.Errorf("the accuracy is %v", got)
	}
}
