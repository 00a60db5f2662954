package cpu

import (
	"sync/atomic"
	"testing"
	"time"
)

type counting []atomic.Int32

func (c counting) task(_, index int) { c[index].Add(1) }

func TestWorkersDoEachTaskOnce(t *testing.T) {
	for round := range 3000 {
		counts := make(counting, 1+round%37)
		team.run(counts, len(counts), 1+round%9)
		for i := range counts {
			if got := counts[i].Load(); got != 1 {
				t.Fatalf("round %d did task %d %d times", round, i, got)
			}
		}
		if round%100 == 0 {
			time.Sleep(2 * longestSpin)
		}
	}
}

// The clock is simulated: two workers, and jobs that take 20 us on both.
func TestHelpersSpinOnlyInProportionToTheirWork(t *testing.T) {
	const share, jobs = 20 * time.Microsecond, 100000
	for _, gap := range []time.Duration{1, 9, 30, 100, 5000} {
		gap *= time.Microsecond
		var b spinBudget
		var now, spun, patience time.Duration
		helped := 0
		for range jobs {
			now, spun = now+gap, spun+min(gap, patience)
			alone := b.resting(now)
			if now += share; alone {
				now += share
			} else {
				helped++
			}
			patience = b.earn(now, share, alone)
		}
		if spun > jobs*share/2 {
			t.Errorf("with gaps of %v a helper spun for %v, beside %v of work", gap, spun, jobs*share)
		}
		if gap < share/2 && helped < jobs*99/100 {
			t.Errorf("with gaps of %v only %d jobs of %d had help", gap, helped, jobs)
		}
	}
}
