"""The Hessian of a torch module's loss, measured by the command `violin spectrum`."""

import itertools
import json
import logging
import math
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._server import BAD_INPUT, BINARY, logger

if TYPE_CHECKING:
    import torch
    from tqdm import tqdm

Floats = NDArray[np.float64]

UNUSABLE = "unusable"  # the event for a file that another exporter may do better at
DENSITY_PROBES = 8


@dataclass(frozen=True)
class Density:
    """The distribution of the eigenvalues: a Gauss quadrature rule in each row, whose weights sum to 1."""

    nodes: Floats
    weights: Floats

    def __call__(self, x: ArrayLike, width: float | None = None) -> Floats:
        """Return the density at x, smoothed by a Gaussian whose standard deviation is width, or about the nodes' spacing."""
        width = width or float(np.ptp(self.nodes) or 1) / (2 * self.nodes.shape[1])
        distances = (np.asarray(x, float)[..., None] - self.nodes.ravel()) / width
        return np.asarray(np.exp(-(distances**2) / 2) @ self.weights.ravel() / (len(self.nodes) * width * math.sqrt(2 * math.pi)))


@dataclass(frozen=True)
class Spectrum:
    """What `spectrum` has found. The trace and the density are None if they were left out."""

    eigenvalues: Floats
    """The greatest first."""
    eigenvectors: "dict[str, torch.Tensor]"
    """`eigenvectors[name][i]` is the part of unit eigenvector i in that parameter, and has its shape."""
    residuals: Floats
    """An eigenvalue lies within this of each value."""
    converged: bool
    trace: float | None
    trace_error: float | None
    """The standard error, which is 0 if the trace is exact."""
    traces: dict[str, float] | None
    """The trace within each parameter."""
    density: Density | None
    products: int
    """The Hessian-vector products taken, each over all the data."""


def spectrum(
    module: "torch.nn.Module",
    loss: "Callable[..., torch.Tensor] | None",
    loader: Iterable[Any],
    top: int = 10,
    *,
    trace: bool | int = True,
    density: bool | int = True,
    tolerance: float | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: bool = True,
) -> Spectrum:
    """Measure the Hessian of a loss over all the loader's data, in the module's trainable parameters and in evaluation mode.

    A batch `(x, ..., y)` gives `loss(module(x, ...), y)`. A dict is passed by keyword, but for its labels. With `loss=None` the
    module takes the whole batch and gives the loss itself. The loader is read once, into a temporary folder.

    `trace` and `density` may be False, or a number of probes. `tolerance` bounds each residual, as a share of its eigenvalue.
    """
    from ._dataset import Dataset
    from ._objective import Objective, capture, tensors_of, trace_script

    trainable = {name: param for name, param in module.named_parameters() if param.requires_grad}
    if not trainable:
        raise ValueError("the module has no trainable parameters")
    if types := {str(param.dtype) for param in module.parameters() if param.is_floating_point()} - {"torch.float32", "torch.float64"}:
        raise ValueError(f"the module has parameters of {types.pop()}; convert it with float()")
    if min(top, trace, density) < 0:
        raise ValueError("top, trace and density must not be negative")
    flags = {
        "top": min(top, sum(param.numel() for param in trainable.values())),
        "probes": None if trace is True else int(trace),
        "density-probes": DENSITY_PROBES if density is True else int(density),
        "tolerance": tolerance,
        "seed": seed,
        "device": device,
    }
    objective, failures = Objective(module, loss), dict[str, None]()
    with tempfile.TemporaryDirectory(prefix="violin-") as name, _bar(progress) as bar, objective.evaluating():
        folder = Path(name)
        data = Dataset(objective, loader, folder, bar)
        flags["batch"] = max(data.rows)  # the loader knows how many rows fit
        for prepare, exporter in itertools.product((data.varying, data.fixed), (trace_script, capture)):
            bar.set_description("exporting")
            try:
                example, axes = prepare()
                exporter(objective, tensors_of(example), axes, folder / "model.onnx")
            except Exception as error:  # noqa: BLE001 - the exporters raise all kinds
                report = {UNUSABLE: f"{type(error).__name__}: {error}"}
            else:
                report = _measure(folder, flags, bar)
            if UNUSABLE not in report:
                return _result(report, folder, trainable)
            logger.info("an export has failed: %s", report[UNUSABLE])
            failures[report[UNUSABLE]] = None
    raise ValueError("\n- ".join(["the module and its loss cannot be exported. PyTorch's exporters were tried in turn:", *failures]))


def _bar(shown: bool) -> "tqdm[Any]":
    from tqdm.auto import tqdm

    return tqdm(desc="reading", unit=" batches", disable=not shown, leave=False)


def _measure(folder: Path, flags: dict[str, object], bar: "tqdm[Any]") -> dict[str, Any]:
    """Run the command, which prints a line for each event. The last is its report."""
    arguments = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    command = [str(BINARY), "spectrum", "model.onnx", "job.json", "--job", "--loss=loss", "--out=result.npz", "--json", *arguments]
    event: dict[str, Any] = {}
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, start_new_session=True) as process:
            assert process.stdout
            try:
                for line in process.stdout:
                    _show(event := json.loads(line), bar)
            except BaseException:
                process.kill()
                raise
            process.wait()  # before its input is closed, which would end it
        errors.seek(0)
        notices = [line.strip().removeprefix("violin: ") for line in errors]
    if process.returncode == 0:
        for notice in notices:
            logger.log(logging.INFO if notice.startswith("using the CPU") else logging.WARNING, "%s", notice)
    elif UNUSABLE not in event:
        cause = "\n".join(notices)
        raise ValueError(cause) if process.returncode == BAD_INPUT else RuntimeError(f"violin ended with status {process.returncode}. {cause}")
    return event


def _show(event: dict[str, Any], bar: "tqdm[Any]") -> None:
    if "stage" not in event:
        return
    if event["done"] == 0:
        bar.unit, bar.total = " products", event["total"] if event["total"] > 0 else None
        bar.set_description(event["stage"], refresh=False)
        bar.reset()
    bar.update(event["done"] - bar.n)


def _result(report: dict[str, Any], folder: Path, trainable: "dict[str, torch.nn.Parameter]") -> Spectrum:
    import torch

    sizes, count = [param.numel() for param in trainable.values()], len(report["eigenvalues"])
    with np.load(folder / "result.npz") as arrays:
        vectors = torch.from_numpy(arrays["eigenvectors"]) if count else torch.empty(0, sum(sizes))
    density = report.get("density")
    return Spectrum(
        eigenvalues=np.array(report["eigenvalues"], float),
        eigenvectors={name: part.reshape(count, *param.shape) for (name, param), part in zip(trainable.items(), vectors.split(sizes, 1))},
        residuals=np.array(report["residuals"], float),
        converged=report["converged"],
        trace=report.get("trace"),
        trace_error=report.get("trace_standard_error"),
        traces={name: layer["trace"] for name, layer in zip(trainable, report["layers"], strict=True)} if "trace" in report else None,
        density=density and Density(_rectangle(density["nodes"], "edge"), _rectangle(density["weights"], "constant")),
        products=report["products"],
    )


def _rectangle(rows: list[list[float]], padding: Literal["edge", "constant"]) -> Floats:
    """A rule is short if its probe has met all the distinct eigenvalues."""
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row)), padding) for row in rows], float)
