package gorgon

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
)

// Gorgonia's op types are not exported. This file, layers.go and merges.go alone know their
// names and fields, and the import tests pin each of them.

func typeName(n *gorgonia.Node) string {
	return strings.TrimPrefix(strings.TrimPrefix(fmt.Sprintf("%T", n.Op()), "*"), "gorgonia.")
}

func readsOnlyShape(n *gorgonia.Node) bool { return typeName(n) == "sizeOp" }

// attributes reads the fields of an op.
type attributes struct{ reflect.Value }

func attributesOf(n *gorgonia.Node) attributes {
	return attributes{reflect.Indirect(reflect.ValueOf(n.Op()))}
}

func (a attributes) number(name string) int { return int(a.FieldByName(name).Int()) }
func (a attributes) flag(name string) bool  { return a.FieldByName(name).Bool() }

func (a attributes) real(name string) float64 { return a.FieldByName(name).Float() }

func (a attributes) pair(first, second string) [2]int {
	return [2]int{a.number(first), a.number(second)}
}

func (a attributes) numbers(name string) []int {
	list := a.FieldByName(name)
	numbers := make([]int, list.Len())
	for i := range numbers {
		numbers[i] = int(list.Index(i).Int())
	}
	return numbers
}

// decode returns the value of n, in any shape of the right size.
func (im *importer) decode(n *gorgonia.Node, in []*ir.Node) *ir.Node {
	if n.Op() == nil {
		return im.constant(n)
	}
	if own, ok := n.Op().(*funcOp); ok {
		return im.Call(own.f, in...)[0]
	}
	if patches := im.unfolded(n); patches != nil {
		return im.convolution(patches, in[0], in[1])
	}
	op := attributesOf(n)
	var result *ir.Node
	switch typeName(n) {
	case "constantScalar", "constantTensor":
		result = im.constant(n)
	case "elemUnaryOp":
		result = im.unary(n.Op().String(), in[0], isLogSoftmax(children(n)[0]))
	case "elemBinOp":
		symbol := strings.Fields(n.Op().String())[0]
		if IsInteger(n.Dtype()) && (symbol == "÷" || symbol == "^") {
			return im.Fail(fmt.Errorf("op %s of integers is not supported", symbol))
		}
		result = im.binary(symbol, in[0], in[1])
	case "dtConvOp":
		result = im.convert(in[0], n.Dtype())
	case "minBetween", "maxBetween":
		result = im.binary(typeName(n), in[0], in[1])
	case "linAlgBinOp":
		result = im.product(strings.Fields(n.Op().String())[1], in[0], in[1], op.flag("transA"), op.flag("transB"))
	case "tensordotOp":
		result = im.tensordot(in[0], in[1], op.numbers("aAxes"), op.numbers("bAxes"))
	case "sumOp":
		result = im.ReduceAxes(ir.Sum, in[0], op.numbers("along")...)
	case "maxOp":
		result = im.ReduceAxes(ir.ReduceMax, in[0], op.numbers("along")...)
	case "softmaxOp":
		result = im.softmax(in[0], op.number("axis"), op.flag("isLog"))
	default:
		result = cmp.Or(im.layout(n, op, in), im.layer(n, op, in))
	}
	if result == nil {
		return im.Fail(fmt.Errorf("op %v (%s) is not supported", n.Op(), typeName(n)))
	}
	return result
}

func (im *importer) layout(n *gorgonia.Node, op attributes, in []*ir.Node) *ir.Node {
	switch typeName(n) {
	case "reshapeOp":
		return in[0]
	case "sizeOp":
		return im.Scalar(float64(op.number("val")))
	case "repeatOp":
		return im.repeat(in[0], op.number("along"), shapeOf(n))
	case "transposeOp":
		return im.Transpose(in[0], op.numbers("pattern")...)
	case "concatOp":
		return im.Concat(op.number("axis"), in...)
	case "sliceOp":
		if s, ok := n.Op().(tensor.Slice); ok && !op.FieldByName("Slice").IsNil() {
			axis, step := op.number("along"), max(s.Step(), 1)
			return im.Slice(in[0], axis, s.Start(), step, (min(s.End(), int(in[0].Shape[axis]))-s.Start()+step-1)/step)
		}
		return in[0]
	case "atOp":
		element := in[0]
		for axis, index := range op.numbers("coordinates") {
			element = im.Slice(element, axis, index, 1, 1)
		}
		return element
	}
	return nil
}

var unaryOps = map[string]ir.Op{
	"abs": ir.Abs, "sign": ir.Sign, "floor": ir.Floor, "sin": ir.Sin, "cos": ir.Cos, "exp": ir.Exp, "ln": ir.Log,
	"neg": ir.Neg, "sqrt": ir.Sqrt, "tanh": ir.Tanh, "sigmoid": ir.Sigmoid, "log1p": ir.Log1p, "expm1": ir.Expm1,
	"softplus": ir.Softplus,
}

func isLogSoftmax(n *gorgonia.Node) bool {
	return typeName(n) == "softmaxOp" && attributesOf(n).flag("isLog")
}

// unary mends one of Gorgonia's rewrites. Its Log turns a softmax into a log-softmax
// in place, under the node's other readers. A logarithm or a root of a log-softmax
// is NaN, so those can only have been meant for the softmax.
func (im *importer) unary(name string, x *ir.Node, logSoftmax bool) *ir.Node {
	switch {
	case name == "ln" && isFalseLogSumExp(x):
		return im.Fail(errors.New("this is Gorgonia's LogSumExp, which adds the maximum before it takes the logarithm; use ops.LogSumExp"))
	case logSoftmax && name == "log2":
		return im.Scale(math.Log2E, x)
	case logSoftmax && (name == "sqrt" || name == "invSqrt"):
		x = im.Apply(ir.Exp, x)
	}
	switch name {
	case "ceil":
		return im.Neg(im.Apply(ir.Floor, im.Neg(x)))
	case "log2":
		return im.Scale(math.Log2E, im.Apply(ir.Log, x))
	case "square":
		return im.Square(x)
	case "cube":
		return im.Mul(x, im.Square(x))
	case "inv":
		return im.Div(im.Scalar(1), x)
	case "invSqrt":
		return im.Div(im.Scalar(1), im.Apply(ir.Sqrt, x))
	}
	if op, ok := unaryOps[name]; ok {
		return im.Apply(op, x)
	}
	return nil
}

// isFalseLogSumExp reports whether x is sum(exp(a - max(a))) + max(a).
func isFalseLogSumExp(x *ir.Node) bool {
	if x = x.Storage(); x.Op != ir.Add {
		return false
	}
	largest, sum := x.In[0].Storage(), x.In[1].Storage()
	if largest.Op != ir.ReduceMax || sum.Op != ir.Sum || sum.In[0].Op != ir.Exp {
		return false
	}
	shifted := sum.In[0].In[0]
	return shifted.Op == ir.Sub && shifted.In[0] == largest.In[0] && shifted.In[1].Op == ir.Broadcast && shifted.In[1].In[0].Storage() == largest
}

// convert rounds toward zero for an integer type, as Go does.
func (im *importer) convert(x *ir.Node, to tensor.Dtype) *ir.Node {
	switch {
	case to == tensor.Bool:
		return nil
	case IsInteger(to):
		return im.Mul(im.Apply(ir.Sign, x), im.Apply(ir.Floor, im.Apply(ir.Abs, x)))
	}
	return x
}

var binaryOps = map[string]ir.Op{
	"+": ir.Add, "-": ir.Sub, "÷": ir.Div, "^": ir.Pow, "<": ir.Less, "<=": ir.LessEqual, "==": ir.Equal,
	"minBetween": ir.Min, "maxBetween": ir.Max,
}

// binary pairs elements as Gorgonia does, where a vector matches a row or a
// column. It refuses a row against a column, which Gorgonia lets through.
func (im *importer) binary(name string, x, y *ir.Node) *ir.Node {
	switch {
	case x.Shape.Equal(y.Shape):
	case x.Shape.Size() == 1:
		x = im.Reshape(x, nil)
	case y.Shape.Size() == 1:
		y = im.Reshape(y, nil)
	case x.Shape.Size() == y.Shape.Size() && len(x.Shape) != len(y.Shape):
		y = im.Reshape(y, x.Shape)
	default:
		return im.Fail(fmt.Errorf("its operands have shapes %v and %v", x.Shape, y.Shape))
	}
	switch name {
	case "⊙":
		return cmp.Or(im.rectifier(x, y), im.rectifier(y, x), im.Mul(x, y))
	case ">":
		return im.Apply(ir.Less, y, x)
	case ">=":
		return im.Apply(ir.LessEqual, y, x)
	case "!=":
		return im.Sub(im.Scalar(1), im.Apply(ir.Equal, x, y))
	}
	if op, ok := binaryOps[name]; ok {
		return im.Apply(op, x, y)
	}
	return nil
}

// rectifier returns x times a mask that compares x with a constant, or nil for any
// other mask. Rectify and LeakyRelu are built so. It selects, since a masked
// infinity times 0 would be NaN, and by the opposite comparison, which keeps a NaN.
func (im *importer) rectifier(x, mask *ir.Node) *ir.Node {
	opposite, compares := map[ir.Op]ir.Op{ir.Less: ir.LessEqual, ir.LessEqual: ir.Less}[mask.Op]
	if !compares || !slices.Contains(mask.In, x) || mask.In[0].Op != ir.Fill && mask.In[1].Op != ir.Fill {
		return nil
	}
	return im.Apply(ir.Select, im.Apply(opposite, mask.In[1], mask.In[0]), im.Scalar(0), x)
}

func (im *importer) product(symbol string, x, y *ir.Node, transX, transY bool) *ir.Node {
	column := func(v *ir.Node) *ir.Node { return im.Reshape(v, ir.Shape{v.Shape.Size(), 1}) }
	switch {
	case symbol == "⋅":
		return im.MatMul(column(x), column(y), true, false)
	case symbol == "⊗":
		return im.MatMul(column(x), column(y), false, true)
	case len(y.Shape) == 1:
		return im.MatMul(x, column(y), transX, false)
	}
	return im.StackedMatMul(x, y, transX, transY)
}

func (im *importer) tensordot(x, y *ir.Node, xAxes, yAxes []int) *ir.Node {
	// flatten returns a matrix whose columns run over the contracted axes.
	flatten := func(t *ir.Node, contracted []int) *ir.Node {
		free := slices.DeleteFunc(ir.Axes(len(t.Shape)), func(axis int) bool { return slices.Contains(contracted, axis) })
		if t = im.Transpose(t, slices.Concat(free, contracted)...); im.Err() != nil {
			return t
		}
		return im.Reshape(t, ir.Shape{t.Shape[:len(free)].Size(), t.Shape[len(free):].Size()})
	}
	return im.MatMul(flatten(x, xAxes), flatten(y, yAxes), false, true)
}

func (im *importer) softmax(x *ir.Node, axis int, logarithm bool) *ir.Node {
	if axis == -1 && len(x.Shape) == 2 && x.Shape[0] > 1 && x.Shape[1] == 1 { // Gorgonia takes a column for a vector
		axis = 0
	} else if axis < 0 {
		axis += len(x.Shape)
	}
	if logarithm {
		return im.LogSoftmax(x, axis)
	}
	return im.Softmax(x, axis)
}

// repeat repeats each element along an axis until it has the target's length.
func (im *importer) repeat(x *ir.Node, axis int, target ir.Shape) *ir.Node {
	times := target.Size() / x.Shape.Size()
	if times == target[axis] {
		return im.Broadcast(im.Reshape(x, target.With(axis, 1)), target)
	}
	inner := target[axis+1:].Size()
	split := ir.Shape{x.Shape.Size() / inner, 1, inner}
	return im.Broadcast(im.Reshape(x, split), split.With(1, times))
}
