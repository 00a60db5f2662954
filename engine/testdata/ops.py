"""The ops of ops_test.go in JAX, differentiated as each question asks."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import nn

jax.config.update("jax_enable_x64", True)


def of_positive(op):
    return lambda x: op(jnp.exp(x))


OPS = {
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
