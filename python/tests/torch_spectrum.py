"""violin.spectrum against PyTorch's dense Hessian. `make test-spectrum` runs this file, since it needs torch."""

import copy
import logging

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

import violin


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def dense(module, total):
    """The Hessian of total(module) in the trainable parameters, a row at a time."""
    module = copy.deepcopy(module).eval()
    params = [p for p in module.parameters() if p.requires_grad]

    def flat(y, **options):
        return torch.cat([part.reshape(-1) for part in torch.autograd.grad(y, params, materialize_grads=True, **options)])

    gradient = flat(total(module), create_graph=True)
    return torch.stack([flat(element, retain_graph=True) for element in gradient]).double().numpy()


def check(result, hessian, rtol=1e-6):
    top = len(result.eigenvalues)
    scale = rtol * np.abs(hessian).sum(1).max()
    np.testing.assert_allclose(result.eigenvalues, np.linalg.eigvalsh(hessian)[::-1][:top], atol=scale, equal_nan=False)
    vectors = torch.cat([part.flatten(1) if part.dim() > 1 else part[:, None] for part in result.eigenvectors.values()], 1).double().numpy()
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(top), atol=1e-4)
    np.testing.assert_allclose(vectors @ hessian, result.eigenvalues[:, None] * vectors, atol=10 * scale)


def quick(module, loss, loader):
    return violin.spectrum(module, loss, loader, 3, trace=False, density=False, progress=False)


def test_convnet_with_a_shuffling_ragged_loader(capsys):
    net = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Dropout(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 4))
    x, y = torch.randn(11, 2, 6, 6), torch.randint(4, (11,))
    net(x)  # moves the running statistics
    net[0].bias.requires_grad_(False)
    net[3].eval()
    before = copy.deepcopy(net.state_dict())
    result = violin.spectrum(net, nn.CrossEntropyLoss(), DataLoader(TensorDataset(x, y), 4, shuffle=True))
    hessian = dense(net, lambda net: F.cross_entropy(net(x), y))
    check(result, hessian, 1e-4)
    assert len(result.eigenvalues) == 10 and result.converged
    assert {name: part.shape[1:] for name, part in result.eigenvectors.items()} == {name: p.shape for name, p in net.named_parameters() if p.requires_grad}
    assert result.trace == pytest.approx(np.trace(hessian), rel=1e-4) == sum(result.traces.values())
    squares = (result.density.weights * result.density.nodes**2).sum(1).mean() * len(hessian)
    assert 0.3 < squares / (hessian**2).sum() < 3
    grid = np.linspace(-30, 30, 6001)
    assert result.density(grid, 0.1).sum() * 0.01 == pytest.approx(1, abs=1e-3)
    assert net.training and net[1].training and not net[3].training and all(p.grad is None for p in net.parameters())
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())
    assert "eigenvalues" in capsys.readouterr().err


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(7, 3, padding_idx=0), nn.Linear(3, 7, bias=False)
        self.head.weight = self.embed.weight
        self.norms = nn.Sequential(nn.LayerNorm(3), nn.Tanh(), nn.LayerNorm(3))  # equal weights, which are not tied
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, ids, mask):
        h = self.embed(ids) + 0.5 * torch.arange(3) + torch.diff(ids, prepend=ids[:, :1])[..., None] / 4 * torch.arange(3)
        return self.head(self.norms(h + (h * mask[..., None]).sum(1, keepdim=True)))


@pytest.mark.parametrize("unused_exporter", ["trace_script", "capture"])
def test_tied_weights_and_dicts_of_varying_length(unused_exporter, monkeypatch):
    monkeypatch.setattr(f"violin._objective.{unused_exporter}", None)
    net = Tied().double()
    batches = [{"ids": torch.randint(7, shape), "mask": torch.rand(shape) > 0.3, "labels": torch.randint(7, shape), "file": ["a"]} for shape in [(3, 4), (3, 6), (1, 5)]]
    batches[0]["labels"][0] = -100

    def total(net):
        logits = torch.cat([net(batch["ids"], batch["mask"]).flatten(0, 1) for batch in batches])
        return F.cross_entropy(logits, torch.cat([batch["labels"].flatten() for batch in batches]))

    result = quick(net, lambda logits, labels: F.cross_entropy(logits.flatten(0, 1), labels.flatten()), batches)
    check(result, dense(net, total))
    assert "head.weight" not in result.eigenvectors and result.trace is None and result.density is None


def regression():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double(), torch.randn(10, 3).double(), torch.randn(10, 2).double()


@pytest.mark.parametrize("kind", ["sum", "penalty", "len"])
def test_a_loss_is_that_of_all_the_data(kind):
    net, x, y = regression()

    def loss_for(net):
        return {
            "sum": nn.MSELoss(reduction="sum"),
            "penalty": lambda out, y: F.mse_loss(out, y) + sum((p**4).sum() for p in net.parameters()),
            "len": lambda out, y: (out - y).square().sum() / len(y),  # which no exporter can follow
        }[kind]

    check(quick(net, loss_for(net), DataLoader(TensorDataset(x, y), 4)), dense(net, lambda net: loss_for(net)(net(x), y)))


def test_a_loader_is_read_once_and_a_contrastive_loss_keeps_its_batches(caplog):
    net, x, _ = regression()
    seen = []

    def augmented():
        for part in x.split(4):
            seen.append(part + torch.randn_like(part))
            yield seen[-1]

    def contrast(out):
        return (out @ out.T).logsumexp(1).mean()

    with caplog.at_level(logging.WARNING):
        result = quick(net, contrast, augmented())
    check(result, dense(net, lambda net: sum(len(part) / 10 * contrast(net(part)) for part in seen)))
    assert "batches' own losses" in caplog.text


def test_what_an_export_would_lose_is_refused():
    net, x, y = regression()
    with pytest.raises(ValueError, match="cannot hold a detach"):
        quick(net, lambda out, y: (out * out.detach() - y).square().mean(), [(x, y)])
    with pytest.raises(ValueError, match="no batches"):
        quick(net, F.mse_loss, [])
    assert net.training
    with pytest.raises(ValueError, match="no trainable"):
        quick(net.requires_grad_(False), F.mse_loss, [(x, y)])
