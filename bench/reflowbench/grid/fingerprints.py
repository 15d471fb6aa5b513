"""Hashes of what a result depends on: code, parameters and data content, but never a path."""

import ast
import dis
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import MISSING
from functools import cache, partial
from importlib.util import decode_source
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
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
        paths = _locate(name, PACKAGE)
        return self._of_source(self._source(paths[0]), PACKAGE) if paths else name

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
        if isinstance(value, list | tuple | set | frozenset | FunctionType) or _parts(value):
            return digest(self._of_live(value, set()))
        return joblib.hash(value.detach().cpu().numpy() if torch.is_tensor(value) else value)

    def _of_class(self, cls: type) -> str:
        parts = []
        for ancestor in cls.__mro__:
            module = sys.modules.get(ancestor.__module__)
            if source := loaded_source(module):
                parts.append(self._of_source(source, Path(vars(module)["__file__"]).parent))
            elif ancestor.__module__.startswith("reflowbench."):
                parts.append(self.of_module(ancestor.__module__))
            elif not _is_library(ancestor.__module__):
                parts.append(digest(self._of_live(ancestor, set())))
        return digest(cls.__qualname__, parts)

    def _of_source(self, source: str, folder: Path) -> str:
        """A text and, transitively, the package's modules and the neighbours that it imports."""
        sources, waiting = {source}, [source]
        while waiting:
            for name in _imported(waiting.pop()):
                found = {self._source(path) for path in _locate(name, folder)} - sources
                sources |= found
                waiting += found
        return digest(sorted(sources))

    def _of_live(self, value: Any, seen: set[int]) -> Any:
        """Code that has no file of its own, as in a notebook: bytecode and the globals it names."""
        if isinstance(value, type | FunctionType | ModuleType):
            return self._of_named(value, seen)
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self._of_live(value.co_consts, seen)]
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        if isinstance(value, list | tuple):
            return [self._of_live(item, seen) for item in value]
        if (parts := _parts(value)) is None:
            return self.of_value(value)
        if id(value) in seen:
            return "again"
        return self._of_live(parts, seen | {id(value)})

    def _of_named(self, value: type | FunctionType | ModuleType, seen: set[int]) -> Any:
        home = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if home.startswith("reflowbench."):
            return [value.__name__, self.of_module(home)]
        if _is_library(home) or id(value) in seen:
            return value.__name__
        if not isinstance(value, ModuleType):
            return self._of_live(list(_members(value).items()), seen | {id(value)})
        path = Path(value.__file__ or "")
        return self._of_source(self._source(path), path.parent) if path.suffix == ".py" else home


def _parts(value: Any) -> list[Any] | None:
    """What makes up a wrapper, a mapping or an object of the user's; None for plain data."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, torch.nn.Module):
        return [repr(value), value.state_dict(), [type(part) for part in value.modules()]]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    for wrapped in ("__wrapped__", "fget", "func"):
        if isinstance(inner := getattr(value, wrapped, None), FunctionType):
            return [inner]
    if not isinstance(value, Plugin) and not _is_library(type(value).__module__):
        return [type(value), getattr(value, "__dict__", None)]
    return None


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
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _names(instruction.argval)


def _is_library(module: str) -> bool:
    """Whether a module is Python's or an installed package's, and not the user's own."""
    top = module.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return top != "__main__" and bool(top in (*sys.stdlib_module_names, "reflowbench") or installed)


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


def _locate(name: str, folder: Path) -> list[Path]:
    """The file of one of the package's modules, or the files of a neighbour in `folder`."""
    top, _, inner = name.partition(".")
    if top != "reflowbench":
        # A package beside the plugin counts as a whole.
        whole = (folder / top).rglob("*.py") if (folder / top / "__init__.py").is_file() else ()
        neighbours = (folder.joinpath(*name.split(".")).with_suffix(".py"), *whole)
        return [path for path in neighbours if folder != PACKAGE and path.is_file()]
    inner = reflowbench.HOMES.get(inner, name).partition(".")[2]
    if not inner or inner in INERT:
        return []
    *packages, module = inner.split(".")
    # In a checkout, the plugin folders lie beside the source root.
    paths = (root.joinpath(*packages, f"{module}.py") for root in (PACKAGE, PACKAGE.parents[1]))
    return [path for path in paths if path.is_file()]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
