"""torch_ranks.py WAY NAME SIZES FILE: PyTorch's side of ranks.py, on two ranks of one thread. It speaks as bench/internal/serve does.

The ways are ddp and ddp-compiled (DistributedDataParallel), tensor (parallelize_module), and by-hand, which is tensor parallelism with one all_reduce.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import harness
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_layers
from architectures import NETS
from harness import Array
from peer import Start
from torch import Tensor, nn

RANKS = 2
Loss = Callable[[], Tensor]


class Function(nn.Module):
    def __init__(self, loss: Callable[..., Tensor], params: Sequence[Array]) -> None:
        super().__init__()
        self.loss, self.weights = loss, nn.ParameterList(torch.tensor(w) for w in params)

    def forward(self, *batch: Tensor) -> Tensor:
        return self.loss(list(self.weights), *batch)


def classifier(weights: list[Tensor], x: Tensor, classes: Tensor) -> Tensor:
    for i in range(0, len(weights), 2):
        x = F.linear(F.relu(x) if i else x, weights[i], weights[i + 1])
    return F.cross_entropy(x, classes)


def by_rows(name: str, sizes: list[int], file: Path, compiled: bool) -> tuple[Loss, list[Tensor]]:
    if name == "classifier":
        *params, x, classes = harness.load(file)
        module, batch = Function(classifier, params), [x, classes.argmax(1)]
    else:
        start, bind = Start.read(file), torch_layers.binder({})
        module = Function(lambda weights, x, y: NETS[name](bind(dict(zip(start.params, weights))), sizes, x, y), list(start.params.values()))
        batch = start.batch
    own = [torch.tensor(a).chunk(RANKS)[dist.get_rank()] for a in batch]
    shared = nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True, static_graph=not compiled)
    loss: Callable[..., Tensor] = torch.compile(shared, dynamic=False) if compiled else shared
    return lambda: loss(*own), list(module.weights)


class WideNet(nn.Module):
    """The four predictions of each sample, with the derivatives written out by hand."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        super().__init__()
        self.first, self.second = (nn.Linear(w.shape[1], w.shape[0], bias=False) for w in (first, second))
        self.first.weight, self.second.weight = nn.Parameter(first), nn.Parameter(second)

    def forward(self, x: Tensor) -> Tensor:
        at_action, at_base, along_u, along_v = self.first(x).chunk(4)
        at_base = at_base.tanh()
        along_u = (1 - at_base * at_base) * along_u
        predictions: Tensor = self.second(torch.cat([at_action.tanh(), at_base, along_u, -2 * at_base * along_u * along_v]))
        return predictions.reshape(4, -1)


def by_width(file: Path, by_hand: bool) -> tuple[Loss, list[Tensor]]:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    first, second, *batch = map(torch.tensor, harness.load(file))
    x, y, rank = torch.cat(batch[:4]), torch.stack(batch[4:]), dist.get_rank()
    if by_hand:
        net = WideNet(first.chunk(RANKS)[rank].clone(), second.chunk(RANKS)[rank].clone()[None])
    else:
        net = WideNet(first, second[None])
        parallelize_module(net, init_device_mesh("cpu", (RANKS,)), {"first": ColwiseParallel(), "second": RowwiseParallel()})

    def loss() -> Tensor:
        predictions = net(x)
        if by_hand:
            dist.all_reduce(predictions.data)
        squares: Tensor = (predictions - y) ** 2
        return (squares[0] + squares[1] + squares[2].clip(None, 4.0) + squares[3].clip(None, 2 * 640.0**2)).mean()

    return loss, list(net.parameters())


def whole(weight: Tensor, way: str) -> Array:
    if way == "tensor":
        weight = weight.full_tensor()
    elif way == "by-hand":
        parts = [torch.empty_like(weight) for _ in range(RANKS)]
        dist.all_gather(parts, weight.detach())
        weight = torch.cat(parts)
    return weight.detach().numpy().ravel()


def main(way: str, name: str, listed: str, path: str) -> None:
    replies, file = os.fdopen(os.dup(1), "w"), Path(path)
    os.dup2(2, 1)  # Gloo prints a greeting
    requests, orders = os.pipe()
    rank = int(os.fork() == 0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", file.with_name(f"meeting-{os.getppid() if rank else os.getpid()}").as_uri(), rank=rank, world_size=RANKS)
    loss, params = by_width(file, way == "by-hand") if name == "widenet" else by_rows(name, [int(n) for n in listed.split(",")], file, way == "ddp-compiled")
    adam = torch.optim.AdamW(params, 1e-3, weight_decay=0.01 if name == "classifier" else 0, fused=True)
    if rank:
        os.close(orders)
    else:
        print(0, file=replies, flush=True)
    for request in os.fdopen(requests) if rank else sys.stdin:
        if not rank:
            os.write(orders, request.encode())
        began = time.perf_counter()
        if request.strip().isdigit():
            for _ in range(int(request)):
                adam.zero_grad()
                loss().backward()
                adam.step()
        elif (results := [whole(w, way) for w in params]) and not rank:
            harness.save(results, Path(request.strip()))
        if not rank:
            print(time.perf_counter() - began, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
