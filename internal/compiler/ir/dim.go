package ir

import "math"

// Dim is a length, count or stride, in one of three forms.
//
//   - A fixed Dim is the number itself.
//   - A negative Dim -n is n times the number of rows. A plan is compiled for all rows at once.
//   - Any other polynomial in the lengths of named axes is symbolic. A plan is compiled
//     for each value of those.
//
// Go's operators are right only for the first two forms, which is all that plans and
// back ends meet. Whatever builds a function uses the methods.
type Dim int

// Rows is the length of the axis named [RowsName].
const Rows Dim = -1

// RowsName names the axis that varies without a new compilation.
const RowsName = "rows"

// Axis returns the length of the varying axis that has a name.
func Axis(name string) Dim { return polynomial{{1, []string{name}}}.dim() }

// Whole returns the Dim of any whole number. A negative one serves as a term of a sum.
func Whole(n int) Dim { return polynomial{{n, nil}}.dim() }

// Fixed reports whether d is a number, and not negative.
func (d Dim) Fixed() bool { return d >= 0 && !d.symbolic() }

func (d Dim) symbolic() bool { return d >= firstSymbolic }

// Plus returns d + e.
func (d Dim) Plus(e Dim) Dim {
	if d.Fixed() && e.Fixed() {
		return min(d+e, tooLong)
	}
	return d.terms().plus(e.terms()).dim()
}

// Minus returns d - e.
func (d Dim) Minus(e Dim) Dim { return d.terms().plus(e.terms().times(polynomial{{-1, nil}})).dim() }

// Times returns d * e.
func (d Dim) Times(e Dim) Dim {
	if d.symbolic() || e.symbolic() || d < 0 && e < 0 {
		return d.terms().times(e.terms()).dim()
	}
	return Dim(product(int(d), int(e)))
}

// Over returns d / e, if that is whole whatever the lengths of the axes.
func (d Dim) Over(e Dim) (Dim, bool) {
	quotient, ok := d.terms().over(e.terms())
	return quotient.dim(), ok
}

// Negative reports whether d is below zero whatever the lengths of the axes.
func (d Dim) Negative() bool {
	if !d.symbolic() {
		return false
	}
	for _, t := range d.terms() {
		if t.factor > 0 {
			return false
		}
	}
	return true
}

// At returns the value of d, which is not symbolic, in a run with the given number of rows.
func (d Dim) At(rows int) int {
	if d < 0 {
		return -int(d) * rows
	}
	return int(d)
}

func (d Dim) String() string { return d.terms().String() }

// tooLong is where arithmetic on lengths saturates. No valid shape reaches it.
const tooLong = 1 << 58

func product(x, y int) int {
	if p := float64(x) * float64(y); math.Abs(p) > tooLong {
		return int(math.Copysign(tooLong, p))
	}
	return x * y
}
