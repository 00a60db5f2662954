package recheck

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestExactReplies(t *testing.T) {
	for _, c := range []struct {
		check Check
		reply float64
		want  Verdict
		after int
	}{
		{Check{Stored: 0.3}, math.Nextafter(0.3, 1), Same, 1}, {Check{Stored: 0, Scale: 1}, 1e-16, Same, 1}, {Check{Stored: 1e9}, 1e9 + 0.01, Different, 2},
		{Check{Stored: 1e-20}, 2e-20, Different, 2}, {Check{Stored: 1}, math.NaN(), Different, mostFailures}, {Check{Stored: 1, Noise: 0.4}, 0, Same, 2},
	} {
		got, replies := Open, 0
		for ; got == Open; replies++ {
			got = c.check.Add(c.reply)
		}
		if got != c.want || replies != c.after {
			t.Errorf("%+v gave %v after %d replies", c, got, replies)
		}
	}
}

func TestNoisyReplies(t *testing.T) {
	const trials = 100000
	random := rand.New(rand.NewPCG(1, 2))
	refused := func(shift float64) (share float64) {
		for range trials {
			check, verdict := Check{Stored: random.NormFloat64() + shift}, Open
			for verdict == Open {
				verdict = check.Add(random.NormFloat64())
			}
			if verdict == Different {
				share += 1.0 / trials
			}
		}
		return share
	}
	if same, other := refused(0), refused(12); !(same < 1e-3 && other > 0.95) {
		t.Errorf("it refuses %v of unchanged functions, and %v of those that moved by 12 deviations", same, other)
	}
}
