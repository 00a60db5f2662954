"""Time the top eigenvalues of a torch module's Hessian: `violin.spectrum`, export included, beside SciPy's eigsh over PyTorch.

Each side is a process of its own. Both take the same rule for a residual, and return the eigenvectors. The seconds start
once the module and the data exist. The peak is the most that a side's processes held together, sampled 50 times a second.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import harness
import numpy as np

if TYPE_CHECKING:
    import torch

DEFAULTS = ["module:resnet18:32", "module:gpt2:8"]
TOP, TOLERANCE = 5, 1e-3
Loss = Callable[..., "torch.Tensor"]
Batch = tuple["torch.Tensor", "torch.Tensor"]


def build(name: str, rows: int, side: int = 32) -> tuple["torch.nn.Module", Loss, Batch]:
    """ResNet-18 on images of a side, in 10 classes, or a GPT-2 of 4 layers, 256 wide, on 128 of 4,096 tokens. The weights are random."""
    import torch
    from torch.nn.functional import cross_entropy

    torch.manual_seed(0)
    if name == "resnet18":
        import torchvision

        net, images = torchvision.models.resnet18(num_classes=10), torch.randn(rows, 3, side, side)
        return net.eval(), cross_entropy, (images, torch.randint(10, (rows,)))
    import transformers

    # PyTorch's fused attention has no second derivative.
    config = transformers.GPT2Config(
        vocab_size=4096, n_positions=128, n_embd=256, n_layer=4, n_head=4, bos_token_id=0, eos_token_id=0, use_cache=False, attn_implementation="eager"
    )
    tokens = torch.randint(4096, (rows, 129))
    return transformers.GPT2LMHeadModel(config).eval(), lambda out, y: cross_entropy(out.logits.flatten(0, 1), y.flatten()), (tokens[:, :-1], tokens[:, 1:])


def in_violin(net: "torch.nn.Module", loss: Loss, batch: Batch) -> tuple[list[float], int]:
    from violin import spectrum

    found = spectrum(net, loss, [batch], TOP, trace=False, density=False, tolerance=TOLERANCE, device="cpu", progress=False)
    return found.eigenvalues.tolist(), found.products


def in_scipy(net: "torch.nn.Module", loss: Loss, batch: Batch) -> tuple[list[float], int]:
    """The gradient's own pass is made once, and kept for all the products."""
    import torch
    from scipy.sparse.linalg import LinearOperator, eigsh

    params, products = list(net.parameters()), 0
    sizes = [param.numel() for param in params]
    gradient, out = torch.autograd.grad(loss(net(batch[0]), batch[1]), params, create_graph=True), torch.empty(sum(sizes))

    def matvec(v: harness.Array) -> harness.Array:
        nonlocal products
        products += 1
        parts = [part.view_as(param) for part, param in zip(torch.from_numpy(v).split(sizes), params)]
        return torch.cat([part.reshape(-1) for part in torch.autograd.grad(gradient, params, parts, retain_graph=True)], out=out).numpy()

    start = np.random.default_rng(0).standard_normal(len(out), np.float32)
    values, _ = eigsh(LinearOperator((len(out), len(out)), matvec, dtype=np.float32), TOP, which="LA", tol=TOLERANCE, v0=start)
    return values[::-1].tolist(), products


SIDES = {"violin": in_violin, "scipy": in_scipy}


def resident(pid: int) -> int:
    """The bytes that a process and its descendants hold, on Linux."""
    with contextlib.suppress(OSError):  # it has just ended
        children = [int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") + sum(map(resident, children))
    return 0


def launch(side: str, case: str) -> dict[str, float]:
    peak = 0
    with subprocess.Popen([sys.executable, __file__, case, "--side", side], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"{side} has failed")
        return {**json.loads(process.communicate()[0].splitlines()[-1]), "peak_mib": peak >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="module[:NAME[:ROWS]]", help=f"default: {' '.join(DEFAULTS)}")
    parser.add_argument("--side", choices=SIDES, help="run only this side, in this process")
    options = parser.parse_args()
    for case in [full for given in options.cases or ["module"] for full in [each for each in DEFAULTS if each.startswith(f"{given}:")] or [given]]:
        _, name, rows = case.split(":")
        if options.side:
            problem = build(name, int(rows))
            began, used = time.perf_counter(), sum(os.times()[:4])
            values, products = SIDES[options.side](*problem)
            print(json.dumps({"eigenvalues": values, "products": products, "seconds": time.perf_counter() - began, "cpu_seconds": sum(os.times()[:4]) - used}))
            continue
        runs = {side: launch(side, case) for side in SIDES}
        worst = float(np.abs(np.divide(runs["violin"]["eigenvalues"], runs["scipy"]["eigenvalues"]) - 1).max())
        if not worst < TOLERANCE:
            sys.exit(f"the eigenvalues differ by {worst:.1e}: {runs}")
        figures = {key: {side: run[key] for side, run in runs.items()} for key in ("seconds", "cpu_seconds", "products", "peak_mib")}
        lead = runs["scipy"]["seconds"] / runs["violin"]["seconds"]
        print(json.dumps(harness.rounded({"name": name, "lead": lead, **figures, "differ_by": worst, "batch": int(rows)})), flush=True)


if __name__ == "__main__":
    main()
