package ir

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// polynomial is a sum of terms in the lengths of axes. In its canonical form no factor
// is 0, and the terms are in graded lexicographic order, the highest first.
type polynomial []term

// term is a factor times the lengths of some axes, whose names are sorted.
type term struct {
	factor int
	axes   []string
}

// firstSymbolic is the Dim of the first polynomial in symbols.
const firstSymbolic Dim = 1 << 60

// symbols numbers the polynomials, so that equal ones are equal Dims in every graph.
var symbols struct {
	sync.RWMutex
	all     []polynomial
	numbers map[string]Dim
}

func (d Dim) terms() polynomial {
	switch {
	case d == 0:
		return nil
	case d < 0:
		return polynomial{{-int(d), []string{RowsName}}}
	case !d.symbolic():
		return polynomial{{int(d), nil}}
	}
	symbols.RLock()
	defer symbols.RUnlock()
	if at := int(d - firstSymbolic); at < len(symbols.all) {
		return symbols.all[at]
	}
	return polynomial{{tooLong, nil}}
}

func (p polynomial) dim() Dim {
	switch p = p.plus(nil); {
	case len(p) == 0:
		return 0
	case len(p) > 1 || p[0].factor < 0:
	case len(p[0].axes) == 0:
		return Dim(min(p[0].factor, tooLong))
	case slices.Equal(p[0].axes, []string{RowsName}):
		return Dim(-p[0].factor)
	}
	key := fmt.Sprintf("%#v", p)
	symbols.Lock()
	defer symbols.Unlock()
	d, found := symbols.numbers[key]
	if !found {
		if symbols.numbers == nil {
			symbols.numbers = map[string]Dim{}
		}
		d = firstSymbolic + Dim(len(symbols.all))
		symbols.all, symbols.numbers[key] = append(symbols.all, p), d
	}
	return d
}

// plus returns the canonical form of p + q.
func (p polynomial) plus(q polynomial) (sum polynomial) {
	all := slices.Concat(p, q)
	slices.SortFunc(all, func(s, t term) int { return cmp.Or(len(t.axes)-len(s.axes), slices.Compare(s.axes, t.axes)) })
	for _, t := range all {
		if last := len(sum) - 1; last >= 0 && slices.Equal(sum[last].axes, t.axes) {
			sum[last].factor = product(1, sum[last].factor+t.factor)
		} else {
			sum = append(sum, term{t.factor, append([]string(nil), t.axes...)})
		}
	}
	return slices.DeleteFunc(sum, func(t term) bool { return t.factor == 0 })
}

func (p polynomial) times(q polynomial) (all polynomial) {
	for _, s := range p {
		for _, t := range q {
			all = append(all, term{product(s.factor, t.factor), slices.Sorted(slices.Values(slices.Concat(s.axes, t.axes)))})
		}
	}
	return all.plus(nil)
}

// over is long division. It fails if that leaves a remainder.
func (p polynomial) over(q polynomial) (quotient polynomial, ok bool) {
	for len(p) > 0 {
		if len(q) == 0 || p[0].factor%q[0].factor != 0 {
			return nil, false
		}
		next := term{p[0].factor / q[0].factor, slices.Clone(p[0].axes)}
		for _, axis := range q[0].axes {
			at := slices.Index(next.axes, axis)
			if at < 0 {
				return nil, false
			}
			next.axes = slices.Delete(next.axes, at, at+1)
		}
		quotient, p = append(quotient, next), p.plus(q.times(polynomial{{-next.factor, next.axes}}))
	}
	return quotient, true
}

func (p polynomial) String() string {
	parts := make([]string, len(p))
	for i, t := range p {
		factors := t.axes
		if t.factor != 1 || len(factors) == 0 {
			factors = append([]string{fmt.Sprint(t.factor)}, factors...)
		}
		parts[i] = strings.Join(factors, "*")
	}
	return cmp.Or(strings.ReplaceAll(strings.Join(parts, "+"), "+-", "-"), "0")
}
