"""The gradient and a Hessian-vector product of a rollout's return in JAX, and their times."""

import json
import sys
import time

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
case = json.load(sys.stdin)


def arrays(name):
    return [jnp.array(values).reshape(shape) for values, shape in zip(case[name], case["Shapes"][name])]


def example(policy, world, s, noise):
    a = s @ policy[0].T + case["Sigma"] * noise
    return a, jnp.tanh((s + a) @ world[0].T) @ world[1].T


def two_layers(net, x):
    return jnp.tanh(x @ net[0].T + net[1]) @ net[2].T + net[3]


def bounded(policy, world, s, noise):
    a = jnp.clip(1 + 2 * jnp.tanh(two_layers(policy, s)) + 2 * case["Sigma"] * noise, -1, 3)
    return a, two_layers(world, jnp.concatenate([s, a], 1))


def mean_return(policy, world, starts, noise):
    def step(carry, draws):
        s, total = carry
        a, s = (bounded if case["Bounded"] else example)(policy, world, s, draws)
        return (s, total - (s**2).sum(1) - 0.1 * (a**2).sum(1)), None

    return jax.lax.scan(step, (starts, jnp.zeros(len(starts))), noise)[0][1].mean()


def product(policy, vector, *rest):
    return jax.jvp(lambda p: jax.grad(mean_return)(p, *rest), (policy,), (vector,))[1]


def seconds(f, *args):
    """The median time of a call, over the given number of seconds."""
    times, end = [], time.perf_counter() + case["Seconds"]
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        jax.block_until_ready(f(*args))
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]


policy, vector, starts = arrays("Policy"), arrays("Vector"), jnp.array(case["Starts"])
noise = jnp.array(case["Noise"]).reshape(len(starts), case["Horizon"], -1).transpose(1, 0, 2)
rest = arrays("World"), starts, noise
gradient, hvp = jax.jit(jax.grad(mean_return)), jax.jit(product)
json.dump(
    {
        "Value": float(mean_return(policy, *rest)),
        "Gradient": [x.ravel().tolist() for x in gradient(policy, *rest)],
        "HVP": [x.ravel().tolist() for x in hvp(policy, vector, *rest)],
        "GradientSeconds": seconds(gradient, policy, *rest),
        "HVPSeconds": seconds(hvp, policy, vector, *rest),
    },
    sys.stdout,
)
