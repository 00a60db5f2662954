"""Digests of the caller's objects, by which a journal knows what it was made for."""

import hashlib
import io
import os
import pickle
import re
import site
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

LIBRARIES = tuple(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()))
# So many short texts are tried as the names of files and of environment variables.
MOST_NAMES, LONGEST_NAME = 1000, 1000


class Identity(pickle.Pickler):
    """A digest of an object and all that it reaches, with the caller's functions and classes taken by their code.

    It borrows pickle's walk, but nothing is ever unpickled. An object that pickle refuses gets a digest that matches no other.
    """

    def __init__(self, value: object) -> None:
        self._hash = hashlib.sha256()
        self._names: set[str] = set()
        super().__init__(types.SimpleNamespace(write=self._write), protocol=5)
        try:
            self.dump(value)
        except Exception:  # whatever an object's __reduce__ raises
            self._write(uuid.uuid4().bytes)
        names = sorted(name for name in self._names if name.isprintable())
        self._write(ascii([(name, os.environ[name]) for name in names if name in os.environ]).encode())
        self.digest = self._hash.hexdigest()[:32]
        self.files = [name for name in names if os.path.isfile(name)]

    def _write(self, data: bytes | pickle.PickleBuffer) -> None:
        self._hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    def persistent_id(self, value: object) -> bytes | None:
        """Stand in for what pickle would write differently in another process."""
        if isinstance(value, str | os.PathLike):
            if len(text := os.fsdecode(value)) <= LONGEST_NAME and len(self._names) < MOST_NAMES:
                self._names.add(text)
            return text.encode(errors="backslashreplace") if type(value) is str else None
        if isinstance(value, set | frozenset):
            return " ".join(sorted(Identity(member).digest for member in value)).encode()
        return None

    def reducer_override(self, value: Any) -> Any:
        parts: object
        if isinstance(value, types.FunctionType):
            parts = _function(value)
        elif isinstance(value, types.CodeType):
            parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
        elif isinstance(value, types.MethodType):
            parts = value.__func__, value.__self__
        elif isinstance(value, types.ModuleType | io.TextIOWrapper | io.BufferedWriter):
            parts = getattr(value, "__name__", None), getattr(value, "name", None)
        elif isinstance(value, type) and not _is_library(sys.modules.get(value.__module__)):
            parts = value.__bases__, {name: member for name, member in vars(value).items() if _is_definition(name, member)}
        elif isinstance(value, property):
            parts = value.fget
        elif callable(value) and "__wrapped__" in getattr(value, "__dict__", ()) or isinstance(value, staticmethod | classmethod):
            parts = value.__wrapped__  # as with functools.cache
        else:
            return NotImplemented
        return object, (), [parts]  # as a state, so that it may lead back to the value


def _is_library(module: types.ModuleType | None) -> bool:
    """Report whether a module is installed or built in."""
    if path := getattr(module, "__file__", None):
        return str(path).startswith(LIBRARIES)
    return module is not None and module.__name__ != "__main__" and not hasattr(module, "__path__")


def _is_definition(name: str, member: object) -> bool:
    """Report whether a class's member is a method or a value, and not Python's own bookkeeping."""
    return isinstance(member, types.FunctionType) or not (name.startswith(("__", "_abc_")) or isinstance(member, types.MemberDescriptorType))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _function(function: types.FunctionType) -> list[object]:
    """List what a function is made of. A library's may be a decorator that holds one of the caller's."""
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    if _is_library(sys.modules.get(function.__globals__.get("__name__", ""))):
        return [function.__module__, function.__qualname__, getattr(function, "__wrapped__", enclosed)]
    names = sorted(set(_names(function.__code__)))
    parts: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__, function.__dict__, enclosed]
    # A name may be a global, or a member of one of the caller's modules that the function holds or imports.
    modules = [value for value in (*enclosed, *map(sys.modules.get, names)) if isinstance(value, types.ModuleType)]
    scopes: list[Mapping[str, object]] = [function.__globals__, *(vars(module) for module in modules if not _is_library(module))]
    for scope in scopes:
        parts.append(used := {name: scope[name] for name in names if name in scope})
        for value in used.values():
            if isinstance(value, types.ModuleType) and not _is_library(value) and not any(vars(value) is seen for seen in scopes):
                scopes.append(vars(value))
    return parts


def describe(choices: Sequence[object]) -> str:
    """Return a text that changes when the choices or their order do, but not when an object among them has merely been used."""
    texts = [_text(choice) for choice in choices]
    whole = ", ".join(text if texts.count(text) == 1 else f"{text} {Identity(choice).digest}" for text, choice in zip(texts, choices))
    return whole if len(whole) <= 100 else f"{whole[:60]}... {Identity(whole).digest}"


def _text(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_text, value)))}}}"
    if isinstance(value, dict):
        return _text({_text(item) for item in value.items()})
    if hasattr(value, "__array__") and not isinstance(value, type):  # whose repr leaves out digits and rows
        return _text(value.tolist() if hasattr(value, "tolist") else value.__array__().tolist())
    return ascii(value) if isinstance(value, str) else re.sub(r" at 0x[0-9a-fA-F]+", "", ascii(value))
