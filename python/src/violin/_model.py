"""The user's model of the function, as a file for the command."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "torch.nn.Module | str | os.PathLike[str]"


def flags(model: Model, dim: int, folder: Path) -> dict[str, object]:
    """Return the command's flags for a model. A module is exported to the folder."""
    if isinstance(model, str | os.PathLike):
        if not os.path.isfile(model):
            raise ValueError(f"the model {os.fspath(model)!r} is no file")
        return {"model": os.path.abspath(model)}
    if not hasattr(model, "named_parameters"):
        raise TypeError(f"the model must be a torch module or a file's name, not {model!r}")
    import torch

    from ._objective import _quiet

    module = copy.deepcopy(model).cpu().eval()
    unknowns = {name: param for name, param in module.named_parameters() if param.requires_grad}
    if not unknowns:
        raise ValueError("the model has no parameter that requires a gradient, and so nothing to fit")
    path, failures = folder / "model.onnx", []
    for shape, dynamo in ((dim,), False), ((1, dim), False), ((dim,), True), ((1, dim), True):
        example = torch.full(shape, 0.5, dtype=next(iter(unknowns.values())).dtype)
        try:
            module(example)
            with _quiet():
                if dynamo:
                    torch.onnx.export(module, (example,), dynamo=True, optimize=False, verbose=False).save(path)
                else:
                    torch.onnx.export(module, (example,), str(path), opset_version=18, dynamo=False, do_constant_folding=False, keep_initializers_as_inputs=True)
        except Exception as error:  # noqa: BLE001 - a module and the exporters raise all kinds
            failures.append(f"{type(error).__name__}: {error}")
        else:
            return {"model": path, "unknown": _used(path, list(unknowns))}
    raise ValueError("\n- ".join([f"the model cannot be exported, for a point of shape ({dim},) or (1, {dim}):", *dict.fromkeys(failures)]))


def _used(path: Path, names: list[str]) -> list[str]:
    """Return the parameters that the exporter has kept."""
    import onnx

    stored = {tensor.name for tensor in onnx.load(path, load_external_data=False).graph.initializer}
    if not (used := [name for name in names if name in stored]):
        raise ValueError("the model's output depends on none of its parameters")
    return used
