"""Time the cases of models.py, and the convnet of ops.py, on a GPU, where PyTorch also runs each whole step as a CUDA graph.

The arguments are those of models.py.
"""

import functools
import os
import sys
from collections.abc import Callable
from dataclasses import replace

import harness
import models
import ops
import training
from harness import Case

Maker = Callable[[list[int], int], Case]


class Graphed:
    """A PyTorch peer whose first run warms it up, on a side stream as capture requires."""

    def __init__(self, make: Callable[[], harness.Runner], compiled: bool) -> None:
        import torch

        peer = make()
        assert isinstance(peer, training.Torch)
        peer.adam.param_groups[0]["capturable"] = True
        peer.wait = lambda: None
        if compiled:
            peer.loss = torch.compile(peer.loss, dynamic=False)
        self.peer, self.results = peer, peer.results
        self.graph: torch.cuda.CUDAGraph | None = None

    def run(self, count: int) -> None:
        import torch

        if self.graph is None:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                self.peer.run(count)
            torch.cuda.synchronize()
            self.graph = torch.cuda.CUDAGraph()
            self.peer.adam.zero_grad()
            with torch.cuda.graph(self.graph):
                self.peer.run(1)
        else:
            for _ in range(count):
                self.graph.replay()
        torch.cuda.synchronize()


def on_gpu(make: Maker, sizes: list[int], rows: int) -> Case:
    case = make(sizes, rows)
    peers = dict(case.peers)
    if training.device == "cuda" and "torch" in peers:
        peers["torch-graphed"] = functools.partial(Graphed, peers["torch"], compiled=False)
        # The graph of the whole step includes the one that torch.compile would make of the loss.
        if peers.pop("torch-compiled", None):
            peers["torch-compiled-graphed"] = functools.partial(Graphed, peers["torch"], compiled=True)
    return replace(case, peers=peers, tolerance=harness.TF32_TOLERANCE if "cuda+tf32" in sys.argv else case.tolerance)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the card is shared
    makers: dict[str, Maker] = {make.__name__: make for make in (models.widenet, models.classifier, models.poisson, models.penalty, models.recurrent)}
    makers["convnet"] = functools.partial(ops.step, ops.convnet)
    harness.main({name: functools.partial(on_gpu, make) for name, make in makers.items()}, models.DEFAULTS, training.prepare)
