// Package expr builds a function or a model as its formula reads, with NumPy's
// broadcasting, products and negative axes.
//
// A [Graph] makes inputs and parameters, and the methods of [Value] combine them. No
// method returns an error. The first one sticks, with the caller's file and line, and
// [Graph.Model] or [Graph.Function] returns it.
//
// # Lengths
//
// A length is an int. That of a varying axis, from [Graph.Axis] or [Value.Len], is not known
// while the graph is built, so it is a token. A token, plus or minus a number, serves wherever a
// length, a position or an operand does. Other arithmetic takes [Graph.Times] and its kin.
//
// # Types
//
// A value is real, integer or boolean, and mixed operands are promoted as in NumPy. Integers
// are exact below 2^24 in a float32 graph and 2^53 in a float64 one. A result beyond that
// is an error when it is computed, as is an index out of range.
//
// A graph is for one goroutine at a time.
package expr
