"""One pass of a loader, kept on disk so that every product sees the same data."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ._objective import Axes, Objective, input_name, map_tensors, tensors_of

if TYPE_CHECKING:
    from tqdm import tqdm

PARAMETERS, JOB, PROBE = "parameters.npz", "job.json", "probe.npz"


@dataclass
class Saved:
    """A batch's file, and what PyTorch makes of it."""

    file: str
    shapes: list[torch.Size]
    loss: float

    @property
    def rows(self) -> int:
        return int(next(shape[0] for shape in reversed(self.shapes) if shape))


class Dataset:
    """Writes the batches, the parameters and the jobs that `violin spectrum --job` reads."""

    def __init__(self, objective: Objective, loader: Iterable[Any], folder: Path, bar: "tqdm[Any]") -> None:
        self.objective, self.folder = objective, folder
        self.batches: list[Saved] = []
        device = next(objective.parameters()).device
        for index, batch in enumerate(loader):
            self.last = map_tensors(lambda tensor: tensor.detach().to(device, copy=True), batch)  # a loader may reuse its memory
            shapes = [tensor.shape for tensor in tensors_of(self.last)]
            if index == 0:
                self.first = self.last
            if not any(shapes):
                raise ValueError("a batch must hold tensors with a first axis of rows")
            if index and list(map(len, shapes)) != list(map(len, self.batches[0].shapes)):
                raise ValueError(f"every batch must hold the same tensors, but the first has the shapes {self.batches[0].shapes}, and batch {index} has {shapes}")
            self.batches.append(self._save(f"{index}.npz", self.last))
            bar.update()
        if not self.batches:
            raise ValueError("the loader has no batches")
        _save_tensors(folder / PARAMETERS, dict(objective.named_parameters()))
        # The length of each axis of each tensor, through all the batches.
        self.lengths = [list(zip(*shapes)) for shapes in zip(*(batch.shapes for batch in self.batches))]
        self.rows = tuple(batch.rows for batch in self.batches)
        summed = len(self.rows) == 1 or self._is_sum()
        self.weights = [1.0 if summed else count / sum(self.rows) for count in self.rows]  # for a loss that must take each batch whole

    def _save(self, file: str, batch: Any) -> Saved:
        tensors, loss = tensors_of(batch), self._loss(batch)
        if not math.isfinite(loss):
            raise ValueError(f"the loss of batch {file.removesuffix('.npz')} is {loss}")
        _save_tensors(self.folder / file, {input_name(i): tensor for i, tensor in enumerate(tensors)})
        return Saved(file, [tensor.shape for tensor in tensors], loss)

    def _loss(self, batch: Any) -> float:
        with torch.no_grad():
            return float(self.objective.of(batch))

    def _pick(self, rows: list[int], stagger: int = 0) -> Any:
        """Return some rows of the first batch. Each tensor's lie so many beyond those of the one before."""
        places = iter(enumerate(self.lengths))

        def pick(tensor: torch.Tensor) -> torch.Tensor:
            place, lengths = next(places)
            return tensor[[(row + stagger * place) % len(tensor) for row in rows]] if lengths[:1] == [self.rows] else tensor

        return map_tensors(pick, self.first)

    def _is_sum(self) -> bool:
        """Tell a loss that adds up over the rows from a mean, by giving it the same rows twice."""
        try:
            once, twice = self._loss(self._pick([0, 1], 1)), self._loss(self._pick([0, 1, 0, 1], 1))
        except UNSUITED:
            return False
        return once != 0 and math.isclose(twice, 2 * once, rel_tol=1e-3)

    def varying(self) -> tuple[Any, Axes]:
        """Write the job for an export whose rows, and any other lengths that differ, vary. Return a batch to export with, and its axes.

        That batch is small. Its labels belong to other rows, so that even a trained module has a loss and a gradient to compare.
        """
        names, self.objective.rest = {self.rows: "rows"}, None
        axes = [
            {axis: names.setdefault(each, f"length{len(names)}") for axis, each in enumerate(tensor) if len(set(each)) > 1 or (axis, each) == (0, self.rows)}
            for tensor in self.lengths
        ]
        try:
            example = self._pick([0, 1, 2] if self.rows[0] == 2 else [0, 1], 1)
            probe, cuttable = self._save(PROBE, example), True
        except UNSUITED:  # the rows belong together, as a graph's nodes do
            example, probe, cuttable = self.first, self.batches[0], False
        self._write_job(self.batches, self.weights, probe, example, cuttable)
        return example, axes

    def fixed(self) -> tuple[Any, Axes]:
        """The same for an export of fixed shapes. A ragged last batch becomes a part of the function."""
        batches, weights, self.objective.rest = self.batches, self.weights, None
        if any(batch.shapes != batches[0].shapes for batch in batches[:-1]):
            raise ValueError("the batches differ in shape")
        if batches[-1].shapes != batches[0].shapes:
            share = weights[-1] / sum(weights[:-1])
            self.objective.rest = share, self.last
            batches, weights = [Saved(batch.file, batch.shapes, batch.loss + share * batches[-1].loss) for batch in batches[:-1]], weights[:-1]
        self._write_job(batches, weights, batches[0], self.first, cuttable=False)
        return self.first, [{} for _ in self.lengths]

    def _write_job(self, batches: list[Saved], weights: list[float], probe: Saved, example: Any, cuttable: bool) -> None:
        trainable = {f"module.{name}": param for name, param in self.objective.module.named_parameters() if param.requires_grad}
        self.objective.layout = example
        loss = self.objective(*tensors_of(example))
        if not loss.requires_grad:
            raise ValueError("the loss does not depend on the module's trainable parameters")
        gradient = torch.autograd.grad(loss, list(trainable.values()), allow_unused=True)
        job = {
            "parameters": PARAMETERS,
            "trainable": list(trainable),
            "rows": sum(self.rows),
            "batches": [{"file": batch.file, "loss": batch.loss} for batch in batches],
            "weights": weights,
            "cuttable": cuttable,
            "probe": {"file": probe.file, "loss": probe.loss},
            "gradient_norms": [0.0 if part is None else float(part.to_dense().norm()) for part in gradient],
        }
        (self.folder / JOB).write_text(json.dumps(job, allow_nan=False), encoding="utf-8")


# What a module raises for a batch that makes no sense to it.
UNSUITED = (RuntimeError, ValueError, IndexError, AssertionError)


def _save_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    arrays: dict[str, Any] = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}
    np.savez(path, **arrays)
