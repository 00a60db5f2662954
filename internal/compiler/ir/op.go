package ir

import "fmt"

// Op names a primitive. The table holds its rules.
type Op uint8

// The primitives. Those from Add to Select are pointwise: their operands and
// result share one shape. Comparisons give 1 or 0. The GPU's kernels are compiled
// with these numbers, so new ops go at the end.
const (
	Input     Op = iota
	Fill         // every element is Node.Value
	Const        // the elements are Node.Data
	Reshape      // the same elements in another shape
	Broadcast    // repeats axes of length 1
	Transpose    // axis i of the result is axis Node.Perm[i]
	Slice        // takes Start, Start+Step, ... along Axis
	Pad          // the adjoint of Slice: scatters into zeros
	Concat       // joins along Axis
	Sum          // sums the axes that have length 1 in the result
	ReduceMax    // likewise, the maximum
	MatMul       // the sum of the products of consecutive pairs of operands
	Threshold    // for each row, the least t >= 0 with sum(max(|x|-t, 0)) <= Node.Value
	Loop         // runs Node.Scan; only Result reads it
	Result       // output Node.Index of a Loop

	Add
	Sub
	Mul
	Div
	Min
	Max
	Pow
	Atan2
	Less
	LessEqual
	Equal
	Neg
	Abs
	Sign
	Floor
	Sqrt
	Exp
	Expm1
	Log
	Log1p
	Sin
	Cos
	Tanh
	Sech2 // 1/cosh^2, since 1-tanh^2 loses every digit in the tails
	Sigmoid
	Softplus
	NormalCDF
	Select // the second operand where the first is not 0, else the third

	Gather     // picks rows by index
	Scatter    // the adjoint of Gather: adds rows into zeros
	Conv       // slides filters over images
	ConvImage  // the adjoint of Conv in the images
	ConvFilter // the adjoint of Conv in the filters
	ArgMax     // the place of each window's largest pixel
	Random     // uniform values, from keys
	Stop       // its operand, with no derivative
	Custom     // its first operand, with the derivative that a Rule gives
	Iota       // 0, 1, 2, ...
	Mode       // 1 in training and 0 in evaluation

	Factor   // the factors of square matrices; see Structure
	Solve    // the solution for its first operand, from a matrix and its factors
	Invert   // the inverse of a positive definite matrix, from it and its factor
	Factored // its first operand, with the derivative that it has as a function of a matrix

	AllReduce // the sum over the ranks of a job

	OpCount
)

func (op Op) String() string {
	if op >= OpCount || table[op].name == "" {
		return fmt.Sprintf("number %d", op)
	}
	return table[op].name
}

// Pointwise reports whether each element of the result depends only on the
// same element of each operand.
func (op Op) Pointwise() bool { return op < OpCount && table[op].family == pointwise }

// PointwiseOps returns the pointwise ops in order.
func PointwiseOps() (ops []Op) {
	for op := range OpCount {
		if op.Pointwise() {
			ops = append(ops, op)
		}
	}
	return ops
}

// Reduces reports whether op collapses any axes that it is asked to.
func (op Op) Reduces() bool { return op == Sum || op == ReduceMax }

// Arity returns the number of operands of a pointwise op.
func (op Op) Arity() int { return table[op].arity }

// Flat reports whether the derivatives of op are zero.
func (op Op) Flat() bool {
	return table[op].family == flat || op == Less || op == LessEqual || op == Equal || op == Sign || op == Floor
}
