"""The models of models.go and examples/models, written once over the layers of either peer.

Each takes the layers, its sizes and a batch, and gives the loss. Parameters go by violin's names, which are PyTorch's.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

if TYPE_CHECKING:
    import jax
    import torch

Tensor: TypeAlias = "jax.Array | torch.Tensor"


class Layers(Protocol):
    """A layer's first argument is the scope of its parameters. Images have their channels last in memory."""

    def conv(self, scope: str, x: Tensor, stride: int = 1) -> Tensor:
        """With padding that keeps the size, and depthwise if the weight has one channel where x has more."""

    def grow(self, scope: str, x: Tensor) -> Tensor:
        """A transposed convolution of 2 x 2, with a stride of 2."""

    def batch_norm(self, scope: str, x: Tensor) -> Tensor: ...
    def layer_norm(self, scope: str, x: Tensor) -> Tensor: ...
    def linear(self, scope: str, x: Tensor) -> Tensor: ...
    def embedding(self, scope: str, indices: Tensor) -> Tensor: ...
    def positions(self, scope: str) -> Tensor: ...
    def causal_attention(self, scope: str, x: Tensor, heads: int) -> Tensor: ...
    def lstm(self, scope: str, x: Tensor, layers: int) -> Tensor:
        """Over (steps, rows, features)."""

    def relu(self, x: Tensor) -> Tensor: ...
    def relu6(self, x: Tensor) -> Tensor: ...
    def gelu(self, x: Tensor) -> Tensor: ...
    def max_pool(self, x: Tensor) -> Tensor: ...
    def global_pool(self, x: Tensor) -> Tensor: ...
    def join(self, x: Tensor, y: Tensor) -> Tensor:
        """Along the channels."""

    def pixels(self, x: Tensor) -> Tensor:
        """Images as (rows, height, width, channels)."""

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor: ...


def conv_norm(nn: Layers, scope: str, x: Tensor, stride: int = 1) -> Tensor:
    return nn.batch_norm(f"{scope}.bn", nn.conv(f"{scope}.conv", x, stride))


def resnet(nn: Layers, sizes: list[int], images: Tensor, labels: Tensor) -> Tensor:
    (blocks,) = sizes
    x = nn.relu(conv_norm(nn, "stem", images / 128 - 1))
    for i in range(3 * blocks):
        stride = 2 if i in (blocks, 2 * blocks) else 1
        shortcut = x if stride == 1 else conv_norm(nn, f"blocks.{i}.shortcut", x, 2)
        x = nn.relu(conv_norm(nn, f"blocks.{i}.1", nn.relu(conv_norm(nn, f"blocks.{i}.0", x, stride))) + shortcut)
    return nn.cross_entropy(nn.linear("head", nn.global_pool(x)), labels)


def mobilenet(nn: Layers, sizes: list[int], images: Tensor, labels: Tensor) -> Tensor:
    x = nn.relu6(conv_norm(nn, "stem", images / 128 - 1))
    for i in range(17):
        h = nn.relu6(conv_norm(nn, f"blocks.{i}.expand", x)) if i else x
        h = conv_norm(nn, f"blocks.{i}.project", nn.relu6(conv_norm(nn, f"blocks.{i}.depthwise", h, 2 if i in (3, 6, 13) else 1)))
        x = h + x if h.shape == x.shape else h
    return nn.cross_entropy(nn.linear("head", nn.global_pool(nn.relu6(conv_norm(nn, "last", x)))), labels)


def unet(nn: Layers, sizes: list[int], images: Tensor, labels: Tensor) -> Tensor:
    def double_conv(scope: str, x: Tensor) -> Tensor:
        return nn.relu(conv_norm(nn, f"{scope}.1", nn.relu(conv_norm(nn, f"{scope}.0", x))))

    def level(prefix: str, x: Tensor, below: int) -> Tensor:
        x = double_conv(f"{prefix}down", x)
        if below == 0:
            return x
        return double_conv(f"{prefix}up", nn.join(x, nn.grow(f"{prefix}grow", level(f"{prefix}inner.", nn.max_pool(x), below - 1))))

    return nn.cross_entropy(nn.pixels(nn.conv("head", level("", images / 128 - 1, sizes[2]))), labels)


def gpt(nn: Layers, sizes: list[int], text: Tensor, following: Tensor) -> Tensor:
    layers, _, heads, _ = sizes
    x = nn.embedding("bytes", text) + nn.positions("positions")
    for i in range(layers):
        x = x + nn.causal_attention(f"blocks.{i}.attn", nn.layer_norm(f"blocks.{i}.ln1", x), heads)
        x = x + nn.linear(f"blocks.{i}.down", nn.gelu(nn.linear(f"blocks.{i}.up", nn.layer_norm(f"blocks.{i}.ln2", x))))
    return nn.cross_entropy(nn.linear("bytes", nn.layer_norm("ln", x)), following)


def lstm(nn: Layers, sizes: list[int], text: Tensor, following: Tensor) -> Tensor:
    return nn.cross_entropy(nn.linear("head", nn.lstm("lstm", nn.embedding("bytes", text.T), sizes[0])), following.T)


NETS: dict[str, Callable[[Layers, list[int], Tensor, Tensor], Tensor]] = {"resnet": resnet, "mobilenet": mobilenet, "unet": unet, "gpt": gpt, "gpt-long": gpt, "lstm": lstm}
