package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/violin/violin/violin"
)

func TestACertificateSpeaksOfAMinimumWhenThatIsSought(t *testing.T) {
	certificate := &violin.Certificate{Answer: violin.Yes, Curvature: violin.Interval{Low: -3, High: -2}}
	for minimize, want := range map[bool][2]string{false: {"local maximum yes", "top eigenvalue -3 to -2"}, true: {"local minimum yes", "least eigenvalue 2 to 3"}} {
		var s search
		s.Minimize = minimize
		r := s.report(violin.Result{Certificate: certificate})
		if got := fmt.Sprint(r.rows(false)); !strings.Contains(got, want[0]) || !strings.Contains(got, want[1]) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
