"""PyTorch's own fused layers, as its modules call them, on images with their channels last."""

import functools
from collections.abc import Callable, Mapping, Sequence

import calls
import torch
import torch.nn.functional as F
import training
from harness import Array, Runner
from torch import Tensor


def arranged(a: Array) -> Array:
    """The same array, with the strides that PyTorch calls channels_last."""
    return a.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2) if a.ndim == 4 else a


def hvp(loss: Callable[..., Tensor], params: Sequence[Array], batch: Sequence[Array], vectors: Sequence[Array], compiled: bool) -> Runner:
    """Backward twice, which is faster in PyTorch than forward over reverse."""
    n = len(params)

    def product(*arrays: Tensor) -> Sequence[Tensor]:
        weights = [w.detach().requires_grad_() for w in arrays[:n]]
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # the fused one has no second derivative
            gradients = torch.autograd.grad(loss(weights, *arrays[n:-n]), weights, create_graph=True)
        return torch.autograd.grad(gradients, weights, arrays[-n:])

    return calls.Torch(product, [*params, *batch, *vectors], compiled)


def binder(statistics: Mapping[str, Array]) -> Callable[[Mapping[str, Tensor]], "Layers"]:
    return functools.partial(Layers, {name: torch.tensor(a, device=training.device) for name, a in statistics.items()})


class Layers:
    def __init__(self, statistics: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
        self.w = {**statistics, **weights}

    def affine(self, scope: str) -> tuple[Tensor, Tensor | None]:
        return self.w[f"{scope}.weight"], self.w.get(f"{scope}.bias")

    def conv(self, scope: str, x: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self.affine(scope)
        return F.conv2d(x, weight, bias, stride, weight.shape[-1] // 2, groups=x.shape[1] // weight.shape[1])

    def grow(self, scope: str, x: Tensor) -> Tensor:
        return F.conv_transpose2d(x, *self.affine(scope), stride=2)

    def batch_norm(self, scope: str, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.w[f"{scope}.running_mean"], self.w[f"{scope}.running_var"], *self.affine(scope), training=True)

    def layer_norm(self, scope: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self.affine(scope))

    def linear(self, scope: str, x: Tensor) -> Tensor:
        return F.linear(x, *self.affine(scope))

    def embedding(self, scope: str, indices: Tensor) -> Tensor:
        return F.embedding(indices, self.w[f"{scope}.weight"])

    def positions(self, scope: str) -> Tensor:
        return self.w[f"{scope}.weight"]

    def causal_attention(self, scope: str, x: Tensor, heads: int) -> Tensor:
        packed = F.linear(x, self.w[f"{scope}.in_proj_weight"], self.w[f"{scope}.in_proj_bias"])
        query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in packed.chunk(3, -1))
        return self.linear(f"{scope}.out_proj", F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2).flatten(2))

    def lstm(self, scope: str, x: Tensor, layers: int) -> Tensor:
        weights = [self.w[f"{scope}.{kind}_l{i}"] for i in range(layers) for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        zeros = x.new_zeros(layers, x.shape[1], weights[1].shape[1])
        return torch.lstm(x, (zeros, zeros), weights, True, layers, 0.0, True, False, False)[0]

    def relu(self, x: Tensor) -> Tensor:
        return F.relu(x, inplace=True)

    def relu6(self, x: Tensor) -> Tensor:
        return F.relu6(x)  # in place, it would copy x for the gradient

    def gelu(self, x: Tensor) -> Tensor:
        return F.gelu(x)

    def max_pool(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, 2)

    def global_pool(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, 1).flatten(1)

    def join(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cat((x, y), 1)

    def pixels(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits.flatten(0, -2), labels.flatten())
