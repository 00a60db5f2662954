package ir

import (
	"fmt"
	"math"
)

// table says for every op how its shape, value, derivatives and batching are
// found. Adding an op takes a line here, and its lowering for the back ends.
var table [OpCount]rules

// The rules build nodes, which consults the table, so it is filled in at start.
func init() {
	table = [OpCount]rules{
		Input:  {name: "input", family: wiring, shape: inputShape},
		Result: {name: "result", family: wiring, shape: resultShape},
		Loop: {name: "loop", family: looping, shape: loopShape, loop: loopRules{
			value: loopValue, forward: (*Builder).jvpLoop, record: (*Builder).tapeLoop, reverse: (*Builder).vjpLoop, batch: mapper.loop,
		}},

		Fill:   flatOp("fill", fillShape, fillValue, mapper.lift),
		Const:  flatOp("const", constShape, constValue, mapper.lift),
		ArgMax: flatOp("argmax", argMaxShape, argMaxValue, leading(stackedBatch)),
		Random: flatOp("random", randomShape, randomValue, leading(stackedBatch)),
		Stop:   flatOp("stop", stopShape, reshapeValue, mapper.lift),
		Iota:   flatOp("iota", iotaShape, iotaValue, mapper.lift),
		Mode:   flatOp("mode", modeShape, fillValue, mapper.lift),
		Custom: customOp(),

		Reshape:   linearOp("reshape", reshapeShape, reshapeValue, reshapeAdjoint, mapper.lift),
		Broadcast: linearOp("broadcast", broadcastShape, broadcastValue, broadcastAdjoint, mapper.lift),
		Transpose: linearOp("transpose", transposeShape, transposeValue, transposeAdjoint, mapper.lift),
		Slice:     linearOp("slice", sliceShape, sliceValue, sliceAdjoint, mapper.lift),
		Pad:       linearOp("pad", padShape, placeValue, padAdjoint, mapper.lift),
		Concat:    linearOp("concat", concatShape, placeValue, concatAdjoint, mapper.lift),
		Sum:       linearOp("sum", reduceShape, sumValue, sumAdjoint, mapper.lift),
		AllReduce: linearOp("allreduce", allReduceShape, allReduceValue, allReduceAdjoint, mapper.lift),

		ReduceMax: reductionOp("reducemax", reduceShape, maxValue, maxShares, mapper.lift),
		Threshold: reductionOp("threshold", thresholdShape, thresholdValue, thresholdShares, leading(stackedBatch)),

		MatMul:     bilinearOp("matmul", matMulShape, matMulValue, matMulAdjoint, matMulSupport, matMulBatch),
		Conv:       bilinearOp("conv", convShape, convValue, convAdjoint, convSupport, leading(convBatch)),
		ConvImage:  bilinearOp("convimage", convShape, convValue, convAdjoint, convSupport, leading(convBatch)),
		ConvFilter: bilinearOp("convfilter", convShape, convValue, convAdjoint, convSupport, leading(convBatch)),

		Gather:  indexedOp("gather", gatherShape, gatherValue, gatherAdjoint, leading(indexedBatch)),
		Scatter: indexedOp("scatter", scatterShape, scatterValue, scatterAdjoint, leading(indexedBatch)),

		Factor:   flatOp("factor", factorShape, factorValue, leading(mapper.lift)),
		Solve:    matrixOp("solve", solveValue, solveForward, solveReverse, solveBatch),
		Invert:   matrixOp("invert", invertValue, sumOver(invertPartial), invertPartial, leading(mapper.lift)),
		Factored: matrixOp("factored", reshapeValue, factoredForward, factoredReverse, leading(mapper.lift)),

		Add:       binaryOp("add", func(x, y float64) float64 { return x + y }, addPartial),
		Sub:       binaryOp("sub", func(x, y float64) float64 { return x - y }, subPartial),
		Mul:       binaryOp("mul", func(x, y float64) float64 { return x * y }, mulPartial),
		Div:       divOp(),
		Min:       binaryOp("min", func(x, y float64) float64 { return min(x, y) }, extremePartial),
		Max:       binaryOp("max", func(x, y float64) float64 { return max(x, y) }, extremePartial),
		Pow:       binaryOp("pow", math.Pow, powPartial),
		Atan2:     binaryOp("atan2", atan2, atan2Partial),
		Less:      binaryOp("less", func(x, y float64) float64 { return indicator(x < y) }, zeroPartial),
		LessEqual: binaryOp("lessequal", func(x, y float64) float64 { return indicator(x <= y) }, zeroPartial),
		Equal:     binaryOp("equal", func(x, y float64) float64 { return indicator(x == y) }, zeroPartial),
		Neg:       unaryOp("neg", func(x float64) float64 { return -x }, negPartial),
		Abs:       unaryOp("abs", math.Abs, slopeIs(Sign)),
		Sign:      unaryOp("sign", sign, zeroPartial),
		Floor:     unaryOp("floor", math.Floor, zeroPartial),
		Sqrt:      unaryOp("sqrt", math.Sqrt, sqrtPartial),
		Exp:       unaryOp("exp", exp, slopeIs(Exp)),
		Expm1:     unaryOp("expm1", math.Expm1, slopeIs(Exp)),
		Log:       unaryOp("log", log, logPartial),
		Log1p:     unaryOp("log1p", math.Log1p, log1pPartial),
		Sin:       unaryOp("sin", math.Sin, slopeIs(Cos)),
		Cos:       unaryOp("cos", math.Cos, cosPartial),
		Tanh:      unaryOp("tanh", math.Tanh, slopeIs(Sech2)),
		Sech2:     unaryOp("sech2", sech2, sech2Partial),
		Sigmoid:   unaryOp("sigmoid", sigmoid, sigmoidPartial),
		Softplus:  unaryOp("softplus", softplus, slopeIs(Sigmoid)),
		NormalCDF: unaryOp("normalcdf", normalCDF, normalCDFPartial),
		Select:    selectOp(),
	}
}

// check returns an error unless the table has all the rules that op needs. No
// node is made without it, so whoever holds a node may use its rules.
func (op Op) check() error {
	if op >= OpCount {
		return fmt.Errorf("there is no op %v", op)
	}
	if rule := table[op].missing(); rule != "" {
		return fmt.Errorf("op %v has no rule for its %s", op, rule)
	}
	return nil
}
