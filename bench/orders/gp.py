"""A Gaussian process with a squared-exponential kernel and a length scale for each coordinate.

  gp:COORDINATES:POINTS   the negative log marginal likelihood, and its gradient in the hyperparameters

The peers differentiate through their Cholesky factor, and also use the closed form tr((inv(K) - aa') dK) / 2.
"""

from types import ModuleType

import calls
import numpy as np
import training
from harness import Case, normal
from taylor import Tensor, Ways, available

if training.installed("jax"):
    import jax
    import jax.numpy as jnp
    from jax.scipy.linalg import cho_solve, solve_triangular
if training.installed("torch"):
    import torch

DEFAULTS = ["gp:8:512", "gp:8:2048"]


def covariance(xp: ModuleType, scales: Tensor, signal: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The scaled points, and the kernel without its noise."""
    z = x / xp.exp(scales)
    half = (z * z).sum(1) / 2
    return z, xp.exp(z @ z.T - half - half[:, None] + signal)


def closed_form(xp: ModuleType, z: Tensor, kernel: Tensor, noise: Tensor, y: Tensor, factor: Tensor, inverse: Tensor) -> list[Tensor]:
    a = inverse @ y
    weighted = (inverse - a[:, None] * a) * kernel
    sums = weighted.sum(1)
    loss = y @ a / 2 + xp.log(xp.diagonal(factor)).sum()
    return [loss, sums @ (z * z) - (z * (weighted @ z)).sum(0), sums.sum()[None] / 2, (xp.trace(inverse) - a @ a) * xp.exp(noise) / 2]


def jax_automatic(*arrays: "jax.Array") -> list["jax.Array"]:
    def loss(scales: "jax.Array", signal: "jax.Array", noise: "jax.Array", x: "jax.Array", y: "jax.Array") -> "jax.Array":
        factor = jnp.linalg.cholesky(covariance(jnp, scales, signal, x)[1] + jnp.exp(noise) * jnp.eye(len(x)))
        return y @ cho_solve((factor, True), y) / 2 + jnp.log(jnp.diagonal(factor)).sum()

    value, gradients = jax.value_and_grad(loss, (0, 1, 2))(*arrays)
    return [value, *gradients]


def jax_closed(scales: "jax.Array", signal: "jax.Array", noise: "jax.Array", x: "jax.Array", y: "jax.Array") -> list["jax.Array"]:
    z, kernel = covariance(jnp, scales, signal, x)
    factor = jnp.linalg.cholesky(kernel + jnp.exp(noise) * jnp.eye(len(x)), symmetrize_input=False)
    root = solve_triangular(factor, jnp.eye(len(x)), lower=True)
    return closed_form(jnp, z, kernel, noise, y, factor, root.T @ root)


def torch_automatic(*arrays: "torch.Tensor") -> list["torch.Tensor"]:
    scales, signal, noise = (array.detach().requires_grad_() for array in arrays[:3])
    x, y = arrays[3:]
    factor = torch.linalg.cholesky(covariance(torch, scales, signal, x)[1] + torch.diag(noise.exp().expand(len(x))))
    loss = torch.linalg.solve_triangular(factor, y[:, None], upper=False).square().sum() / 2 + factor.diagonal().log().sum()
    return [loss, *torch.autograd.grad(loss, [scales, signal, noise])]


def torch_closed(scales: "torch.Tensor", signal: "torch.Tensor", noise: "torch.Tensor", x: "torch.Tensor", y: "torch.Tensor") -> list["torch.Tensor"]:
    """cholesky_inverse is LAPACK's potri. The matrices are symmetric, so the transposes spare it copies into its own order."""
    z, kernel = covariance(torch, scales, signal, x)
    factor, _ = torch.linalg.cholesky_ex((kernel + torch.diag(noise.exp().expand(len(x)))).T)
    return closed_form(torch, z, kernel, noise, y, factor, torch.cholesky_inverse(factor).T)


def gaussian_process(sizes: list[int], rows: int) -> Case:
    x = normal(rows, sizes[0])
    y = np.sin(x.sum(1)) + normal(rows, deviation=0.3)
    arrays = [normal(sizes[0], deviation=0.2) + np.float32(0.7), np.full(1, 0.2, np.float32), np.full(1, -2, np.float32), x, y]
    ways: Ways = {
        "jax": lambda: calls.Jax(jax_automatic, arrays),
        "jax-closed": lambda: calls.Jax(jax_closed, arrays),
        "torch": lambda: calls.Torch(torch_closed, arrays),
        "torch-automatic": lambda: calls.Torch(torch_automatic, arrays),
        "torch-compiled": lambda: calls.Torch(torch_closed, arrays, compiled=True),
    }
    return Case(arrays, available(ways), trains=False)


MAKERS = {"gp": gaussian_process}
