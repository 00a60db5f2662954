"""The predictions and the loss's gradients of loss_test.go, by JAX's own differentiation."""

import json
import sys

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
WEIGHTS, CLIPS = [1, 0.5, 2, 3, 0.25], [jnp.inf, jnp.inf, 1, 1, 1.5]


def answer(case):
    name = case["Activation"].replace("-", "_")
    activation = getattr(jax.nn, name, None) or getattr(jnp, name)

    def predict(params, action, base, u, v):
        def net(a):
            return params[2] @ activation(params[0].reshape(-1, len(a)) @ a + params[1]) + params[3][0]

        gradient = jax.grad(net)(base)
        return net(action), net(base), gradient @ u, gradient @ v, u @ jax.hessian(net)(base) @ v

    def loss(params, vectors, labels):
        predicted = jax.vmap(predict, (None, 0, 0, 0, 0))(params, *vectors)
        terms = [w * jnp.minimum((p - y) ** 2, c**2) for p, y, w, c in zip(predicted, labels, WEIGHTS, CLIPS)]
        return sum(terms).mean(), predicted

    inputs = [jnp.array(x, float) for x in case["Inputs"]]
    vectors = [x.reshape(case["Batch"], -1) for x in inputs[4:8]]
    gradients, predicted = jax.jit(jax.grad(loss, has_aux=True))(inputs[:4], vectors, inputs[8:])
    return [x.tolist() for x in [*predicted, *gradients]]


json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
