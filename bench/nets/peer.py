"""peer.py jax|torch|torch-compiled DEVICE NAME SIZES FILE: one peer's side of nets.py, which speaks as bench/internal/serve does.

Each peer has a process of its own, since PyTorch's two builds cannot share one. The results are those of the trainable parameters.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
import numpy as np
import training
from architectures import NETS, Layers, Tensor
from harness import Array, Runner


@dataclass
class Start:
    """The arrays of a case, as `nets start` makes them."""

    params: dict[str, Array]
    statistics: dict[str, Array]
    batch: list[Array]
    vectors: list[Array]

    @staticmethod
    def read(file: Path) -> "Start":
        start = Start({}, {}, [], [])
        for name, array in zip(file.with_suffix(".names").read_text().splitlines(), harness.load(file)):
            if name.startswith("vector of "):
                start.vectors.append(array)
            elif "." not in name:
                start.batch.append(array if name == "images" else array.astype(np.int64))
            else:
                (start.statistics if is_statistic(name) else start.params)[name] = array
        return start


def is_statistic(name: str) -> bool:
    return ".running_" in name


Net = Callable[[Layers, Tensor, Tensor], Tensor]


def in_jax(net: Net, start: Start) -> tuple[Runner, Callable[[Array], Array]]:
    import jax_layers

    def loss(weights: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        return net(jax_layers.Layers(dict(zip(start.params, weights))), x, y)

    params, vectors = ([a.transpose(2, 3, 1, 0).copy() if a.ndim == 4 else a for a in arrays] for arrays in (start.params.values(), start.vectors))
    batch = [a.transpose(0, 2, 3, 1).copy() if a.ndim == 4 else a for a in start.batch]
    runner = jax_layers.hvp(loss, params, batch, vectors) if vectors else training.Jax(loss, params, batch, training.Adam())
    return runner, lambda a: a.transpose(3, 2, 0, 1) if a.ndim == 4 else a


def in_torch(net: Net, start: Start, compiled: bool) -> tuple[Runner, Callable[[Array], Array]]:
    import torch_layers

    bind, names = torch_layers.binder(start.statistics), list(start.params)

    def loss(weights: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        return net(bind(dict(zip(names, weights))), x, y)

    params, batch, vectors = ([torch_layers.arranged(a) for a in arrays] for arrays in (start.params.values(), start.batch, start.vectors))
    runner = torch_layers.hvp(loss, params, batch, vectors, compiled) if vectors else training.Torch(loss, params, batch, training.Adam(), compiled)
    return runner, lambda a: a


def main(way: str, device: str, name: str, listed: str, file: str) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    if device != "cpu":
        training.prepare(device)
    architecture, sizes, start = NETS[name.removesuffix("-hvp")], [int(size) for size in listed.split(",")], Start.read(Path(file))
    net: Net = lambda nn, x, y: architecture(nn, sizes, x, y)
    runner, as_violin = in_jax(net, start) if way == "jax" else in_torch(net, start, way == "torch-compiled")
    print(0, file=replies, flush=True)  # it compiles in its first run
    for request in sys.stdin:
        began = time.perf_counter()
        if request.strip().isdigit():
            runner.run(int(request))
        else:
            harness.save([as_violin(a) for a in runner.results()], Path(request.strip()))
        seconds = time.perf_counter() - began
        harness.settle()
        print(seconds, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
