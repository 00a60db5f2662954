package main

import "testing"

func TestTheClaimsHoldOnVariedNoisyProblems(t *testing.T) {
	tallies, err := check(t.Context(), 0, 100)
	if err != nil {
		t.Fatal(err)
	}
	if all := tallies[len(kinds)]; !all.holds() || all.better < all.runs/2 {
		t.Errorf("got %+v", all)
	}
}
