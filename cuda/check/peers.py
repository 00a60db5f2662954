"""Time the training step of step.py on a GPU, in full float32.

    peers.py jax|torch DIM,WIDTH,BATCH ...

Prints "seconds SHAPE NAME VALUE" for each way to run it, and goes on past one that
fails. PEER_DEVICE=cpu rehearses all but the CUDA graphs.
"""

import functools
import gc
import importlib.util
import os
import statistics
import sys
import time
import traceback
from unittest import mock

DEVICE = os.environ.get("PEER_DEVICE", "cuda")
ROUNDS, BLOCK_SECONDS = 7, 0.1


def import_step():
    """step.py imports both frameworks, but one that is missing should not cost the other's figures."""
    modules = {"jax": ["jax", "jax.numpy"], "torch": ["torch"], "safetensors": ["safetensors", "safetensors.numpy"]}
    missing = [name for package, names in modules.items() if package != sys.argv[1] and not importlib.util.find_spec(package) for name in names]
    sys.modules.update({name: mock.MagicMock() for name in missing})
    module = importlib.import_module("step")
    for name in missing:
        del sys.modules[name]
    return module


def jax_peers(step):
    step.jax.config.update("jax_platforms", DEVICE)
    step.jax.config.update("jax_default_matmul_precision", "highest")
    return {"jax": lambda data: step.Jax(data).run, "jax-loop": lambda data: step.Jax(data, looped=True).run}


def torch_peers(step):
    torch = step.torch
    torch.set_float32_matmul_precision("highest")

    def capture(peer):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            peer.run(3)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        peer.adam.zero_grad()
        with torch.cuda.graph(graph):
            peer.run(1)
        return graph

    def prepare(data, compiled, graphed):
        if DEVICE == "cuda":
            torch.cuda.empty_cache()
        with torch.device(DEVICE):
            peer = step.Torch(data, compiled)
        peer.adam.param_groups[0]["capturable"] = graphed
        graph = capture(peer) if graphed else None

        def run(n):
            if graphed:
                for _ in range(n):
                    graph.replay()
            else:
                peer.run(n)
            if DEVICE == "cuda":
                torch.cuda.synchronize()

        return run

    return {
        name + "-graphed" * graphed: functools.partial(prepare, compiled=compiled, graphed=graphed)
        for name, compiled in [("torch-eager", False), ("torch-compiled", True)]
        for graphed in ([False, True] if DEVICE == "cuda" else [False])
    }


def median_seconds(run):
    def seconds(n):
        began = time.perf_counter()
        run(n)
        return (time.perf_counter() - began) / n

    run(3)
    n = max(1, int(BLOCK_SECONDS / seconds(10)))
    return statistics.median(seconds(n) for _ in range(ROUNDS))


def main():
    step, status = import_step(), 0
    peers = {"jax": jax_peers, "torch": torch_peers}[sys.argv[1]](step)
    print(sys.argv[1], getattr(step, sys.argv[1]).__version__, "on", DEVICE)
    for shape in sys.argv[2:]:
        dim, *widths, batch = map(int, shape.split(","))
        data = step.draw(dim, widths, batch)
        for name, prepare in peers.items():
            gc.collect()
            try:
                print("seconds", shape, name, median_seconds(prepare(data)), flush=True)
            except Exception:
                traceback.print_exc()
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
