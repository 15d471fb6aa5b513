"""Hashes of what a result depends on: code, parameters and data content, but never a path."""

import ast
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import MISSING
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import torch

import reflowbench
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Dataset, FiniteDataset
from reflowbench.plugins.loading import loaded_source

PACKAGE = Path(reflowbench.__file__).parent
# Wording and discovery, which no number depends on.
INERT = ("errors", "plugins.catalogue", "transport.memory")
LIBRARIES = (*sys.stdlib_module_names, "torch", "numpy", "scipy", "pydantic")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def data_digest(dataset: Dataset) -> str | None:
    """The content of real data, as loaded and split."""
    if not isinstance(dataset, FiniteDataset):
        return None
    arrays = [x.numpy() for split in dataset.splits if split for x in (split.train, split.heldout)]
    # The units too: the same standardised numbers may stand for other data.
    unit = dataset.restore(torch.linspace(0, 1, 2)[:, None].repeat(1, dataset.dimension))
    return joblib.hash([*arrays, unit.numpy()])


class Fingerprints:
    """Remembers what it has read, so make a new one for each run."""

    def __init__(self) -> None:
        self.of_class: Callable[[type], str] = cache(self._of_class)
        self._source = cache(lambda path: decode_source(path.read_bytes()))
        self._file = cache(_file_digest)

    def of_module(self, name: str) -> str:
        """One of the package's modules, with all of the package that it imports."""
        path = _locate(name, PACKAGE)
        return self._of_source(self._source(path), PACKAGE) if path else name

    def of_value(self, value: Any) -> Any:
        if isinstance(value, Plugin):
            fields = {name: self.of_value(item) for name, item in value.values().items()}
            return digest(value.name, self.of_class(type(value)), fields)
        if isinstance(value, type):
            return self.of_class(value)
        if isinstance(value, str | Path) and os.path.isfile(os.path.expanduser(value)):
            return [Path(value).suffix, self._file(Path(value).expanduser())]
        if isinstance(value, str | int | float | None):
            return value
        return joblib.hash(value.detach().cpu().numpy() if torch.is_tensor(value) else value)

    def _of_class(self, cls: type) -> str:
        parts = []
        for ancestor in cls.__mro__:
            module = sys.modules.get(ancestor.__module__)
            if source := loaded_source(module):
                parts.append(self._of_source(source, Path(vars(module)["__file__"]).parent))
            elif ancestor.__module__.startswith("reflowbench."):
                parts.append(self.of_module(ancestor.__module__))
            elif not _is_library(ancestor):
                parts.append(digest(self._of_live(ancestor, set())))
        return digest(cls.__qualname__, parts)

    def _of_source(self, source: str, folder: Path) -> str:
        """A text and, transitively, the package's modules and the neighbours that it imports."""
        sources, waiting = {source}, [source]
        while waiting:
            for name in _imported(waiting.pop()):
                path = _locate(name, folder)
                if path and (text := self._source(path)) not in sources:
                    sources.add(text)
                    waiting.append(text)
        return digest(sorted(sources))

    def _of_live(self, value: Any, seen: set[int]) -> Any:
        """Code that has no file of its own, as in a notebook: bytecode and the globals it names."""
        value = getattr(value, "__wrapped__", None) or getattr(value, "fget", None) or value
        value = getattr(value, "func", value) if hasattr(value, "attrname") else value
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            constants = [self._of_live(constant, seen) for constant in value.co_consts]
            return [value.co_code.hex(), value.co_names, constants]
        if isinstance(value, list | tuple):
            return [self._of_live(item, seen) for item in value]
        if not isinstance(value, type | FunctionType):
            return self.of_value(sorted(value, key=repr) if isinstance(value, frozenset) else value)
        if value.__module__.startswith("reflowbench."):
            return self.of_module(value.__module__)
        if _is_library(value) or id(value) in seen:
            return value.__qualname__
        seen.add(id(value))
        return {name: self._of_live(member, seen) for name, member in _members(value).items()}


def _members(value: type | FunctionType) -> dict[str, Any]:
    if isinstance(value, type):
        written = {"__init__", "__call__", "__post_init__"}
        if issubclass(value, Plugin):
            # Its fields' values are hashed apart, and its __init__ is generated.
            written.remove("__init__")
        return {
            name: member
            for name, member in vars(value).items()
            if name in written or not name.startswith(("__", "_abc"))
        }
    used = {name: value.__globals__.get(name, MISSING) for name in _names(value.__code__)}
    closure = [cell.cell_contents for cell in value.__closure__ or ()]
    members = {name: member for name, member in used.items() if member is not MISSING}
    defaults = [value.__defaults__, list((value.__kwdefaults__ or {}).values())]
    return members | {"<code>": [value.__code__, defaults, closure]}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(value: type | FunctionType) -> bool:
    return value.__module__.partition(".")[0] in LIBRARIES


@cache
def _imported(source: str) -> frozenset[str]:
    """Every dotted name that the text may import, `rb.assign` included."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Attribute) and node.attr in ("assign", "sinkhorn"):
            names.add(f"reflowbench.{node.attr}")
    return frozenset(names)


def _locate(name: str, folder: Path) -> Path | None:
    top, _, inner = name.partition(".")
    if top != "reflowbench":
        neighbour = folder.joinpath(*name.split(".")).with_suffix(".py")
        return neighbour if folder != PACKAGE and neighbour.is_file() else None
    inner = reflowbench.HOMES.get(inner, name).partition(".")[2]
    if not inner or inner in INERT:
        return None
    *packages, module = inner.split(".")
    # In a checkout, the plugin folders lie beside the source root.
    paths = (root.joinpath(*packages, f"{module}.py") for root in (PACKAGE, PACKAGE.parents[1]))
    return next((path for path in paths if path.is_file()), None)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
