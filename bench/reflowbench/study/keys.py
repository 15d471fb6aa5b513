"""Hashes of what a result depends on: code, parameters and data content, but never a path."""

import dis
import hashlib
import inspect
import json
import os
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from reflowbench.core.folders import files_under
from reflowbench.dataio.packed import Packed
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import PARTS, Dataset, FiniteDataset
from reflowbench.plugins.loading import loaded_source
from reflowbench.results.ownership import file_hash
from reflowbench.study.syntax import PACKAGE as PACKAGE
from reflowbench.study.syntax import Sources, solvers

_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _content(array: NDArray[Any]) -> str:
    """Not by way of pickle, whose bytes change with the version of Python."""
    held = hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()
    return digest(array.dtype.descr, array.shape, held)


def data_digest(dataset: Dataset) -> str | None:
    """The content of real data, as loaded and split."""
    if not isinstance(dataset, FiniteDataset):
        return None
    draws = [split[part] for split in dataset.splits if split for part in PARTS]
    tensors = [x for draw in draws for x in (draw.points, draw.condition) if x is not None]
    tensors += [rows for _, _, rows in dataset.between()]
    arrays = [x.values if isinstance(x, Packed) else x.numpy() for x in tensors]
    # The units too: the same standardised numbers may stand for other data.
    unit = dataset.restore(torch.linspace(0, 1, 2)[:, None].repeat(1, dataset.dimension))
    times = [dataset.time_course.timeline.times] if dataset.time_course else []
    return digest(*(_content(np.asarray(x)) for x in (*arrays, unit.numpy(), *times)))


class Fingerprints:
    """Remembers what it has read, so make a new one for each study."""

    def __init__(self) -> None:
        self.of_class: Callable[[type], str] = cache(lambda cls: digest(self._of(cls, {})))
        self._sources, self._hash = Sources(), cache(file_hash)
        self._of_home = cache(self._home)

    def of_module(self, name: str) -> str:
        """One of the package's modules, with all of the package that it imports."""
        if name not in (modules := self._sources.imported([name])):
            # Else a key would stop following code that has moved.
            raise ModuleNotFoundError(f"No module named {name!r}")
        return digest(modules)

    def of_value(self, value: Any) -> str:
        """A field's value. One that names a file or a folder counts by what that holds."""
        if isinstance(value, Plugin):
            return digest(self.of_class(type(value)), self.of_value(value.values()))
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return digest([[self._of(key, {}), self.of_value(item)] for key, item in items])
        # "." and "/" are a decimal mark and a delimiter.
        named = isinstance(value, Path) or (isinstance(value, str) and value.strip("./\\~"))
        if named and os.path.isdir(root := Path(os.path.expanduser(value))):
            files = filter(Path.is_file, files_under(root))
            held = {path.relative_to(root).as_posix(): self._hash(path) for path in files}
            return digest(_bare_word(value), held)
        return digest(self._of(value, {}))

    def _of(self, value: Any, seen: dict[int, tuple[int, Any]]) -> Any:
        """Any object, taken apart as pickle would, down to numbers, text and code."""
        if isinstance(value, str | Path) and os.path.isfile(path := os.path.expanduser(value)):
            return [_bare_word(value), Path(path).suffix, self._hash(Path(path))]
        if type(value) in (str, int, float, bool, type(None)):
            return value
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if torch.is_tensor(value) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
            return _content(value.numpy(force=True) if torch.is_tensor(value) else value)
        if isinstance(value, set | frozenset):
            return sorted(digest(self._of(item, dict(seen))) for item in value)
        if type(value) is tuple:
            return [self._of(item, seen) for item in value]
        if id(value) in seen:
            return {"again": seen[id(value)][0]}
        seen[id(value)] = len(seen), value
        if isinstance(value, Plugin):
            return [self._of(type(value), seen), self.of_value(value.values())]
        if isinstance(value, ModuleType):
            return self._of_home(value.__name__) or self._of_users(value.__name__, value)
        if isinstance(value, type | FunctionType):
            # The name of a lambda or a closure does not say which it is.
            home = "<" not in value.__qualname__ and self._of_home(value.__module__ or "")
            parts = getattr(value, "__bases__", ()), home or self._members(value)
            return [value.__qualname__, self._of(parts, seen)]
        return self._of(_steps(value) if isinstance(value, CodeType) else _parts(value), seen)

    def _home(self, name: str) -> str | None:
        """What stands for all of a module's code: the syntax of its files, or a library's name."""
        top, module = name.partition(".")[0], sys.modules.get(name)
        if source := loaded_source(module):
            return digest(self._sources.of_file(source, Path(vars(module)["__file__"])))
        if top == "reflowbench":
            return digest(self._sources.imported([name]))
        installed = _is_installed(getattr(sys.modules.get(top), "__file__", None) or "")
        return name if top != "__main__" and (installed or top in sys.stdlib_module_names) else None

    def _of_users(self, name: str, module: ModuleType | None = None) -> list[object]:
        """A module of the user's own, wherever Python would find it."""
        if not (top := name.partition(".")[0]) or self._of_home(top):
            return []
        loaded = sys.modules.get(top, module)
        spec = getattr(loaded, "__spec__", None) if loaded else find_spec(top)
        places = (spec.submodule_search_locations or [spec.origin]) if spec else []
        folders = [Path(place).parent for place in places if place and not _is_installed(place)]
        found: list[object] = [self._sources.imported([top], folder) for folder in folders]
        # A module that was run from a file may bear any name.
        if (file := Path(getattr(module, "__file__", None) or "")).suffix == ".py":
            found.append(self._sources.of_file(self._sources.text(file), file))
        return found

    def _members(self, value: type | FunctionType) -> tuple[Any, ...]:
        """Of code that may have no file, as in a notebook: what it holds, names and imports."""
        if isinstance(value, type):
            members = vars(value).items()
            return tuple(x for x in members if x[0][:2] != "__" or inspect.isfunction(x[1]))
        steps = list(_named(value.__code__))
        used = {name: value.__globals__.get(name) for kind, name in steps if kind in _GLOBALS}
        modules = [name for kind, name in steps if kind == "IMPORT_NAME"]
        names = [name for _, name in steps]
        ours = self._sources.imported({f"{a}.{b}" for a in modules for b in names} | solvers(names))
        # An import in its body may be relative.
        modules += [value.__globals__.get("__package__") or ""] if modules else []
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        imported = digest(ours, [*map(self._of_users, modules)])
        return value.__code__, value.__defaults__, value.__kwdefaults__, closure, used, imported


def _parts(value: Any) -> tuple[Any, ...]:
    if type(value) in (list, dict, MappingProxyType):
        return tuple(value if type(value) is list else value.items())
    for name in ("__wrapped__", "fget", "func"):
        if isinstance(inner := getattr(value, name, None), FunctionType):
            return inner, getattr(value, "args", None), getattr(value, "keywords", None)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return type(value), getattr(value, "__dict__", None)
    return type(value), *(tuple(x) if isinstance(x, Iterator) else x for x in reduced)


def _steps(code: CodeType) -> tuple[Any, ...]:
    """Bytecode with its operands spelt out, since a docstring shifts their numbering."""
    steps: list[dis.Instruction] = []
    for step in (bytecode := dis.Bytecode(code)):
        if step.opname == "STORE_NAME" and step.argval in ("__doc__", "__firstlineno__"):
            steps.pop()
        elif step.opname not in ("NOP", "EXTENDED_ARG"):
            steps.append(step)
    position = partial(bisect_left, [step.offset for step in steps])

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return position(step.argval) if step.opcode in dis.hasjrel else step.argrepr or step.arg

    handlers = [[*map(position, x[:3])] for x in bytecode.exception_entries]  # type: ignore[attr-defined]
    return *inspect.getargs(code), handlers, *((step.opname, operand(step)) for step in steps)


def _named(code: CodeType) -> Iterator[tuple[str, str]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _named(step.argval)
        elif step.opcode in dis.hasname:
            yield step.opname, step.argval


def _bare_word(value: str | Path) -> str | None:
    """It may mean something else, and match a file or a folder by chance."""
    return value if isinstance(value, str) and Path(value).stem == value else None


def _is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
