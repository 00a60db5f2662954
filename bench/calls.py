"""A function of arrays, called again and again in JAX or in PyTorch."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import training
from harness import Array

if TYPE_CHECKING:
    import jax
    import torch


class Jax:
    """The function is jitted. Each call may write over the results of the one before, as violin's does.

    orders, if given, has the transpose that brings each result to violin's layout. That is not timed.
    """

    def __init__(self, function: Callable[..., Sequence["jax.Array"]], arrays: Sequence[Array], orders: Sequence[Sequence[int]] = ()) -> None:
        import jax

        self.orders = orders
        self.arrays = [jax.numpy.array(a) for a in arrays]
        self.outputs = [jax.numpy.zeros(out.shape) for out in jax.eval_shape(function, *self.arrays)]
        self.program = jax.jit(lambda _, *arrays: list(function(*arrays)), donate_argnums=0, keep_unused=True)
        self.wait = jax.block_until_ready

    def run(self, count: int) -> None:
        for _ in range(count):
            self.outputs = self.program(self.outputs, *self.arrays)
        self.wait(self.outputs)

    def results(self) -> list[Array]:
        return [np.array(out).transpose(self.orders[i]) if self.orders else np.array(out) for i, out in enumerate(self.outputs)]


class Torch:
    """The function is eager, or is traced with its derivatives and compiled whole."""

    def __init__(self, function: Callable[..., Sequence["torch.Tensor"]], arrays: Sequence[Array], compiled: bool = False) -> None:
        import torch
        from torch.fx.experimental.proxy_tensor import make_fx

        torch.set_flush_denormal(True)
        tensors = [torch.tensor(a, device=training.device) for a in arrays]
        if compiled:
            function = torch.compile(make_fx(function)(*tensors), dynamic=False)
        self.call = functools.partial(function, *tensors)
        self.outputs: Sequence[torch.Tensor] = []
        self.wait = torch.cuda.synchronize if training.device == "cuda" else lambda: None

    def run(self, count: int) -> None:
        for _ in range(count):
            self.outputs = self.call()
        self.wait()

    def results(self) -> list[Array]:
        return [out.detach().cpu().numpy() for out in self.outputs]
