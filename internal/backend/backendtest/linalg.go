package backendtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// conditioned turns normal values into square matrices that are far from singular, and have no symmetry.
// Their symmetric parts are positive definite, with eigenvalues about 1 apart.
func conditioned(b *ir.Builder, x *ir.Node, n ir.Dim) *ir.Node {
	return b.Add(b.Scale(0.2/math.Sqrt(float64(n)), b.Apply(ir.Sin, x)), b.Mul(b.Identity(n), b.Shift(1, b.Iota(n))))
}

// reversed has the rows of a in the opposite order, so that an elimination must pivot.
func reversed(b *ir.Builder, a *ir.Node, n ir.Dim) *ir.Node {
	return b.Take(a, max(len(a.Shape)-2, 0), b.Sub(b.Count(n-1), b.Iota(n)))
}

func solveExample(b *ir.Builder, x, y, _ *ir.Node) *ir.Node {
	a := conditioned(b, b.Slice(x, 1, 0, 1, 3), 3)
	y = b.Solve(reversed(b, a, 3), b.Solve(b.Transpose(a, 1, 0), y, ir.Upper), ir.General)
	return b.Solve(a, b.Solve(a, y, ir.Positive), ir.Upper)
}

func invertExample(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
	return b.MatrixInverse(conditioned(b, b.Reshape(x, ir.Shape{3, 2, 2}), 2), ir.Positive)
}

func factorExample(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
	a := conditioned(b, b.Slice(x, 1, 0, 1, 3), 3)
	general, sign := b.LogDet(reversed(b, a, 3), ir.General)
	positive, _ := b.LogDet(a, ir.Positive)
	lower, _ := b.LogDet(a, ir.Lower)
	return b.Add(b.Cholesky(a), b.Add(b.Mul(general, sign), b.Scale(0.3, b.Mul(positive, lower))))
}

func eigenExample(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
	a := conditioned(b, b.Slice(x, 1, 0, 1, 3), 3)
	values, vectors := b.Eigen(a, 3)
	top, topVectors := b.Eigen(a, 2)
	return b.Concat(1, b.Add(values, vectors), b.Mul(top, topVectors))
}

// linalg runs each method at orders that leave part of a block, and at one that has several bands of blocks.
func (s suite) linalg(t *testing.T) {
	orders := []ir.Dim{1, 5, 50}
	if s.Large {
		orders = append(orders, 48, 101)
	}
	for _, n := range orders {
		t.Run(fmt.Sprint("order ", n), func(t *testing.T) {
			s.compare(t, s.build(t, func(b *ir.Builder, in nodes) nodes {
				a := conditioned(b, in[0], n)
				logarithm, sign := b.LogDet(reversed(b, a, n), ir.General)
				values, vectors := b.Eigen(a, n)
				return nodes{b.Cholesky(a), b.MatrixInverse(a, ir.Positive), logarithm, sign, values, vectors}
			}, ir.Shape{ir.Rows, n, n}), 0, []int{1, 3}[:1+8/max(n, 8)]...)
			solves := s.build(t, func(b *ir.Builder, in nodes) nodes {
				a := conditioned(b, in[0], n)
				return nodes{b.Solve(reversed(b, a, n), in[1], ir.General), b.Solve(a, in[1], ir.Positive), b.Solve(a, in[1], ir.Lower), b.Solve(a, in[1], ir.Upper)}
			}, ir.Shape{n, n}, ir.Shape{n, ir.Rows})
			s.compare(t, withAdjoints(t, solves), 0, 2, min(int(n)+3, 53))
		})
	}
}

// withAdjoints returns the outputs of f, and what each gives back to the second input as its own cotangent.
func withAdjoints(t *testing.T, f *ir.Func) *ir.Func {
	b := ir.NewBuilder(f.DType())
	in := b.InputsLike(f.Inputs(), "")
	outputs, pullback := b.VJP(f, in, []bool{false, true})
	for i, out := range slices.Clone(outputs) {
		outputs = append(outputs, pullback(ir.Spread(nodes{out}, ir.Marks(len(f.Outputs()), i))...)[1])
	}
	return Must(b.Func(in, outputs))(t)
}

// badMatrices expects an error that names the first of them, and a device that still works.
func (s suite) badMatrices(t *testing.T) {
	for structure, cause := range map[ir.Structure]error{ir.Positive: ir.ErrNotPositive, ir.General: ir.ErrSingular, ir.Lower: ir.ErrSingular} {
		f := s.build(t, func(b *ir.Builder, in nodes) nodes {
			b.Label = "solution"
			return nodes{b.Neg(b.Solve(b.Neg(in[0]), in[1], structure))}
		}, ir.Shape{3, 2, 2}, ir.Shape{3, 2, 1})
		session, good, bad := Must(backend.Open(s.device, f))(t), []float64{-4, 0, 0, -1}, []float64{-1, 0, 0, 0}
		for range 3 { // a run that repeats may take another path
			_, err := session.Floats(1, slices.Concat(good, bad, bad), make([]float64, 6))
			if err = cmp.Or(err, s.device.Sync()); !errors.Is(err, cause) || !strings.Contains(err.Error(), "node solution: matrix 1 of 3 is") {
				t.Errorf("a %v matrix gave %v, want %v", structure, err, cause)
			}
			got := Must(session.Floats(1, slices.Repeat(good, 3), []float64{4, 1, 8, 2, 12, 3}))(t)[0]
			if !slices.Equal(got, []float64{-1, -1, -2, -2, -3, -3}) {
				t.Errorf("a %v matrix after a bad one gave %v", structure, got)
			}
		}
		session.Free()
	}
}
