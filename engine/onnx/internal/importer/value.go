package importer

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

type elementType = pb.Tensor_Type

// integerTypes gives the least value of each, and its bits.
var integerTypes = map[elementType]struct{ least, bits int }{
	pb.Tensor_UINT8: {0, 8}, pb.Tensor_INT8: {math.MinInt8, 8}, pb.Tensor_UINT16: {0, 16}, pb.Tensor_INT16: {math.MinInt16, 16},
	pb.Tensor_INT32: {math.MinInt32, 32}, pb.Tensor_INT64: {math.MinInt64, 64},
}

func isReal(t elementType) bool    { return t == pb.Tensor_FLOAT || t == pb.Tensor_DOUBLE }
func isInteger(t elementType) bool { return integerTypes[t].bits > 0 }
func supported(t elementType) bool { return isReal(t) || isInteger(t) || t == pb.Tensor_BOOL }

func describeType(t elementType) string {
	if t == pb.Tensor_FLOAT16 || t == pb.Tensor_BFLOAT16 {
		return fmt.Sprintf("the element type %v (export the model in float32)", t)
	}
	return fmt.Sprintf("the element type %v", t)
}

func (c *converter) checkType(t elementType) {
	if !supported(t) {
		c.fail("%s is not supported", describeType(t))
	}
}

// value is a tensor of the file. Only one on the host can be empty.
type value struct {
	typ   elementType
	shape []int

	onHost   bool
	elements []number   // on the host
	stored   *pb.Tensor // the file's own, if it has not been read
	weight   func() expr.Value
	x        expr.Value // once it is in the graph
	sequence []*value   // of a value that is no tensor

	origin   *node
	singular bool // whether its derivative may be infinite or NaN
}

// mostFolded is the size of the largest tensor that is computed on the host.
const mostFolded = 4096

func (v *value) rank() int   { return len(v.shape) }
func (v *value) empty() bool { return slices.Contains(v.shape, 0) }

// constant reports whether neither an input's elements nor a parameter affect v.
func (v *value) constant() bool { return v.onHost || v.stored != nil && v.weight == nil }

// foldable reports whether a result of the given shape can be worked out on the host.
func foldable(shape []int, operands ...*value) bool {
	if slices.Contains(shape, 0) {
		return true
	}
	return size(shape) <= mostFolded && !slices.ContainsFunc(operands, func(v *value) bool { return !v.constant() || size(v.shape) > mostFolded })
}

// size counts in floating point, which cannot overflow. It is infinite if a length varies.
func size(shape []int) float64 {
	switch {
	case slices.Contains(shape, 0):
		return 0
	case slices.ContainsFunc(shape, expr.Varies):
		return math.Inf(1)
	}
	count := 1.0
	for _, length := range shape {
		count *= float64(length)
	}
	return count
}

func host(typ elementType, shape []int, elements ...number) *value {
	return &value{typ: typ, shape: shape, onHost: true, elements: elements}
}

// hostLengths returns a vector of integers or tokens.
func hostLengths(lengths ...int) *value {
	v := host(pb.Tensor_INT64, []int{len(lengths)})
	for _, length := range lengths {
		v.elements = append(v.elements, lengthNumber(length))
	}
	return v
}

func (c *converter) elements(v *value) []number {
	if v.stored != nil && v.elements == nil {
		v.elements = c.decode(v.stored)
	}
	return v.elements
}

// holds reports whether v is one constant element with a given value.
func (c *converter) holds(v *value, x float64) bool {
	return v.constant() && size(v.shape) == 1 && !c.elements(v)[0].varies && c.elements(v)[0].float(v.typ) == x
}

// wrap returns a value of the graph that already holds numbers of the type.
func (c *converter) wrap(x expr.Value, typ elementType) *value {
	c.check(c.Err())
	if typ == pb.Tensor_DOUBLE {
		c.needFloat64()
	}
	return &value{typ: typ, shape: x.Shape(), x: x}
}

// typed converts to a type, as Cast does. Integers wrap around.
func (c *converter) typed(x expr.Value, typ elementType) *value {
	switch t := integerTypes[typ]; {
	case isReal(typ):
		x = x.Float()
	case typ == pb.Tensor_BOOL:
		x = x.Bool()
	case t.bits == 64 || t.bits == 32 && c.dtype == tensor.Float32: // the engine's own limit is the lower
		x = x.Int()
	default:
		x = x.Int().Sub(t.least).Mod(1 << t.bits).Add(t.least)
	}
	return c.wrap(x, typ)
}

// build returns v as a value of the graph.
func (c *converter) build(v *value) expr.Value {
	switch {
	case v == nil || v.sequence != nil:
		c.fail("a tensor is needed, not a sequence or an absent value")
	case v.x.Graph() != nil:
	case v.empty():
		c.fail("a tensor is empty, and the engine has no empty tensors")
	case v.weight != nil:
		v.x = v.weight()
	default:
		v.x = c.buildConstant(v)
	}
	return v.x
}

func (c *converter) buildConstant(v *value) expr.Value {
	elements := c.elements(v)
	if v.typ == pb.Tensor_DOUBLE {
		c.needFloat64()
	}
	if slices.ContainsFunc(elements, func(e number) bool { return e.varies }) {
		var parts []expr.Value
		for _, e := range elements {
			switch {
			case !isReal(v.typ):
				parts = append(parts, c.Full(c.length(e), 1))
			case e.varies:
				parts = append(parts, c.Full(e.whole, 1).Float())
			default:
				parts = append(parts, c.Vector(e.real))
			}
		}
		return expr.Concat(0, parts[0], parts[1:]...).Reshape(v.shape...)
	}
	if isReal(v.typ) {
		reals := make([]float64, len(elements))
		for i, e := range elements {
			reals[i] = e.real
		}
		if !slices.ContainsFunc(reals, func(x float64) bool { return math.Float64bits(x) != math.Float64bits(reals[0]) }) {
			return c.Vector(reals[0]).Reshape().Broadcast(v.shape...)
		}
		return c.Vector(reals...).Reshape(v.shape...)
	}
	wholes := make([]int, len(elements))
	for i, e := range elements {
		if wholes[i] = e.whole; math.Abs(float64(e.whole)) >= 1<<24 {
			c.needFloat64()
		}
	}
	if v.typ == pb.Tensor_BOOL {
		truths := make([]bool, len(wholes))
		for i, whole := range wholes {
			truths[i] = whole != 0
		}
		return c.Const(tensor.New(tensor.WithShape(len(truths)), tensor.WithBacking(truths))).Reshape(v.shape...)
	}
	return c.integers(wholes).Reshape(v.shape...)
}

// integers returns a constant vector.
func (c *converter) integers(wholes []int) expr.Value {
	return c.Const(tensor.New(tensor.WithShape(len(wholes)), tensor.WithBacking(wholes))).Reshape(len(wholes))
}

// longest bounds lengths, positions and counts, which keeps them apart from tokens.
const longest = 1<<31 - 1

func (c *converter) bounded(i int64) int {
	if i < -longest || i > longest {
		c.fail("%d is too large for a length, an axis or a count", i)
	}
	return int(i)
}

// length returns an integer as package expr takes lengths.
func (c *converter) length(e number) int {
	if e.varies {
		return e.whole
	}
	return c.bounded(int64(e.whole))
}

func (c *converter) minus(m, n int) int { return c.Plus(m, c.Times(-1, n)) }

func (c *converter) product(lengths []int) int {
	product := 1
	for _, length := range lengths {
		product = c.Times(product, length)
	}
	return product
}

// checkShape refuses negative lengths.
func (c *converter) checkShape(shape []int) []int {
	if len(shape) > anyRank || slices.ContainsFunc(shape, func(length int) bool { return length < 0 && !expr.Varies(length) }) {
		c.fail("a shape has a negative length, or more than %d axes", anyRank)
	}
	return shape
}

// fixed refuses a length that varies.
func (c *converter) fixed(length int) int {
	if expr.Varies(length) {
		c.fail("it works along an axis whose length varies; export the model with that axis fixed")
	}
	return length
}
