"""A torch module and its loss as one function of a batch's tensors, and that function as an ONNX file."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

TARGET_KEYS = ("labels", "label", "targets", "target", "y")
OUTPUT = "loss"


def map_tensors(change: Callable[[torch.Tensor], torch.Tensor], batch: Any) -> Any:
    """Return the batch with each of its tensors changed, in a fixed order."""
    if isinstance(batch, (torch.Tensor, np.ndarray)):
        return change(torch.as_tensor(batch))
    if isinstance(batch, Mapping):
        return {key: map_tensors(change, batch[key]) for key in sorted(batch, key=str)}
    if isinstance(batch, (tuple, list)):
        return [map_tensors(change, part) for part in batch]
    return batch


def tensors_of(batch: Any) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, batch)
    return found


def input_name(index: int) -> str:
    return f"batch.{index}"


class Objective(torch.nn.Module):
    """Takes the tensors of a batch that is laid out like `layout`, and gives the loss."""

    def __init__(self, module: torch.nn.Module, loss: Callable[..., torch.Tensor] | None) -> None:
        super().__init__()
        self.module, self.loss = module, loss
        self.layout: Any = None
        self.rest: tuple[float, Any] | None = None  # a weight, and a batch whose loss is always added

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        given = iter(tensors)
        loss = self.of(map_tensors(lambda _: next(given), self.layout))
        return loss if self.rest is None else loss + self.rest[0] * self.of(self.rest[1])

    def of(self, batch: Any) -> torch.Tensor:
        inputs, targets = self._split(batch)
        if len(inputs) == 1 and isinstance(inputs[0], dict):
            named = {key: value for key, value in inputs[0].items() if not isinstance(value, list) or tensors_of(value)}  # less any file names
            output = self.module(*named.values()) if len(named) == 1 else self.module(**named)
        else:
            output = self.module(*inputs)
        if self.loss is not None:
            output = self.loss(output, *targets)
        elif isinstance(output, Mapping):
            output = output.get("loss")
        if not isinstance(output, torch.Tensor):
            raise TypeError(f"the loss must be a tensor, not {type(output).__name__}")
        return output.mean() if output.dim() else output

    def _split(self, batch: Any) -> tuple[list[Any], list[Any]]:
        """Part what the module takes from what the loss takes."""
        if isinstance(batch, dict):
            keys = [key for key in TARGET_KEYS if key in batch][: self.loss is not None]
            return [{key: value for key, value in batch.items() if key not in keys}], [batch[key] for key in keys]
        if not isinstance(batch, list):
            return [batch], []
        return (batch, []) if self.loss is None or len(batch) == 1 else (batch[:-1], batch[-1:])

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Be in evaluation mode, and afterwards put every part back as it was."""
        with contextlib.ExitStack() as undo, torch.enable_grad():
            for part in self.modules():
                undo.callback(setattr, part, "training", part.training)
                if isinstance(part, torch.nn.Embedding) and part.padding_idx is not None:
                    undo.enter_context(_constant_padding(part))
            undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)  # which cannot be exported, and gives other values where there is padding
            self.eval()
            yield


def _constant_padding(embedding: torch.nn.Embedding) -> "torch.utils.hooks.RemovableHandle":
    """PyTorch gives the padding's row no derivative, which an ONNX Gather would."""
    row = embedding.weight[embedding.padding_idx].detach().clone()

    def hook(_: torch.nn.Module, ids: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        plain = ids and type(embedding).forward is torch.nn.Embedding.forward
        return torch.where((ids[0] == embedding.padding_idx).unsqueeze(-1), row, output) if plain else output

    return embedding.register_forward_hook(hook)


# An exporter writes a file whose inputs are the batch's tensors and the parameters, so it can fold none of those
# into another. It is given the name of each axis that varies, for each tensor.
Axes = Sequence[dict[int, str]]
Exporter = Callable[[Objective, Sequence[torch.Tensor], Axes, Path], None]


class _WithoutDiff(torch.overrides.TorchFunctionMode):
    """The tracer cannot export torch.diff, which Hugging Face's causal masks call."""

    def __torch_function__(self, func: Callable[..., object], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None) -> object:
        return (_diff if func is torch.diff else func)(*args, **kwargs or {})


def _diff(input: torch.Tensor, n: int = 1, dim: int = -1, prepend: torch.Tensor | None = None, append: torch.Tensor | None = None) -> torch.Tensor:
    x, before = torch.cat([part for part in (prepend, input, append) if part is not None], dim), (slice(None),) * (dim % input.dim())
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


class _Traced(torch.nn.Module):
    """The tracer makes an input of each entry of the state dict, and a constant of all else."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        self.training = False

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        with _WithoutDiff():
            return self.objective(*tensors)

    def state_dict(self, *, destination: dict[str, torch.Tensor] | None = None, prefix: str = "", keep_vars: bool = False) -> dict[str, torch.Tensor]:
        destination = {} if destination is None else destination
        destination.update({prefix + name: param if keep_vars else param.detach() for name, param in self.objective.named_parameters()})
        return destination


def trace_script(objective: Objective, tensors: Sequence[torch.Tensor], axes: Axes, path: Path) -> None:
    """Use the TorchScript exporter, which is the quicker by far."""
    names = [input_name(i) for i in range(len(tensors))]
    with _quiet():
        torch.onnx.export(
            _Traced(objective), tuple(tensors), str(path), input_names=names, output_names=[OUTPUT], dynamic_axes=dict(zip(names, axes)),
            opset_version=18, dynamo=False, export_params=False, do_constant_folding=False, keep_initializers_as_inputs=True,
        )  # fmt: skip


def capture(objective: Objective, tensors: Sequence[torch.Tensor], axes: Axes, path: Path) -> None:
    """Use the exporter that is built on torch.export, which follows varying lengths through Python."""
    tensors = [tensor.clone() for tensor in tensors]  # one that the objective also holds would have fixed lengths
    with _quiet():
        program = torch.onnx.export(
            objective, tuple(tensors), input_names=[input_name(i) for i in range(len(tensors))], output_names=[OUTPUT],
            dynamic_shapes=(tuple(axes),) if any(axes) else None, dynamo=True, optimize=False, verbose=False,
        )  # fmt: skip
    graph, first = program.model.graph, {param: name for name, param in objective.named_parameters()}
    inputs: dict[str, Any] = {}
    for name, param in objective.named_parameters(remove_duplicate=False):
        if name in graph.initializers:
            value = graph.initializers.pop(name)
            if inputs.setdefault(first[param], value) is not value:  # a tied weight
                value.replace_all_uses_with(inputs[first[param]])
    for name, value in inputs.items():
        value.const_value, value.name = None, name
        graph.inputs.append(value)
    program.save(path, external_data=True)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of all that a trace may have missed. We check the result instead."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as undo:
        undo.callback(torch._C._jit_set_onnx_log_enabled, torch._C._jit_is_onnx_log_enabled())
        torch._C._jit_set_onnx_log_enabled(False)  # a failure would print the whole graph
        warnings.simplefilter("ignore")
        yield
