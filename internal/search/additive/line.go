package additive

import (
	"cmp"
	"math"
	"slices"
)

const (
	// optimism multiplies the depth of a parabola through a valley, which is too shallow
	// while its knots are far apart.
	optimism = 4
	// Among ripples, one knot in each cycle looks for a new valley and one refines the best.
	// The rest refine while that promises the share worthwhile of the median rise.
	cycle, worthwhile = 8, 1e-5
	// A new valley is sought that is deeper by the share margin of the median rise. STEP
	// itself has a widthPower of 1; less stays nearer the low knots, and was quicker on
	// separable BBOB functions.
	margin, widthPower = 0.01, 0.85
	// fewKnots is how many values must find no other valley before a line is taken to
	// have none. mostKnots ends the search of a line with many.
	fewKnots, mostKnots = 12, 160
	// significant is how many deviations make a difference in cost.
	significant = 4
	// resolution is the least gap between knots, near the rounding of a point.
	resolution = 1e-13
)

// Knot is a value of a coordinate, and how much more it costs than the best.
type Knot struct{ At, Rise float64 }

// Line is what is known of one coordinate's function.
type Line struct {
	Knots    []Knot // in order of At
	Explored int    // how many were tried for another valley
}

func (l *Line) add(k Knot) {
	at, _ := slices.BinarySearchFunc(l.Knots, k, func(a, b Knot) int { return cmp.Compare(a.At, b.At) })
	l.Knots = slices.Insert(l.Knots, at, k)
	for i := 0; k.Rise < 0 && i < len(l.Knots); i++ {
		l.Knots[i].Rise -= k.Rise
	}
}

// valleys counts the knots that are clearly lower than the one before, and no higher than the next.
func (l *Line) valleys(noise float64) (count int) {
	for i, k := range l.Knots {
		if (i == 0 || k.Rise < l.Knots[i-1].Rise-significant*noise) && (i == len(l.Knots)-1 || k.Rise < l.Knots[i+1].Rise-significant*noise || k.Rise == 0) {
			count++
		}
	}
	return count
}

// next returns the value to try in a range, given the deviation of a cost.
func (l *Line) next(low, high, noise float64, rippled bool) (x float64, found bool) {
	n := len(l.Knots)
	first, last := l.Knots[0], l.Knots[n-1]
	switch {
	case n >= mostKnots:
		return 0, false
	case first.At > low && (n < 3 || first.Rise == 0):
		return low, true
	case last.At < high && (n < 3 || last.Rise == 0):
		return high, true
	}
	promise, rises := significant*noise, make([]float64, n)
	for i, k := range l.Knots {
		if rises[i] = k.Rise; i == 0 || i == n-1 {
			continue
		}
		if at, fall := l.bottom(i); optimism*fall-k.Rise > promise {
			x, promise, found = at, optimism*fall-k.Rise, true
		}
	}
	slices.Sort(rises)
	scale, turn := rises[n/2], n%cycle
	if found && (!rippled || promise > worthwhile*scale && turn != 0 || turn == 1) {
		return x, true
	}
	if l.Explored++; !rippled && l.Explored > fewKnots {
		return 0, false
	}
	return l.easiest(margin*scale + noise)
}

// bottom returns the lowest point of a parabola in the valley at knot i, and how far
// it lies below that knot, which is 0 if the knot is in no valley.
func (l *Line) bottom(i int) (at, fall float64) {
	k := l.Knots
	if k[i].Rise > k[i-1].Rise || k[i].Rise > k[i+1].Rise {
		return 0, 0
	}
	// About the best knot, the nearest ones give the best parabola, even if both lie on one side.
	nearest := i
	switch {
	case k[i].Rise > 0:
	case i > 1 && k[i].At-k[i-2].At < k[i+1].At-k[i].At:
		nearest = i - 1
	case i+2 < len(k) && k[i+2].At-k[i].At < k[i].At-k[i-1].At:
		nearest = i + 1
	}
	for _, middle := range []int{nearest, i} {
		a, b, c := k[middle-1], k[middle], k[middle+1]
		slope := (b.Rise - a.Rise) / (b.At - a.At)
		bend := ((c.Rise-b.Rise)/(c.At-b.At) - slope) / (c.At - a.At)
		at = (a.At+b.At)/2 - slope/(2*bend)
		top := at
		for _, beside := range []Knot{k[i-1], k[i+1]} { // a failure teaches the parabola nothing, so bisect
			if half := (k[i].At + beside.At) / 2; math.IsInf(beside.Rise, 1) && (at-half)*(half-k[i].At) > 0 {
				at = half
			}
		}
		if bend > 0 && at > k[i-1].At+resolution && at < k[i+1].At-resolution && math.Abs(at-k[i].At) > resolution {
			return at, bend * (at - k[i].At) * (2*(top-at) + (at - k[i].At))
		}
	}
	return 0, 0
}

// easiest returns the middle of the gap in which the least curvature would take the
// cost a depth below the best. This is the STEP rule.
func (l *Line) easiest(depth float64) (x float64, found bool) {
	least := math.Inf(1)
	for i, b := range l.Knots[1:] {
		a := l.Knots[i]
		low, high := min(a.Rise, b.Rise), max(a.Rise, b.Rise)
		if math.IsInf(high, 1) { // beside a failure, only the other end says anything
			high = low
		}
		if difficulty := (math.Sqrt(low+depth) + math.Sqrt(high+depth)) / math.Pow(b.At-a.At, widthPower); difficulty < least && b.At-a.At > 2*resolution {
			x, least = (a.At+b.At)/2, difficulty
		}
	}
	return x, !math.IsInf(least, 1)
}
