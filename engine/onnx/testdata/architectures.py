"""Export architectures with both of PyTorch's exporters, beside their values and gradients.

Usage: architectures.py FOLDER [--full] [NAME ...]. Each case becomes NAME-*.onnx and
NAME.npz, whose arrays are for other lengths than the export saw.
"""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers
from torch import nn


class Head(nn.Module):
    """Takes the first output of a Hugging Face model."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        # Without a mask the model looks for packed sequences, by an op that the older exporter lacks.
        return self.net(x, attention_mask=torch.ones_like(x) if torch.jit.is_tracing() else None)[0]


class Masked(Head):
    """The token 0 is padding."""

    def forward(self, x):
        return self.net(x, attention_mask=(x != 0).long())[0]


class Recurrent(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell(5, 7, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(14, 3)

    def forward(self, x):
        return self.head(self.cell(x)[0])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 4), nn.SiLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, padding=1), nn.InstanceNorm2d(6, affine=True), nn.PReLU(6))
        self.up = nn.ConvTranspose2d(6, 4, 2, 2)
        self.out = nn.Conv2d(20, 2, 1)

    def forward(self, x):
        skip = self.down(x)
        low = self.middle(skip)
        smooth = nn.functional.interpolate(low, scale_factor=2, mode="bilinear")
        blocky = nn.functional.interpolate(low, size=skip.shape[2:])
        return self.out(torch.cat([skip, self.up(low), smooth, blocky], 1))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2, enable_nested_tensor=False)


def cases(full):
    """Gives each case's constructor, and its input for so many rows and such a length."""
    vision, hf = torchvision.models, transformers

    def images(side):
        return lambda rows, _: torch.randn(rows, 3, side, side)

    def vectors(width):
        return lambda rows, length: torch.randn(rows, length, width)

    def tokens(rows, length):
        x = torch.randint(1, 50, (rows, length))
        x[-1, -2:] = 0
        return x

    def vit():
        return vision.vit_b_16() if full else vision.VisionTransformer(16, 4, 2, 2, 16, 32, num_classes=5)

    def resnet():
        return vision.resnet18() if full else vision.ResNet(vision.resnet.BasicBlock, [1, 1, 1, 1], 5)

    small = {"vocab_size": 50, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 16}
    text = {**small, "intermediate_size": 24, "max_position_embeddings": 32}
    text["pad_token_id"] = None  # PyTorch drops that row's gradient, which no file records
    gpt2 = {} if full else {**small, "n_positions": 32}
    stages = [vision.convnext.CNBlockConfig(8, 16, 1), vision.convnext.CNBlockConfig(16, None, 1)]
    side = 224 if full else 32
    table: dict[str, tuple[Callable, Callable]] = {
        "resnet": (resnet, images(side)),
        "mobilenet": (vision.mobilenet_v3_small, images(side)),
        "vit": (vit, images(224 if full else 16)),
        "gpt2": (lambda: Head(hf.GPT2LMHeadModel(hf.GPT2Config(use_cache=False, **gpt2))), tokens),
        "lstm": (lambda: Recurrent(nn.LSTM), vectors(5)),
        "gru": (lambda: Recurrent(nn.GRU), vectors(5)),
        "bert": (lambda: Masked(hf.BertForMaskedLM(hf.BertConfig(**text))), tokens),
        "llama": (
            lambda: Head(hf.LlamaForCausalLM(hf.LlamaConfig(use_cache=False, num_key_value_heads=2, **text))),
            tokens,
        ),
        "encoder": (encoder, vectors(8)),
        "fresh": (encoder, vectors(8)),  # whose equal parameters the exporters store once
        "norms": (lambda: nn.Sequential(*(m for _ in range(2) for m in (nn.Linear(8, 8), nn.LayerNorm(8)))), vectors(8)),
        "unet": (UNet, images(8)),
        "efficientnet": (vision.efficientnet_b0, images(32)),
        "convnext": (lambda: vision.ConvNeXt(stages, num_classes=5), images(32)),
    }
    return table


def randomise(module):
    """Moves the parameters that start as constants, which would hide faults."""
    with torch.no_grad():
        for p in module.parameters():
            if p.min() == p.max():
                p.add_(0.1 * torch.randn_like(p))


def settle(module, x):
    """Gives the norms a batch's statistics, without which a deep net's outputs vanish."""
    norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        with torch.no_grad():
            module.train()(x)
    module.eval()


def export(module, draw, stem):
    """Writes four files: each exporter's, with its default folding and without."""
    x = draw(2, 6)
    free = x, {0: "batch"} if x.dim() == 4 else {0: "batch", 1: "length"}
    # The older exporter fixes the length of this attention, and the newer that of a recurrent layer.
    fixed = draw(2, 9), {0: "batch"}
    x, axes = fixed if isinstance(module, nn.TransformerEncoder) else free
    names = {"input_names": ["x"], "output_names": ["y"]}
    for fold, suffix in ((False, "plain"), (True, "folded")):
        path = f"{stem}-script-{suffix}.onnx"
        torch.onnx.export(module, (x,), path, dynamo=False, dynamic_axes={"x": axes}, do_constant_folding=fold, **names)
    x, axes = fixed if isinstance(module, Recurrent) else free
    program = torch.onnx.export(module, (x,), dynamic_shapes=[axes], optimize=False, verbose=False, **names)
    program.save(f"{stem}-dynamo-plain.onnx", external_data=True)
    program.optimize()
    program.save(f"{stem}-dynamo-folded.onnx", external_data=True)


def write(folder, name, make, draw):
    torch.manual_seed(0)
    module = make()
    if name not in ("fresh", "norms"):
        randomise(module)
    settle(module, draw(8, 6))
    export(module, draw, folder / name)
    x = draw(3, 9)
    x = x.double() if x.is_floating_point() else x
    y = module.double()(x)
    weights = torch.randn_like(y)
    (y * weights).sum().backward()
    arrays = {"x": x, "y": y.detach(), "weights": weights}
    arrays |= {key: p.grad for key, p in module.named_parameters(remove_duplicate=False) if p.grad is not None}
    if name == "resnet":  # onnxscript 0.5 folds its norms wrongly, so that file is held to its own values
        session = onnxruntime.InferenceSession(folder / "resnet-dynamo-folded.onnx")
        runtime = session.run(None, {"x": x.float().numpy()})[0]
        np.savez(folder / "resnet-dynamo-folded.npz", x=x.numpy(), y=runtime)
    np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in arrays.items()})


def main():
    table = cases("--full" in sys.argv)
    with contextlib.redirect_stdout(sys.stderr):
        for name in [word for word in sys.argv[2:] if word != "--full"] or table:
            write(Path(sys.argv[1]), name, *table[name])


if __name__ == "__main__":
    main()
