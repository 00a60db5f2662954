package importer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

type op struct {
	convert func(*node)
	// attributes lists those that convert follows, each with its allowed values if they are few: "axis mode=a|b".
	attributes string
	// since is the first opset to give the op its present meaning, where no attribute shows the older one.
	since int64
}

// accepts refuses an attribute, or a value of one, that the op does not follow.
func (o op) accepts(a *pb.Attribute) error {
	for field := range strings.FieldsSeq(o.attributes) {
		name, allowed, limited := strings.Cut(field, "=")
		if name != a.Name {
			continue
		}
		if !limited || a.RefAttrName != "" {
			return nil
		}
		given := [][]byte{a.S}
		switch a.Type {
		case pb.Attribute_INT:
			given = [][]byte{strconv.AppendInt(nil, a.GetI(), 10)}
		case pb.Attribute_STRINGS:
			given = a.Strings
		}
		for _, text := range given {
			if !slices.Contains(strings.Split(allowed, "|"), string(text)) {
				return fmt.Errorf("attribute %s = %q", name, text)
			}
		}
		return nil
	}
	return fmt.Errorf("attribute %q", a.Name)
}

// Ops lists the ops that are imported.
func Ops() []string { return slices.Sorted(maps.Keys(ops)) }

func function(f func(expr.Value) expr.Value) op { return op{convert: unary(nil, f)} }

func comparison(fold folder, build func(expr.Value, expr.Operand) expr.Value) op {
	return op{convert: binaryOp{fold, build, true}.convert}
}

const (
	windowAttributes    = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides "
	recurrentAttributes = "activations=Sigmoid|Tanh|Relu|Softsign|Softplus clip direction=forward|reverse|bidirectional hidden_size layout=0|1 "
	argumentAttributes  = "axis keepdims=0|1 select_last_index=0|1"
	lossAttributes      = "ignore_index reduction=none|sum|mean"
	scatterReductions   = "reduction=none|add|mul|max|min"
)

var ops map[string]op

// The table is filled here since the ops that have subgraphs lead back to it.
func init() {
	ops = map[string]op{
		"Abs":        {convert: unary(magnitude.fold, expr.Value.Abs)},
		"Add":        {convert: add},
		"Cast":       {cast, "to saturate round_mode", 6},
		"CastLike":   {castLike, "saturate round_mode", 0},
		"Ceil":       {convert: unary(ofReal(math.Ceil), expr.Value.Ceil)},
		"Clip":       {convert: clip, since: 11},
		"Div":        {convert: binaryOp{fold: dividing.fold, build: expr.Value.Div}.convert},
		"Floor":      {convert: unary(ofReal(math.Floor), expr.Value.Floor)},
		"Max":        {convert: maximum.chain},
		"Mean":       {convert: mean},
		"Min":        {convert: minimum.chain},
		"Mod":        {mod, "fmod=0|1", 0},
		"Mul":        {convert: multiplication.convert},
		"Neg":        {convert: unary(negating.fold, expr.Value.Neg)},
		"Pow":        {convert: pow},
		"Reciprocal": {convert: unary(ofReal(func(x float64) float64 { return 1 / x }), expr.Value.Reciprocal)},
		"Round":      {convert: unary(ofReal(math.RoundToEven), expr.Value.Round)},
		"Sign":       function(expr.Value.Sign),
		"Sqrt":       {convert: unary(ofReal(math.Sqrt), expr.Value.Sqrt)},
		"Sub":        {convert: binaryOp{fold: subtracting.fold, build: expr.Value.Sub}.convert},
		"Sum":        {convert: addition.chain},

		"And":            comparison(logic(func(x, y int) int { return x & y }), expr.Value.And),
		"Equal":          comparison(equality, expr.Value.Equal),
		"Greater":        comparison(ordering(1, 0, false), expr.Value.Greater),
		"GreaterOrEqual": comparison(ordering(1, 0, true), expr.Value.GreaterEqual),
		"IsInf":          {isInf, "detect_negative=0|1 detect_positive=0|1", 0},
		"IsNaN":          {convert: isNaN},
		"Less":           comparison(ordering(0, 1, false), expr.Value.Less),
		"LessOrEqual":    comparison(ordering(0, 1, true), expr.Value.LessEqual),
		"Not":            {convert: unary(logic(func(x, _ int) int { return 1 - x }), expr.Value.Not)},
		"Or":             comparison(logic(func(x, y int) int { return x | y }), expr.Value.Or),
		"Where":          {convert: where},
		"Xor":            comparison(logic(func(x, y int) int { return x ^ y }), expr.Value.NotEqual),

		"Acos":  function(acos),
		"Acosh": function(acosh),
		"Asin":  function(asin),
		"Asinh": function(asinh),
		"Atan":  function(atan),
		"Atanh": function(atanh),
		"Cos":   function(expr.Value.Cos),
		"Cosh":  function(cosh),
		"Erf":   function(erf),
		"Exp":   function(expr.Value.Exp),
		"Log":   function(expr.Value.Log),
		"Sin":   function(expr.Value.Sin),
		"Sinh":  function(sinh),
		"Tan":   function(tan),
		"Tanh":  function(expr.Value.Tanh),

		"Celu":            {scaled(1, celu), "alpha", 0},
		"Dropout":         {dropout, "ratio seed", 7},
		"Elu":             {scaled(1, elu), "alpha", 0},
		"Gelu":            {gelu, "approximate=none|tanh", 0},
		"HardSigmoid":     {hardSigmoid, "alpha beta", 0},
		"HardSwish":       function(hardSwish),
		"Hardmax":         {hardmax, "axis", 13},
		"LeakyRelu":       {scaled(0.01, expr.Value.LeakyReLU), "alpha", 0},
		"LogSoftmax":      {logSoftmax, "axis", 13},
		"Mish":            function(mish),
		"PRelu":           {convert: pRelu, since: 7},
		"Relu":            function(expr.Value.ReLU),
		"Selu":            {selu, "alpha gamma", 6},
		"Shrink":          {shrink, "bias lambd", 0},
		"Sigmoid":         function(expr.Value.Sigmoid),
		"Softmax":         {softmax, "axis", 13},
		"Softplus":        function(expr.Value.Softplus),
		"Softsign":        function(softsign),
		"Swish":           {scaled(1, swish), "alpha", 0},
		"ThresholdedRelu": {scaled(1, thresholdedRelu), "alpha", 0},

		"CenterCropPad":   {centerCropPad, "axes", 0},
		"Concat":          {concat, "axis", 0},
		"Constant":        {constant, "value value_float value_floats value_int value_ints", 0},
		"ConstantOfShape": {constantOfShape, "value", 0},
		"DepthToSpace":    {depthToSpace, "blocksize mode=DCR|CRD", 0},
		"Expand":          {convert: expand},
		"EyeLike":         {eyeLike, "dtype k", 0},
		"Flatten":         {flatten, "axis", 0},
		"Identity":        {convert: identity},
		"Pad":             {pad, "mode=constant|edge|reflect|wrap", 11},
		"Range":           {convert: rangeOf},
		"Reshape":         {reshape, "allowzero=0|1", 5},
		"Shape":           {shapeOf, "start end", 0},
		"Size":            {convert: sizeOf},
		"Slice":           {convert: slice, since: 10},
		"SpaceToDepth":    {spaceToDepth, "blocksize", 0},
		"Split":           {split, "axis num_outputs split", 2},
		"Squeeze":         {squeeze, "axes", 0},
		"Tile":            {convert: tile, since: 6},
		"Transpose":       {transpose, "perm", 0},
		"Trilu":           {trilu, "upper=0|1", 0},
		"Unsqueeze":       {unsqueeze, "axes", 0},

		"ArgMax":          {argument(expr.Value.ArgMax), argumentAttributes, 0},
		"ArgMin":          {argument(expr.Value.ArgMin), argumentAttributes, 0},
		"Gather":          {gather, "axis", 0},
		"GatherElements":  {gatherElements, "axis", 0},
		"GatherND":        {gatherND, "batch_dims", 0},
		"OneHot":          {oneHot, "axis", 11},
		"ReverseSequence": {reverseSequence, "batch_axis=0|1 time_axis=0|1", 0},
		"ScatterElements": {scatterElements, "axis " + scatterReductions, 0},
		"ScatterND":       {scatterND, scatterReductions, 0},
		"TopK":            {topK, "axis largest=0|1 sorted=0|1", 10},

		"CumProd":         cumulative(cumProd, 1),
		"CumSum":          cumulative(expr.Value.CumSum, 0),
		"ReduceL1":        reduction(reducing(expr.Value.Abs, expr.Value.Sum, nil), nil),
		"ReduceL2":        reduction(reducing(expr.Value.Square, expr.Value.Sum, root), nil),
		"ReduceLogSum":    reduction(reducing(nil, expr.Value.Sum, expr.Value.Log), nil),
		"ReduceLogSumExp": reduction(reduceLogSumExp, nil),
		"ReduceMax":       reduction(reducing(nil, expr.Value.Max, nil), &maximum),
		"ReduceMean":      reduction(reduceMean, nil),
		"ReduceMin":       reduction(reducing(nil, expr.Value.Min, nil), &minimum),
		"ReduceProd":      reduction(reduceProd, &multiplication),
		"ReduceSum":       reduction(reducing(nil, expr.Value.Sum, nil), &addition),
		"ReduceSumSquare": reduction(reducing(expr.Value.Square, expr.Value.Sum, nil), nil),

		"Einsum":                    {einsum, "equation", 0},
		"Gemm":                      {gemm, "alpha beta transA transB", 0},
		"MatMul":                    {convert: matMul},
		"NegativeLogLikelihoodLoss": {negativeLogLikelihood, lossAttributes, 0},
		"SoftmaxCrossEntropyLoss":   {softmaxCrossEntropy, lossAttributes, 0},

		"BatchNormalization":        {batchNorm, "epsilon momentum training_mode=0|1", 9},
		"GroupNormalization":        {groupNorm, "epsilon num_groups stash_type=1|11", 0},
		"InstanceNormalization":     {instanceNorm, "epsilon", 0},
		"LRN":                       {localResponseNorm, "alpha beta bias size", 0},
		"LayerNormalization":        {layerNorm, "axis epsilon stash_type=1|11", 0},
		"LpNormalization":           {lpNorm, "axis p=1|2", 0},
		"MeanVarianceNormalization": {meanVarianceNorm, "axes", 0},
		"RMSNormalization":          {rmsNorm, "axis epsilon stash_type=1|11", 0},

		"AveragePool":       {averagePool, windowAttributes + "ceil_mode=0|1 count_include_pad=0|1", 0},
		"Conv":              {conv, windowAttributes + "group", 0},
		"ConvTranspose":     {convTranspose, windowAttributes + "group output_padding output_shape", 11},
		"GlobalAveragePool": {convert: globalAveragePool},
		"GlobalLpPool":      {globalLpPool, "p", 2},
		"GlobalMaxPool":     {convert: globalMaxPool},
		"LpPool":            {lpPool, windowAttributes + "ceil_mode=0|1 p", 2},
		"MaxPool":           {maxPool, windowAttributes + "ceil_mode=0|1 storage_order=0|1", 0},
		"Resize": {resize, "antialias=0|1 axes cubic_coeff_a exclude_outside=0|1 extrapolation_value mode=nearest|linear|cubic " +
			"coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_crop_and_resize " +
			"keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil", 11},

		"AffineGrid": {affineGrid, "align_corners=0|1", 0},
		"Col2Im":     {col2Im, "dilations pads strides", 0},
		"GridSample": {gridSample, "align_corners=0|1 mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection", 0},

		"Attention":       {attention, "is_causal=0|1 kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision=1|11", 0},
		"GRU":             {gru.convert, recurrentAttributes + "linear_before_reset", 7},
		"LSTM":            {lstm.convert, recurrentAttributes + "input_forget=0", 7},
		"RNN":             {rnn.convert, recurrentAttributes, 7},
		"RotaryEmbedding": {rotaryEmbedding, "interleaved=0|1 num_heads rotary_embedding_dim", 0},

		"ConcatFromSequence": {concatFromSequence, "axis new_axis=0|1", 0},
		"If":                 {branch, "else_branch then_branch", 0},
		"Loop":               {loop, "body", 0},
		"Scan":               {scan, "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions", 9},
		"SequenceAt":         {convert: sequenceAt},
		"SequenceConstruct":  {convert: sequenceConstruct},
		"SequenceEmpty":      {sequenceConstruct, "dtype", 0},
		"SequenceInsert":     {convert: sequenceInsert},
		"SequenceLength":     {convert: sequenceLength},
		"SplitToSequence":    {splitToSequence, "axis keepdims=0|1", 0},
	}
}
