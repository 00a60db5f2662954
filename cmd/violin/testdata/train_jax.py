"""What `violin train` does, in JAX: train_jax.py DATA OUT WIDTH BATCH EPOCHS.

It standardises, holds out 5,000 rows, takes Adam steps on shuffled batches, measures the
held-out loss after each epoch and saves the best weights. Prints the seconds spent after the imports.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

began = time.perf_counter()
width, batch, epochs = map(int, sys.argv[3:])
data, rng = dict(np.load(sys.argv[1])), np.random.default_rng(0)
rows, dim = data["a"].shape
shift, scale, mean, std = data["a"].mean(0), data["a"].std(0), data["value"].mean(), data["value"].std()
data["a"], data["value"] = (data["a"] - shift) / scale, (data["value"] - mean) / std
if "gradient" in data:
    data["gradient"] *= scale / std
sizes = {name: float(np.mean(x[:5000] ** 2)) for name, x in data.items()}
data = jax.device_put(data)


def loss(p, data, index):
    z = data["a"][index] @ p[0].T + p[1]
    s = jax.nn.sigmoid(z)
    total = jnp.mean(((z * s) @ p[2] + p[3] - data["value"][index]) ** 2)
    if "gradient" in data:
        total += jnp.mean(((s * (1 + z * (1 - s)) * p[2]) @ p[0] - data["gradient"][index]) ** 2) / sizes["gradient"]
    return total / (len(data) - 1)


def step(state, data, index):
    p, m, v, t = state
    grads, t = jax.grad(loss)(p, data, index), t + 1
    m = [0.9 * a + 0.1 * g for a, g in zip(m, grads)]
    v = [0.999 * a + 0.001 * g * g for a, g in zip(v, grads)]
    root = jnp.sqrt(1 - 0.999**t)
    rate = 0.01 / (width / 128) ** 0.5 * root / (1 - 0.9**t)
    return [w - rate * a / (jnp.sqrt(b) + 1e-8 * root) for w, a, b in zip(p, m, v)], m, v, t


step, judge = jax.jit(step, donate_argnums=0), jax.jit(loss)
stds = {(width, dim): dim**-0.5, (width,): 0.5}
params = [jnp.float32(rng.normal(0, s, shape)) for shape, s in stds.items()]
params += [jnp.float32(rng.normal(0, 0.1 * width**-0.5, width)), jnp.zeros(())]
state = (params, *([jnp.zeros(p.shape) for p in params] for _ in range(2)), jnp.zeros(()))
held, training = np.split(rng.permutation(rows).astype(np.int32), [5000])
least = np.inf
for _ in range(epochs):
    order = rng.permutation(training)
    for at in range(0, len(order) - batch + 1, batch):
        state = step(state, data, order[at : at + batch])
    now = np.mean([judge(state[0], data, part) for part in np.split(held, 20)])
    if now < least:
        least, best = now, [np.array(p) for p in state[0]]
w1 = best[0] / scale
save_file(
    {"0.weight": w1, "0.bias": best[1] - w1 @ shift, "2.weight": best[2][None] * std, "2.bias": best[3][None] * std + mean},
    sys.argv[2],
)
print(f'{{"seconds": {time.perf_counter() - began}, "validation_loss": {least}}}')
