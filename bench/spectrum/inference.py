"""Time inference on one ONNX file: violin beside ONNX Runtime, both with their default threads, once their outputs agree."""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import harness
import numpy as np
import onnxruntime
import torch
from modules import build

BATCHES, TOLERANCE, ROUNDS = (1, 32), 1e-4, 7


class Logits(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output = self.net(x)
        return getattr(output, "logits", output)


def compare(violin: str, name: str, folder: Path) -> None:
    net, _, (inputs, _) = build(name, max(BATCHES), side=224)
    model, data, out = folder / "model.onnx", folder / "data.npz", folder / "out.npz"
    torch.onnx.export(Logits(net).eval(), (inputs[:2],), model, input_names=["x"], output_names=["y"], dynamic_shapes=[{0: "rows"}], verbose=False)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    for rows in BATCHES:
        x = inputs[:rows].contiguous().numpy()
        np.savez(data, x=x)
        subprocess.run([violin, "eval", model, data, "--out", out, "--device", "cpu"], check=True, stdout=subprocess.DEVNULL)
        want = session.run(None, {"x": x})[0]
        error = float(np.linalg.norm(np.load(out)["y"] - want) / np.linalg.norm(want))
        if not error < TOLERANCE:
            sys.exit(f"{name} differs by {error:.1e}")
        report = subprocess.check_output([violin, "bench", "hessian", model, "--value-only", "--batch", str(rows), "--device", "cpu", "--json"])
        seconds = {
            "violin": json.loads(report)["costs"][0]["seconds"],
            "onnxruntime": statistics.median(timeit.repeat(partial(session.run, None, {"x": x}), number=1, repeat=ROUNDS)),
        }
        print(json.dumps(harness.rounded({"name": name, "batch": rows, "lead": seconds["onnxruntime"] / seconds["violin"], "seconds": seconds, "differ_by": error})), flush=True)


def main(violin: str) -> None:
    for name in "resnet18", "gpt2":
        with tempfile.TemporaryDirectory() as folder:
            compare(violin, name, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
