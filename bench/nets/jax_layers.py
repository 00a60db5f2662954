"""Layers in JAX, on images of (rows, height, width, channels) and filters of (height, width, channels, filters)."""

from collections.abc import Callable, Mapping, Sequence

import calls
import jax
import jax.numpy as jnp
from harness import Array, Runner

EPSILON = 1e-5


def hvp(loss: Callable[..., jax.Array], params: Sequence[Array], batch: Sequence[Array], vectors: Sequence[Array]) -> Runner:
    """Forward over reverse."""
    n = len(params)
    return calls.Jax(lambda *arrays: jax.jvp(lambda weights: jax.grad(loss)(weights, *arrays[n:-n]), [arrays[:n]], [arrays[-n:]])[1], [*params, *batch, *vectors])


class Layers:
    def __init__(self, weights: Mapping[str, jax.Array]) -> None:
        self.w = weights

    def biased(self, scope: str, x: jax.Array) -> jax.Array:
        return x + self.w[f"{scope}.bias"] if f"{scope}.bias" in self.w else x

    def conv(self, scope: str, x: jax.Array, stride: int = 1) -> jax.Array:
        weight = self.w[f"{scope}.weight"]
        size, (_, height, width, channels) = weight.shape[0], x.shape
        pads = [(size // 2, size // 2)] * 2
        if weight.shape[2] < channels:  # XLA's grouped convolution is far slower than a sum of shifted images
            x = jnp.pad(x, [(0, 0), *pads, (0, 0)])
            return sum(x[:, i : i + height : stride, j : j + width : stride] * weight[i, j, 0] for i in range(size) for j in range(size))
        if size == 1:
            return self.biased(scope, x[:, ::stride, ::stride] @ weight[0, 0])
        return self.biased(scope, jax.lax.conv_general_dilated(x, weight, (stride, stride), pads, dimension_numbers=("NHWC", "HWIO", "NHWC")))

    def grow(self, scope: str, x: jax.Array) -> jax.Array:
        rows, height, width, _ = x.shape
        return self.biased(scope, jnp.einsum("nhwc,ijfc->nhiwjf", x, self.w[f"{scope}.weight"]).reshape(rows, 2 * height, 2 * width, -1))

    def norm(self, scope: str, x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
        centred = x - x.mean(axes, keepdims=True)
        return self.biased(scope, centred * (jax.lax.rsqrt((centred * centred).mean(axes, keepdims=True) + EPSILON) * self.w[f"{scope}.weight"]))

    def batch_norm(self, scope: str, x: jax.Array) -> jax.Array:
        """JAX is spared the running statistics."""
        return self.norm(scope, x, (0, 1, 2))

    def layer_norm(self, scope: str, x: jax.Array) -> jax.Array:
        return self.norm(scope, x, (-1,))

    def linear(self, scope: str, x: jax.Array) -> jax.Array:
        return self.biased(scope, x @ self.w[f"{scope}.weight"].T)

    def embedding(self, scope: str, indices: jax.Array) -> jax.Array:
        return self.w[f"{scope}.weight"][indices]

    def positions(self, scope: str) -> jax.Array:
        return self.w[f"{scope}.weight"]

    def causal_attention(self, scope: str, x: jax.Array, heads: int) -> jax.Array:
        rows, length, width = x.shape
        packed = x @ self.w[f"{scope}.in_proj_weight"].T + self.w[f"{scope}.in_proj_bias"]
        query, key, value = (part.reshape(rows, length, heads, -1).swapaxes(1, 2) for part in jnp.split(packed, 3, -1))
        scores = jnp.where(jnp.tri(length, dtype=bool), (query * (heads / width) ** 0.5) @ key.swapaxes(2, 3), -jnp.inf)
        return self.linear(f"{scope}.out_proj", (jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape))

    def lstm(self, scope: str, x: jax.Array, layers: int) -> jax.Array:
        for i in range(layers):
            x = sweep(x, *(self.w[f"{scope}.{kind}_l{i}"] for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")))
        return x

    def relu(self, x: jax.Array) -> jax.Array:
        return jax.nn.relu(x)

    def relu6(self, x: jax.Array) -> jax.Array:
        return jax.nn.relu6(x)

    def gelu(self, x: jax.Array) -> jax.Array:
        return jax.nn.gelu(x, approximate=False)

    def max_pool(self, x: jax.Array) -> jax.Array:
        rows, height, width, channels = x.shape
        return x.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))

    def global_pool(self, x: jax.Array) -> jax.Array:
        return x.mean((1, 2))

    def join(self, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.concatenate((x, y), -1)

    def pixels(self, x: jax.Array) -> jax.Array:
        return x

    def cross_entropy(self, logits: jax.Array, labels: jax.Array) -> jax.Array:
        return (jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[..., None], -1)[..., 0]).mean()


def sweep(x: jax.Array, of_input: jax.Array, of_state: jax.Array, input_bias: jax.Array, state_bias: jax.Array) -> jax.Array:
    """One layer of an LSTM. The input's products are one, before the scan."""
    recurrent = of_state.T

    def step(state: tuple[jax.Array, jax.Array], drive: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        entry, forget, candidate, output = jnp.split(drive + state[0] @ recurrent, 4, -1)
        memory = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(entry) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(output) * jnp.tanh(memory)
        return (hidden, memory), hidden

    zeros = jnp.zeros((x.shape[1], of_state.shape[1]))
    return jax.lax.scan(step, (zeros, zeros), x @ of_input.T + (input_bias + state_bias))[1]
