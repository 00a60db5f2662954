"""Torch modules as classes of models. This needs PyTorch, so `make test-bench-structure` runs it."""

import numpy as np
import pytest
import torch

import violin

DIM = 40
SHAPES = torch.from_numpy(np.random.default_rng(0).normal(size=(4, DIM)) / 4).float()
CENTRE = np.array([1, -0.5, 0.3, 0.8]) @ SHAPES.double().numpy()


class Misses(torch.nn.Module):
    """Its two parameters are equal, which an exporter would merge. The buffer and the frozen parameter are known."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = (torch.nn.Parameter(torch.zeros(2)) for _ in range(3))
        self.register_buffer("upper", SHAPES[:2])
        self.lower = torch.nn.Parameter(SHAPES[2:], requires_grad=False)

    def forward(self, x):
        return x - self.first @ self.upper - self.second @ self.lower


class Bowl(Misses):
    def forward(self, x):
        return super().forward(x).square().sum()


class Batched(Misses):
    def forward(self, x):
        return super().forward(x).square().sum(dim=1, keepdim=True)


def cost(x):
    return np.sum((x - CENTRE) ** 2)


@pytest.mark.parametrize("kind", [Bowl, Batched])
def test_a_module_that_holds_the_function(kind):
    module = kind()
    assert violin.minimize(cost, np.zeros(DIM), model=module, budget=12).fun < 1e-6
    assert module.training and not module.first.any()


def test_a_module_of_residuals():
    assert violin.least_squares(lambda x: x - CENTRE, np.zeros(DIM), model=Misses(), budget=3).cost < 1e-6


@pytest.mark.parametrize("width", [32, 256])  # with Jacobians, and with the online learner
def test_a_net_that_was_trained_on_a_related_problem(width):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(8, width), torch.nn.Softplus(), torch.nn.Linear(width, 1))
    adam = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(1200):
        x = 2 * torch.rand(128, 8) - 1
        adam.zero_grad()
        (net(x)[:, 0] - (x - 0.4).square().sum(1)).square().mean().backward()
        adam.step()
    found = violin.minimize(lambda x: 5 + np.sum((x - 0.45) ** 2), bounds=[(-1, 1)] * 8, model=net, budget=6)
    assert found.fun - 5 < 0.25 * 8 * 0.45**2


def test_refusals():
    with pytest.raises(ValueError, match="cannot be exported"):
        violin.minimize(cost, np.zeros(3), model=Bowl())
    with pytest.raises(ValueError, match="nothing to fit"):
        violin.minimize(cost, np.zeros(DIM), model=Bowl().requires_grad_(False))
    with pytest.raises(violin.SearchError, match="40 outputs"):
        violin.minimize(cost, np.zeros(DIM), model=Misses())
