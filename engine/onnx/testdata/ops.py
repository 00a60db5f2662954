"""Write small models of every op, each beside its inputs and ONNX Runtime's outputs.

Usage: ops.py FOLDER. A case is named for its op. Most are written twice, the second time with
constant inputs, which the importer works out on the host.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

random = np.random.default_rng(0)
numbers = itertools.count()
MAX = 2**63 - 1


def real(*shape):
    return random.normal(size=shape).astype(np.float32)


def positive(*shape):
    return np.abs(real(*shape)) + 0.5


def whole(values, dtype=np.int64):
    return np.array(values, dtype)


def save(op, model, feeds):
    stem = Path(sys.argv[1]) / f"{op}-{next(numbers)}"
    model.ir_version = 10
    onnx.save(model, f"{stem}.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    np.savez(f"{stem}.npz", **feeds, **{port.name: y for port, y in zip(model.graph.output, results, strict=True)})


def case(op, *inputs, outputs=1, opset=21, varying=(), **attributes):
    """An array is an input, None is absent, and anything else is a constant. The first input's listed axes vary."""
    for constants in (False, True)[: 1 if varying else 2]:
        nodes, ports, feeds = [], [], {}
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        for name, x in zip(names, inputs, strict=True):
            if isinstance(x, np.ndarray) and not constants:
                shape = [f"n{axis}" if axis in varying and not ports else n for axis, n in enumerate(x.shape)]
                ports.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape))
                feeds[name] = x
            elif name:
                x = np.asarray(x)
                value = numpy_helper.from_array(x.astype(np.float32) if x.dtype == float else x)
                nodes.append(helper.make_node("Constant", [], [name], value=value))
        results = [f"y{i}" for i in range(outputs)]
        nodes.append(helper.make_node(op, names, results, **attributes))
        graph = helper.make_graph(nodes, op, ports, [helper.make_empty_tensor_value_info(name) for name in results])
        save(op, helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), feeds)


def program(op, text, **feeds):
    save(op, parser.parse_model('<opset_import: ["": 21, "own": 1]>' + text), feeds)


def pointwise():
    wide = np.append(3 * real(9), np.float32([1e-5, -1e-5, 30, -30]))
    for op in """Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Identity Mish Neg Reciprocal Relu Round Sigmoid
            Sign Sin Sinh Softplus Softsign Tan Tanh Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink
            ThresholdedRelu""".split():
        case(op, wide + np.float32(0.25 * (op in ("Ceil", "Floor"))))
    for op in ("Acos", "Asin", "Atanh"):
        case(op, np.tanh(real(9)))
    for op in ("Acosh", "Log", "Sqrt"):
        case(op, positive(9) + 1)
    for op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"):
        case(op, wide, alpha=0.3)
    case("Gelu", wide, approximate="tanh")
    case("Swish", wide, alpha=0.7, opset=24)
    for op in "Add Sub Mul Div Max Min Equal Less LessOrEqual Greater GreaterOrEqual".split():
        case(op, real(2, 1, 3), real(4, 1))
        case(op, whole([[7], [-7], [2]]), whole([2, -2, 7]))
    for op in ("Add", "Sub", "Mul"):
        case(op, whole([2**31 - 1, -(2**31), 5], np.int32), whole([3, 3, -70000], np.int32))
        case(op, whole([200, 3], np.uint8), whole([100, 9], np.uint8))
    for fmod in (0, 1):
        case("Mod", whole([[7], [-7], [6]]), whole([3, -3]), fmod=fmod)
    case("Mod", 1000 * real(9), np.float32([0.37]), fmod=1)
    case("Pow", positive(5), real(5))
    case("Pow", whole([3, -3, 7, 10]), whole([5, 3, 9, 0]))
    for op in ("Sum", "Mean", "Max"):
        case(op, real(3), real(2, 1), real(2, 3))
    for op in ("And", "Or", "Xor"):
        case(op, np.array([True, False]), np.array([[True], [False]]))
    odd = np.float32([np.nan, np.inf, -np.inf, 0, 1])
    case("Not", real(5) > 0)
    case("IsNaN", odd)
    case("IsInf", odd, detect_negative=0)
    for to in (3, 6, 9, 11):
        case("Cast", 9 * real(9), to=to)
        case("Cast", whole([0, -1, 300, 2**33 + 5]), to=to)
    case("CastLike", real(3), whole([1]))
    case("Clip", real(9), -0.5, 0.4)
    case("Clip", real(9), None, 0.4)
    case("PRelu", real(2, 3, 2), real(3, 1))
    case("Where", real(2, 3) > 0, real(3), real(2, 1))
    case("Dropout", real(3), 0.5, False, outputs=2)


def layouts():
    x = real(2, 3, 4)
    case("Constant", value_floats=[1.5, 2.0])
    case("ConstantOfShape", [2, 3], value=numpy_helper.from_array(whole([7])))
    case("Range", 10, 1, -4)
    case("Range", 0.5, 2.0, 0.4)
    case("Shape", x, start=-2, varying=[1])
    case("Size", x, varying=[0, 1])
    case("EyeLike", real(3, 4), k=1)
    case("CenterCropPad", x, [6, 1], axes=[1, -1])
    case("SpaceToDepth", real(2, 2, 4, 6), blocksize=2)
    case("Split", x, [1, 3], axis=-1, outputs=2)
    case("Split", real(7), num_outputs=3, outputs=3)
    case("Squeeze", real(1, 3, 1))
    case("Slice", x, [-1, 9], [-MAX, 0], [1, 2], [-1, -2])
    case("Slice", x, [1], [MAX], [2], [2])
    for mode in ("DCR", "CRD"):
        case("DepthToSpace", real(2, 8, 2, 3), blocksize=2, mode=mode)
    for varying in ([], [0, 1]):
        case("Reshape", x, [0, -1, 2], varying=varying)
        case("Flatten", x, axis=-1, varying=varying)
        case("Unsqueeze", x, [-1, 1], varying=varying)
        case("Transpose", x, perm=[2, 0, 1], varying=varying)
        case("Expand", x, [2, 1, 1, 4], varying=varying)
        case("Tile", x, [1, 2, 3], varying=varying)
        case("Concat", real(3, 2), real(1, 2), axis=0, varying=varying[:1])
        case("Trilu", x, -1, upper=0, varying=varying)
        case("Gather", x, [[-1, 0]], axis=1, varying=varying)
        case("Gather", x, -1, axis=1, varying=varying)
        for start, end, step in ((1, MAX, 1), (0, -1, 1), (-2, MAX, 1), (-1, -MAX, -1), (0, 2, 1)):
            case("Slice", x, [start], [end], [1], [step], varying=varying)
        for mode in ("constant", "edge", "reflect", "wrap"):
            case("Pad", x, [0, 2, 1, 0, 1, 2], 1.5, mode=mode, varying=varying)
    case("Pad", x, [-1, 2], None, [-1])


def indexing():
    x = real(3, 4, 2)
    case("Gather", x, whole([[-1, 2], [0, -4]]), axis=1)
    case("GatherElements", x, whole([[[-1], [2]], [[0], [3]]]), axis=1)
    case("GatherND", x, whole([[0, -1], [2, 1]]))
    case("GatherND", x, whole([[1], [-1], [0]]), batch_dims=1)
    case("OneHot", whole([1, -1, 5]), 3, [0.5, 2.0], axis=0)
    case("ReverseSequence", x, whole([1, 3, 2, 3]))
    case("TopK", x, [2], axis=1, largest=0, outputs=2)
    for reduction in ("none", "add", "mul", "max", "min"):
        again = 1 if reduction == "none" else 2
        case("ScatterND", x, whole([[2, -1], [again, 3]]), real(2, 2), reduction=reduction)
        case("ScatterElements", x, whole([[[-2], [again]]]), real(1, 2, 1), axis=1, reduction=reduction)
    for op, last in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
        case(op, whole([[1, 3, 3, 1], [0, 0, 2, 2]], np.int32), axis=-1, select_last_index=last, keepdims=last)


def reductions():
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():
        case(f"Reduce{name}", positive(3, 2, 5), [0, -1], keepdims=0)
        case(f"Reduce{name}", positive(3, 2), varying=[0])
    for name in ("Max", "Mean", "Prod", "Sum"):
        case(f"Reduce{name}", whole([[1, -4, -2], [5, 6, 2]]), [1])
    case("CumSum", real(2, 5), 1, exclusive=1, reverse=1)
    case("CumSum", real(2, 5), -1, varying=[0, 1])
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        case(op, real(2, 3, 4), axis=1)
    case("MatMul", real(2, 1, 3, 4), real(5, 4, 2))
    case("Gemm", real(4, 3), real(2, 4), real(2), alpha=0.5, beta=2.0, transA=1, transB=1)
    case("Einsum", real(2, 3, 4), real(2, 4), equation="bij,bj->ib")
    for op, reduction in itertools.product(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ("none", "mean")):
        case(op, real(2, 3, 2), whole([[0, -100], [2, 1]]), positive(3), ignore_index=-100, reduction=reduction)


def layers():
    x = real(2, 4, 5, 6)
    case("BatchNormalization", x, real(4), real(4), real(4), positive(4))
    case("BatchNormalization", x, real(4), real(4), real(4), positive(4), training_mode=1, outputs=3)
    case("InstanceNormalization", x, real(4), real(4))
    case("GroupNormalization", x, real(4), real(4), num_groups=2)
    case("LayerNormalization", x, real(5, 6), real(5, 6), axis=2, outputs=3)
    case("RMSNormalization", x, real(6), opset=23)
    case("MeanVarianceNormalization", x)
    case("LpNormalization", x, axis=1)
    case("LRN", x, size=3, alpha=0.5)
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        case(op, x)
    for rank in (1, 2, 3):
        image, size = real(2, 4, *(7, 6, 5)[:rank]), [3, 2, 2][:rank]
        pads, twos = [1] * rank + [0] * rank, [2] * rank
        for more in ({"pads": pads, "strides": twos}, {"pads": pads, "dilations": twos}, {"auto_pad": "SAME_LOWER"}):
            case("Conv", image, real(6, 2, *size), real(6), group=2, **more)
            case("ConvTranspose", image, real(4, 3, *size), real(6), group=2, **more)
            more = {**more, "kernel_shape": size, "ceil_mode": int("strides" in more)}
            case("MaxPool", image, **more)
            case("MaxPool", image, outputs=2, **more)
            case("AveragePool", image, **more)
            # ONNX Runtime counts what ceil_mode adds as padding, which ONNX's node tests and PyTorch do not.
            case("AveragePool", image, count_include_pad=1, **{**more, "ceil_mode": 0})
            case("LpPool", image, **more)
        case("Conv", image, real(6, 4, *size), pads=pads, varying=[0, 2])
        case("AveragePool", image, kernel_shape=size, pads=pads, varying=[0, 2])
    for mode, transformation in itertools.product(("nearest", "linear", "cubic"), ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")):
        for scales, sizes in ((None, [2, 4, 8, 3]), ([1.0, 1.0, 2.0, 1.5], None), ([1.0, 1.0, 2.0, 2.0], None)):
            case("Resize", x, None, scales, sizes, mode=mode, coordinate_transformation_mode=transformation)
    for mode, padding, aligned in itertools.product(("nearest", "linear", "cubic"), ("zeros", "reflection"), (0, 1)):
        case("GridSample", x, real(2, 3, 2, 2), mode=mode, padding_mode=padding, align_corners=aligned, opset=20)
    case("GridSample", x, real(2, 3, 2, 2), padding_mode="border", opset=20)
    for aligned in (0, 1):
        case("AffineGrid", real(2, 2, 3), [2, 1, 3, 4], align_corners=aligned)
    case("Col2Im", real(2, 8, 9), [5, 4], [2, 2], strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])
    case("Resize", x, None, None, [2, 4, 2, 4], mode="linear", antialias=1)
    case("Resize", x, None, [1.0, 1.0, 2.0, 3.0], varying=[0, 2, 3])
    for (op, gates, states), direction in itertools.product((("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)), ("reverse", "bidirectional")):
        d = 1 + (direction == "bidirectional")
        inputs = [real(4, 3, 2), real(d, 2 * gates, 2), real(d, 2 * gates, 2), real(d, 4 * gates)]
        more = {"direction": direction, "hidden_size": 2, "outputs": 1 + states}
        case(op, *inputs, varying=[0, 1], **more, **({"linear_before_reset": 1} if op == "GRU" else {}))
        inputs += [[np.int32(n) for n in (4, 1, 3)], *(real(d, 3, 2) for _ in range(states))]
        case(op, *inputs, *([real(d, 6)] if op == "LSTM" else []), **more)
    case("Attention", real(2, 4, 3, 2), real(2, 2, 3, 2), real(2, 2, 3, 5), is_causal=1, opset=23)
    case("Attention", real(2, 3, 4), real(2, 5, 4), real(2, 5, 6), real(3, 5), q_num_heads=2, kv_num_heads=2, opset=23)
    for interleaved in (0, 1):
        tables = real(9, 2), real(9, 2), whole([[0, 4, 8]])
        case("RotaryEmbedding", real(1, 2, 3, 4), *tables, interleaved=interleaved, opset=23)


def programs():
    x = real(3, 4)
    program(
        "If",
        """g (float[n, m] x) => (float[?, ?] y, float[?, ?] z) <int64 one = {1}> {
            shape = Shape(x)  rank = Size(shape)  known = Greater(rank, one)
            y = If(known) <then_branch = a () => (float[?, ?] r) { r = own.Twice <by = 0.25> (x) },
                else_branch = b () => (float[?, ?] r) { r = Neg(x) }>
            top = ReduceMax <keepdims = 0> (x)  real = CastLike(one, x)  open = Less(top, real)
            z = If(open) <then_branch = c () => (float[?, ?] r) { r = Log(x) },
                else_branch = d () => (float[?, ?] r) { r = Exp(x) }>
        }
        <domain: "own", opset_import: ["": 21]>
        Twice <by> (a) => (b) { c = LeakyRelu <alpha: float = @by> (a)  b = Add(c, c) }""",
        x=x,
    )
    program(
        "Loop",
        """g (float[3, 4] x) => (float[3, 4] y, float[?, 3, 4] z) <int64 turns = {3}, bool go = {1}> {
            y, z = Loop(turns, go, x) <body = b (int64 i, bool c, float[3, 4] a) => (bool d, float[3, 4] e, float[3, 4] f) {
                d = Identity(c)  r = CastLike(i, a)  e = Add(a, r)  f = Sin(e) }>
        }""",
        x=x,
    )
    program(
        "Scan",
        """g (float[4] s, float[n, 4] x) => (float[4] y, float[4, ?] z) {
            y, z = Scan(s, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
                body = b (float[4] a, float[4] t) => (float[4] e, float[4] f) { e = Mul(a, t)  f = Sin(e) }>
        }""",
        s=real(4),
        x=x,
    )
    program(
        "SequenceAt",
        """g (float[n, 4] x) => (float[?, ?] y, float[?, ?, ?] z, int64 count) <int64 three = {3}, int64 last = {-1}> {
            parts = SplitToSequence <axis = 1> (x, three)  y = SequenceAt(parts, last)  count = SequenceLength(parts)
            none = SequenceEmpty()  one = SequenceInsert(none, x)  z = ConcatFromSequence <axis = 1, new_axis = 1> (one)
            unused = SequenceConstruct(x, x)
        }""",
        x=x,
    )
    program(
        "Slice",
        """g (float[n, m] x) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] two = {2}> {
            rows = Shape <end = 1> (x)  fewer = Sub(rows, two)  y = Slice(x, zero, fewer)
        }""",
        x=x,
    )
    program(
        "Range",
        """g (float[n, m] x) => (float[?, ?] y, int64[?] z) <int64 zero = {0}, int64 one = {1}, int64[2] open = {-1, 1}> {
            shape = Shape(x)  size = Size(x)  rows = Gather(shape, zero)  columns = Div(size, rows)
            z = Range(zero, columns, one)  kept = Equal(shape, open)  unknown = Less(open, zero)
            least = Max(shape, one)  wanted = Where(unknown, least, open)  ramp = CastLike(z, x)  y = Expand(ramp, wanted)
        }""",
        x=x,
    )


if __name__ == "__main__":
    for family in (pointwise, layouts, indexing, reductions, layers, programs):
        family()
