"""The ops of ops_test.go in JAX, differentiated as each question asks."""

import json
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_disable_jit", True)  # then each primitive is compiled once, and not each derivative


def of_positive(op):
    return lambda x: op(jnp.exp(x))


def conv(pad, stride, dilation):
    return lambda x, w: lax.conv_general_dilated(x, w, stride, [(p, p) for p in pad], rhs_dilation=dilation)


def pool(start, op, size, pad, stride):
    return lambda x: lax.reduce_window(x, start, op, (1, 1, *size), (1, 1, *stride), [(0, 0), (0, 0), *pad])


def patches(size, pad, stride, fill):
    """Each window as a last axis."""

    def unfold(x):
        x = jnp.pad(x, [(0, 0), (0, 0), *pad], constant_values=fill)
        rows, cols = (n - k + 1 for n, k in zip(x.shape[2:], size))
        return jnp.stack([x[:, :, i : i + rows : stride[0], j : j + cols : stride[1]] for i, j in np.ndindex(size)], -1)

    return unfold


def max_pool(size, pad, stride):
    """reduce_window's maximum cannot be differentiated in every order of modes. argmax also gives a tie to the first."""

    def pooled(x):
        windows = patches(size, pad, stride, -np.inf)(x)
        return jnp.take_along_axis(windows, windows.argmax(-1, keepdims=True), -1)

    return pooled


def upsample(x, scale):
    return x.repeat(scale, 2).repeat(scale, 3)


def standardize(x, axes):
    return (x - x.mean(axes, keepdims=True)) / jnp.sqrt(x.var(axes, keepdims=True) + 1e-3)


def sparsemax(x):
    ordered = -jnp.sort(-x, -1)
    levels = (jnp.cumsum(ordered, -1) - 1) / jnp.arange(1, x.shape[-1] + 1)
    level = jnp.take_along_axis(levels, (ordered > levels).sum(-1, keepdims=True) - 1, -1)
    return jnp.where(x > level, x - level, 0)


def attention(q, k, v, mask=None):
    return nn.softmax(q @ k.mT / np.sqrt(q.shape[-1]), where=mask) @ v


def strictly_causal_attention(q, k, v):
    """The first query sees no key, and gives zeros."""
    rest = attention(q[..., 1:, :], k, v, np.tri(3, k=-1, dtype=bool)[1:])
    return jnp.concatenate([jnp.zeros_like(rest[..., :1, :]), rest], -2)


PADDED = (3, 2), [(1, 1), (1, 1)], (2, 1)
MEANS, VARIANCES = np.array([1, 0, -2]).reshape(3, 1, 1), np.array([0.5, 2, 3]).reshape(3, 1, 1)

OPS = {
    "conv": conv((1, 1), (1, 1), (1, 1)),
    "strided conv": conv((0, 2), (2, 3), (1, 1)),
    "dilated conv": conv((1, 0), (1, 2), (3, 2)),
    "conv1d": conv((0, 1), (1, 2), (1, 1)),
    "im2col": lambda x: lax.conv_general_dilated_patches(x, (2, 3), (2, 2), [(1, 1), (0, 0)]).transpose(0, 2, 3, 1),
    "max pool": max_pool(*PADDED),
    "tied max pool": lambda x: max_pool(*PADDED)(upsample(x, 2)),
    "max pool 1d": max_pool((1, 3), [(0, 0), (0, 0)], (1, 2)),
    "uneven max pool": max_pool((2, 2), [(1, 0), (0, 1)], (2, 2)),
    "tiled average": lambda x: pool(0.0, lax.add, (2, 2), [(0, 0), (0, 0)], (2, 2))(x) / 4,
    "average pool": lambda x: pool(0.0, lax.add, *PADDED)(x) / 6,
    "global pool": lambda x: x.mean((2, 3)),
    "upsample": lambda x: upsample(x, 3),
    "batch norm": lambda x, scale, bias: standardize(x, (0, 2, 3)) * scale + bias,
    "flat batch norm": lambda x, scale, bias: standardize(x, 0) * scale + bias,
    "inference batch norm": lambda x, scale, bias: (x - MEANS) / np.sqrt(VARIANCES + 1e-3) * scale + bias,
    "group norm": lambda x, scale, bias: standardize(x.reshape(3, 2, -1), 2).reshape(x.shape) * scale + bias,
    "layer norm": lambda x, scale, bias: standardize(x, -1) * scale + bias,
    "by indices 0": lambda x: x[np.array([2, 0, 2, 2, 4])],
    "by indices 1": lambda x: x[:, np.array([1, 1, 0])],
    "embedding": lambda x: x[np.array([[1, 4, 1], [0, 1, 4]])],
    "sparsemax": sparsemax,
    "sparsemax 0": lambda x: sparsemax(x.T).T,
    "tied sparsemax": lambda x: sparsemax(upsample(x, 2)),
    "diag flat": jnp.diagflat,
    "where": lambda x, y: jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), y),
    "attention": attention,
    "masked attention": strictly_causal_attention,
    "cross entropy": lambda x: -nn.log_softmax(x)[np.arange(3), np.array([4, 0, 4])],
    **{name: getattr(jnp, name) for name in "abs sign floor ceil square exp expm1 sin cos tanh add dot outer sum mean".split()},
    **{name: getattr(nn, name) for name in "sigmoid softplus silu softmax".split()},
    **{name: of_positive(getattr(jnp, name)) for name in "log log2 log1p sqrt".split()},
    **dict.fromkeys(["matrix product", "matrix vector", "vector matrix", "tensordot", "batched"], jnp.matmul),
    **dict.fromkeys(["mul", "scale", "broadcast mul"], jnp.multiply),
    **dict.fromkeys(["sub", "broadcast sub"], jnp.subtract),
    **dict.fromkeys(["cube", "constant power"], lambda x: x**3),
    **dict.fromkeys(["leaky relu", "safe leaky relu"], lambda x: nn.leaky_relu(x, 0.1)),
    "less": lambda x, y: jnp.where(x < y, 1.0, 0.0),
    "neg": jnp.negative,
    "rectify": nn.relu,
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "safe log": of_positive(jnp.log),
    "inverse": of_positive(jnp.reciprocal),
    "inverse sqrt": of_positive(jax.lax.rsqrt),
    "div": lambda x, y: x / jnp.exp(y),
    "power": lambda x, y: jnp.exp(x) ** y,
    "min": jnp.minimum,
    "max": jnp.maximum,
    "atan2": jnp.arctan2,
    "broadcast add": jnp.add,
    "sum 1": lambda x: x.sum(1),
    "sum 0 2": lambda x: x.sum((0, 2)),
    "mean 2": lambda x: x.mean(2),
    "mean 0 1": lambda x: x.mean((0, 1)),
    "largest": jnp.max,
    "largest 1": lambda x: x.max(1),
    "transpose": lambda x: x.transpose(2, 0, 1),
    "reshape": lambda x: x.reshape(2, 6),
    "slice": lambda x: x[1:3, 2],
    "safe slice": lambda x: x[:, ::3],
    "concat": lambda x, y: jnp.concatenate([x, y, x], 1),
    "softmax 0": lambda x: nn.softmax(x, 0),
    "log softmax": lambda x: nn.log_softmax(x, 1),
    "log sum exp": lambda x: nn.logsumexp(x, 0),
}


def tame(x: jax.Array) -> jax.Array:
    n = x.shape[-1]
    return 0.3 / np.sqrt(n) * jnp.sin(x) + jnp.diag(jnp.arange(1.0, n + 1))


def weighted_vectors(x: jax.Array) -> jax.Array:
    w, v = jnp.linalg.eigh(tame(x))
    return v**2 * w[:, None]


def linear_algebra(name: str, structure: Callable[[jax.Array], jax.Array]) -> dict[str, Callable[[jax.Array, jax.Array], jax.Array]]:
    return {
        f"solve {name}": lambda x, y: jnp.linalg.solve(structure(tame(x)), y),
        f"inverse {name}": lambda x, y: jnp.linalg.inv(structure(tame(x))) @ y,
        f"logdet {name}": lambda x, y: y * jnp.multiply(*jnp.linalg.slogdet(structure(tame(x))))[:, None, None],
    }


# Those of engine/expr/linalg_peer_test.go.
OPS |= {
    "cholesky": lambda x, y: jnp.linalg.cholesky(tame(x)) @ y,
    "eigh": lambda x, y: weighted_vectors(x) @ y,
    "eigh top": lambda x, y: weighted_vectors(x)[..., 1:] * y,
    **linear_algebra("general", lambda a: a[:, ::-1]),
    **linear_algebra("positive", lambda a: (a + a.mT) / 2),
    **linear_algebra("lower", jnp.tril),
    **linear_algebra("upper", jnp.triu),
}


def differentiate(f, arity, count, mode):
    """The new function takes the old arguments, then directions or weights. All are flat."""

    def derived(*args):
        def partial(*moved):
            return f(*moved, *args[count:arity])

        if mode == "r":
            return list(jax.vjp(partial, *args[:count])[1](list(args[arity:])))
        values, slopes = jax.jvp(partial, args[:count], args[arity:])
        return values + slopes

    return derived


def answer(question):
    shapes = question["Shapes"]
    arity, outputs = len(shapes), 1

    def f(*args):
        return [jnp.sin(OPS[question["Op"]](*(x.reshape(s) for x, s in zip(args, shapes)))).ravel()]

    for mode in question["Modes"]:
        f = differentiate(f, arity, len(shapes), mode)
        arity, outputs = (arity + outputs, len(shapes)) if mode == "r" else (arity + len(shapes), 2 * outputs)
    return [np.asarray(y).tolist() for y in f(*map(jnp.array, question["Values"]))]


json.dump([answer(question) for question in json.load(sys.stdin)], sys.stdout)
