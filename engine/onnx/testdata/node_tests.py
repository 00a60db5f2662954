"""Run ONNX's node tests through violin eval, with their shape and axis inputs made constant.

Usage: node_tests.py VIOLIN FOLDER [PATTERN]. It fails if an answer is wrong or a refusal unclear.
"""

import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
# The places of each op's inputs that decide the shape or the meaning of its result.
STATIC = {
    **dict.fromkeys([f"Reduce{name}" for name in REDUCTIONS], (1,)),
    **dict.fromkeys(["Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "TopK", "OneHot"], (1,)),
    **dict.fromkeys(["CumSum", "CumProd", "CenterCropPad", "AffineGrid"], (1,)),
    **{"ConstantOfShape": (0,), "Range": (0, 1, 2), "Slice": (1, 2, 3, 4), "Pad": (1, 3)},
    **{"Resize": (1, 2, 3), "Dropout": (1, 2), "Col2Im": (1, 2), "Loop": (0, 1), "MaxUnpool": (2,)},
}


def static_names(graph):
    """Lists the values that reach such a place, other than through their own shapes."""
    names = set()
    for node in reversed(graph.node):
        names.update(name for i, name in enumerate(node.input) if i in STATIC.get(node.op_type, ()))
        if node.op_type not in ("Shape", "Size") and names.intersection(node.output):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return names - {""}


def arrays(folder, kind, ports):
    paths = (folder / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(len(ports)))
    return {port.name: numpy_helper.to_array(onnx.load_tensor(path)) for port, path in zip(ports, paths, strict=True)}


def agrees(got, want):
    if got.shape != want.shape:
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    return np.allclose(got, want, rtol=1e-3, atol=1e-7, equal_nan=True)  # the tolerances of ONNX's own runner


def run(violin, folder, work):
    model = onnx.load(folder / "model.onnx")
    graph, inputs, wanted = model.graph, {}, {}
    if all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output]):
        inputs, wanted = arrays(folder, "input", graph.input), arrays(folder, "output", graph.output)
    for name in static_names(graph) & inputs.keys():
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], value=numpy_helper.from_array(inputs.pop(name))))
        graph.input.remove(next(port for port in graph.input if port.name == name))
    onnx.save(model, work / "model.onnx")
    np.savez(work / "data.npz", **inputs)
    command = [violin, "eval", "model.onnx", *(["data.npz"] if inputs else []), "--out", "out.npz"]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        crashed = "goroutine" in done.stderr or "runtime error" in done.stderr or not done.stderr
        return "unclear" if crashed else "refused", done.stderr.strip()
    with np.load(work / "out.npz") as got:
        wrong = [name for name, want in wanted.items() if name not in got or not agrees(got[name], want)]
    return "wrong" if wrong or not wanted else "right", " ".join(wrong)


def main():
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as work:
        for path in sorted(Path(sys.argv[2]).glob(f"{sys.argv[3] if sys.argv[3:] else '*'}/model.onnx")):
            verdict, detail = run(Path(sys.argv[1]).resolve(), path.parent, Path(work))
            counts[verdict] += 1
            if verdict != "right":
                print(verdict, path.parent.name, detail, flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "wrong", "refused", "unclear")))
    sys.exit(counts["wrong"] + counts["unclear"] > 0 or not counts["right"])


if __name__ == "__main__":
    main()
