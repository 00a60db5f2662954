"""PyTorch's side of the layers' test: state dicts in a folder, and derivatives to order two."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
ROWS = 3
TABLE, SIGNAL, IMAGE, SEQUENCE = (5,), (4, 9), (4, 6, 7), (5, 8)
LENGTHS = torch.tensor([2, 5, 3])
WEIGHTS = torch.arange(5) + 0.5


def case(module, shape, *others, call=lambda m, x: m(x)):
    return module, call, [torch.randn(ROWS, *shape), *others]


def bare(shape, call, *others):
    return case(nn.Identity(), shape, *others, call=lambda _, *inputs: call(*inputs))


def tied():
    module = nn.ModuleDict({"embed": nn.Embedding(4, 5), "head": nn.Linear(5, 4)})
    module.head.weight = module.embed.weight
    return module


def attention(heads, **settings):
    return nn.MultiheadAttention(8, heads, batch_first=True, **settings)


def padded(module, x, lengths, mask):
    hidden = torch.where(torch.arange(5) < lengths[:, None], 0.0, -torch.inf)
    return module(x, x, x, key_padding_mask=hidden, attn_mask=mask[0])[0]


def llama(module, x):
    def heads(layer):
        return layer(x).unflatten(-1, (-1, 4)).transpose(1, 2)

    def rotated(h):
        turn = torch.polar(torch.ones(5, 2), torch.arange(5)[:, None] * 100 ** (-torch.arange(2) / 2))
        z = torch.complex(h[..., :2], h[..., 2:]) * turn
        return torch.cat([z.real, z.imag], -1)

    query, key, value = rotated(heads(module.q)), rotated(heads(module.k)), heads(module.v)
    with sdpa_kernel(SDPBackend.MATH):
        y = F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    return module.o(y.transpose(1, 2).flatten(2))


def joined(y, state):
    parts = state if isinstance(state, tuple) else (state,)
    return torch.cat([part.flatten() for part in (y, *parts)])


def packed(module, x, lengths):
    y, state = module(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return joined(pad_packed_sequence(y, batch_first=True)[0], state)


def activations(x):
    plain = [F.relu(x), F.leaky_relu(x, 0.1), F.elu(x), F.gelu(x)]
    return torch.stack([*plain, F.gelu(x, approximate="tanh"), F.silu(x), F.softplus(x)], -1)


def other_losses(x, y):
    pairs = [(F.mse_loss, x, y), (F.l1_loss, x, y), (lambda *a, **k: F.huber_loss(*a, delta=0.7, **k), x, y)]
    pairs += [(F.binary_cross_entropy_with_logits, x, y.sigmoid()), (F.kl_div, x.log_softmax(-1), y.relu())]
    return torch.stack([loss(a, b, reduction="none") for loss, a, b in pairs], -1)


def look_up(module, x, indices):
    return module(indices) * x


def cases():
    indices, deep = torch.tensor([1, 2, 1]), {"num_layers": 2, "bidirectional": True, "batch_first": True}
    widths = {"q": 16, "k": 8, "v": 8, "o": 16}
    projections = nn.ModuleDict({name: nn.Linear(16, width, bias=False) for name, width in widths.items()})
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    labels = torch.tensor([[0, -100], [4, 2], [-100, 2]])
    return {
        "linear": case(nn.Linear(8, 40), SEQUENCE),
        "linear, no bias": case(nn.Linear(5, 4, bias=False), TABLE),
        "embedding": case(nn.Embedding(50, 5), TABLE, indices, call=look_up),
        "embedding padded": case(nn.Embedding(3, 5, padding_idx=1), TABLE, indices, call=look_up),
        "tied": case(tied(), TABLE, indices, call=lambda m, x, i: m.head(m.embed(i) * x)),
        "conv1d": case(nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2), SIGNAL),
        "conv2d": case(nn.Conv2d(4, 12, (3, 2), stride=(2, 1), padding=(1, 0)), IMAGE),
        "grouped": case(nn.Conv2d(4, 6, 3, groups=2, bias=False), IMAGE),
        "depthwise": case(nn.Conv2d(4, 4, 3, groups=4, padding=1), IMAGE),
        "transposed1d": case(nn.ConvTranspose1d(4, 3, 4, stride=2, padding=1, dilation=2), SIGNAL),
        "transposed2d": case(nn.ConvTranspose2d(4, 18, 3, (2, 3), 1, output_padding=(1, 2), groups=2), IMAGE),
        "maxpool1d": case(nn.MaxPool1d(2), SIGNAL),
        "maxpool2d": case(nn.MaxPool2d(3, 2, 1), IMAGE),
        "avgpool1d": case(nn.AvgPool1d(3), SIGNAL),
        "avgpool2d": case(nn.AvgPool2d(3, 2, 1), IMAGE),
        "global pool": case(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), IMAGE),
        "adaptive pool": case(nn.AdaptiveAvgPool2d((4, 3)), IMAGE),
        "upsample": case(nn.Upsample(scale_factor=2), IMAGE),
        "linear1d": case(nn.Upsample(scale_factor=3, mode="linear"), SIGNAL),
        "bilinear": case(nn.Upsample(scale_factor=2, mode="bilinear"), IMAGE),
        "batchnorm1d": case(nn.BatchNorm1d(5, momentum=0.3, eps=0.01), TABLE),
        "batchnorm2d": case(nn.BatchNorm2d(4), IMAGE),
        "batchnorm bare": case(nn.BatchNorm1d(4, affine=False), SIGNAL),
        "batchnorm twice": case(nn.BatchNorm1d(4), SIGNAL, call=lambda m, x: m(m(x).sin())),
        "layernorm": case(nn.LayerNorm(8), SEQUENCE),
        "layernorm wide": case(nn.LayerNorm(SEQUENCE, bias=False), SEQUENCE),
        "groupnorm": case(nn.GroupNorm(2, 4), IMAGE),
        "rmsnorm": case(nn.RMSNorm(8), SEQUENCE),
        "activations": bare(SEQUENCE, activations),
        "attention": case(attention(2), SEQUENCE, call=lambda m, x: m(x, x, x)[0]),
        "attention causal": case(attention(4, bias=False), SEQUENCE, call=lambda m, x: m(x, x, x, attn_mask=future)[0]),
        "attention padded": case(attention(2), SEQUENCE, LENGTHS, torch.randn(ROWS, 5, 5), call=padded),
        "attention across": case(attention(2), SEQUENCE, call=lambda m, x: m(x[:, :2], x.sin(), x.sin())[0]),
        "attention narrow": case(attention(2, kdim=3, vdim=3), SEQUENCE, call=lambda m, x: m(x, x[..., :3], x[..., :3])[0]),
        "attention llama": case(projections, (5, 16), call=llama),
        "lstm": case(nn.LSTM(8, 9, batch_first=True), SEQUENCE, call=lambda m, x: joined(*m(x))),
        "lstm deep": case(nn.LSTM(8, 3, **deep), SEQUENCE, LENGTHS, call=packed),
        "lstm begun": case(
            nn.LSTM(8, 8, bias=False, batch_first=True),
            SEQUENCE,
            call=lambda m, x: joined(*m(x, (x[None, :, 0], x[None, :, -1]))),
        ),
        "gru": case(nn.GRU(8, 8, batch_first=True), SEQUENCE, call=lambda m, x: joined(*m(x, x[None, :, 0]))),
        "gru deep": case(nn.GRU(8, 3, **deep), SEQUENCE, LENGTHS, call=packed),
        "dropout": case(nn.Dropout(1.0), TABLE, call=lambda m, x: m(x) + 2 * x),
        "cross-entropy": bare((2, 5), lambda x, y: F.cross_entropy(x.transpose(1, 2), y), labels),
        "cross-entropy weighted": bare(
            TABLE, lambda x, y: F.cross_entropy(x, y, WEIGHTS, ignore_index=1, label_smoothing=0.2), indices + 1 - torch.arange(3)
        ),
        "cross-entropy soft": bare(
            TABLE, lambda x, y: F.cross_entropy(x, y.softmax(-1), WEIGHTS, label_smoothing=0.2), torch.randn(ROWS, 5)
        ),
        "other losses": bare(TABLE, other_losses, torch.randn(ROWS, 5)),
    }


def derivatives(module, call, inputs):
    leaves = {"x": inputs[0].requires_grad_(), **dict(module.named_parameters())}
    y = call(module, *inputs)
    gradients = torch.autograd.grad(y.sin().sum(), list(leaves.values()), create_graph=True)
    slope = sum((gradient * leaf.detach().cos()).sum() for gradient, leaf in zip(gradients, leaves.values(), strict=True))
    products = torch.autograd.grad(slope, list(leaves.values()), materialize_grads=True)
    results = {"y": y, **{f"state {name}": b for name, b in module.named_buffers() if b.is_floating_point()}}
    for name, gradient, product in zip(leaves, gradients, products, strict=True):
        results |= {f"gradient {name}": gradient, f"hessian {name}": product}
    return {name: value.flatten().tolist() for name, value in results.items()}


def describe(path, module, call, inputs):
    deviations = {name: p.square().mean().sqrt().item() for name, p in module.named_parameters()}
    with torch.no_grad():
        for value in module.state_dict().values():
            if value.is_floating_point():
                value += 0.3 * torch.rand_like(value)
    save_file({name: value.clone() for name, value in module.state_dict().items()}, path)
    listed = [{"Shape": x.shape, "Values": x.flatten().tolist(), "Integer": not x.is_floating_point()} for x in inputs]
    modes = [derivatives(module.train(training), call, inputs) for training in (False, True)]
    return {"Inputs": listed, "Deviations": deviations, "Modes": modes}


folder = Path(json.load(sys.stdin))
if sys.argv[1:] == ["load"]:
    print(len([module.load_state_dict(load_file(folder / name)) for name, (module, _, _) in cases().items()]))
else:
    json.dump({name: describe(folder / name, *parts) for name, parts in cases().items()}, sys.stdout)
