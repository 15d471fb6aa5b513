"""Hashes of what a result depends on: code, parameters and data content, but never a path."""

import dis
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING
from functools import cache, partial
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import torch

import reflowbench
from reflowbench.core.folders import LITTER, files_under
from reflowbench.dataio.packed import Packed
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import PARTS, Dataset, FiniteDataset
from reflowbench.plugins.loading import loaded_source
from reflowbench.results.ownership import file_hash
from reflowbench.study.syntax import behaviour, outline

PACKAGE = Path(reflowbench.__file__).parent
# Wording and discovery, which no number depends on.
INERT = ("errors", "results.migrations.format1_tables", "plugins.catalogue", "transport.memory")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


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
    return joblib.hash([*arrays, unit.numpy()])


class Fingerprints:
    """Remembers what it has read, so make a new one for each run."""

    def __init__(self) -> None:
        self.of_class: Callable[[type], str] = cache(self._of_class)
        self.of_module: Callable[[str], str] = cache(self._of_module)
        self._source = cache(lambda path: decode_source(path.read_bytes()))
        self._locate = cache(_locate)
        self._file = cache(file_hash)

    def of_value(self, value: Any) -> Any:
        """A field's value. One that names a file or a folder counts by what that holds."""
        if isinstance(value, list | tuple):
            return digest([self.of_value(item) for item in value])
        if isinstance(value, dict):
            return digest([[self._of_object(key), self.of_value(x)] for key, x in value.items()])
        if files := _files_under(value):
            # A bare word may mean something else, and match a folder by chance.
            word = value if isinstance(value, str) and Path(value).name == value else None
            return digest(word, {name: self._file(path) for name, path in files.items()})
        return self._of_object(value)

    def _of_object(self, value: Any) -> Any:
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

    def _of_module(self, name: str) -> str:
        """One of the package's modules, with all of the package that it imports."""
        inert = name.removeprefix("reflowbench.") in INERT
        if not inert and name not in dict(self._locate(name, None)):
            # Else a key would stop following code that has moved.
            raise ModuleNotFoundError(f"No module named {name!r}")
        return self._of_imports([name], None)

    def _of_class(self, cls: type) -> str:
        parts = []
        for ancestor in cls.__mro__:
            module = sys.modules.get(ancestor.__module__)
            if source := loaded_source(module):
                parts.append(self._of_source(source, Path(vars(module)["__file__"])))
            elif ancestor.__module__.startswith("reflowbench."):
                parts.append(self.of_module(ancestor.__module__))
            elif not _is_library(ancestor.__module__):
                parts.append(digest(self._of_live(ancestor, set())))
        return digest(cls.__qualname__, parts)

    def _of_source(self, source: str, path: Path) -> str:
        """A plugin file's text, with the package's modules and the neighbours that it imports."""
        # A built-in plugin is run from its file and also imported, and has one key either way.
        name = f"reflowbench.{path.parent.name}.{path.stem}"
        builtin = dict(self._locate(name, None)).get(name)
        if builtin and builtin.resolve() == path.resolve() and self._source(builtin) == source:
            return self.of_module(name)
        return digest(outline(source).digest, self._of_imports(_imports(source, ""), path.parent))

    def _of_imports(self, names: Iterable[str], folder: Path | None) -> str:
        """Whatever importing these runs, transitively, of the package and of `folder`."""
        found: dict[str, str] = {}
        waiting = [(name, folder) for name in names]
        while waiting:
            for module, path in self._locate(*waiting.pop()):
                if module not in found:
                    source = self._source(path)
                    found[module] = outline(source).digest
                    package = module if path.stem == "__init__" else module.rpartition(".")[0]
                    beside = None if module.startswith("reflowbench.") else folder
                    waiting += [(name, beside) for name in _imports(source, package)]
        return digest(found)

    def _of_import(self, name: str) -> str:
        """A module, wherever Python would find it. A library counts by its name."""
        top = name.partition(".")[0]
        if top == "reflowbench":
            return self._of_imports([name], None)
        module = sys.modules.get(top)
        spec = getattr(module, "__spec__", None) if module else find_spec(top)
        places = (spec.submodule_search_locations or [spec.origin]) if spec else []
        folders = [Path(place).parent for place in places if place and not _is_library(top, place)]
        return digest(name, [self._of_imports([name], folder) for folder in folders])

    def _of_live(self, value: Any, seen: set[int]) -> Any:
        """Code that has no file of its own, as in a notebook: bytecode and the globals it names."""
        if isinstance(value, type | FunctionType | ModuleType):
            return self._of_named(value, seen)
        if isinstance(value, CodeType):
            imported = [
                self._of_imports([name], folder) if folder else self._of_import(name)
                for name, folder in _live_imports(value)
            ]
            return [self._of_live(behaviour(value), seen), imported]
        if isinstance(value, set | frozenset):
            value = sorted(value, key=repr)
        if isinstance(value, list | tuple):
            return [self._of_live(item, seen) for item in value]
        if (parts := _parts(value)) is None:
            return self._of_object(value)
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
        if not (file := getattr(value, "__file__", None)):
            # A folder without an __init__.py, which counts as a whole like any other package.
            folders = map(Path, getattr(value, "__path__", ()))
            inside = (x.relative_to(folder) for folder in folders for x in folder.rglob("*.py"))
            names = sorted(".".join([home, *path.with_suffix("").parts]) for path in inside)
            return [home, *map(self._of_import, names)]
        # From its file, because it need not be in sys.modules, nor its folder on the path.
        path = Path(file)
        root = path.parents[home.count(".") + (path.stem == "__init__")]
        if home in dict(self._locate(home, root)):
            return self._of_imports([home], root)
        return self._of_source(self._source(path), path) if path.suffix == ".py" else home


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


def _live_imports(code: CodeType) -> Iterator[tuple[str, Path | None]]:
    """What a function imports in its body, each with its folder if the import is relative."""
    yield from ((home, None) for home in sorted(_solvers(code.co_names)))
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for i, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[i - 2].argval, steps[i - 1].argval
            folder = Path(code.co_filename).absolute().parents[level - 1] if level else None
            for member in members or [""]:
                yield f"{step.argval}.{member}".strip("."), folder


def _is_library(module: str, file: str = "") -> bool:
    """Whether a module is Python's or an installed package's, and not the user's own."""
    top = module.partition(".")[0]
    file = file or getattr(sys.modules.get(top), "__file__", None) or ""
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return top != "__main__" and bool(top in (*sys.stdlib_module_names, "reflowbench") or installed)


@cache
def _imports(source: str, package: str) -> frozenset[str]:
    """Every absolute name that a module of `package` may import, `rb.assign` included."""
    parents = package.split(".") if package else []
    names = _solvers(outline(source).attributes)
    for name in outline(source).imports:
        level = len(name) - len(name.lstrip("."))
        names.add(".".join([*parents[: len(parents) + 1 - level], name[level:]]) if level else name)
    return frozenset(names)


def _solvers(attributes: Iterable[str]) -> set[str]:
    """The homes of the package's public solvers among these names, which need no import."""
    homes = (reflowbench.HOMES.get(name, "") for name in attributes)
    return {home for home in homes if home.startswith("reflowbench.transport")}


def _locate(name: str, folder: Path | None) -> list[tuple[str, Path]]:
    """The modules, with their files, that importing `name` runs in the package or in `folder`."""
    top, *inner = name.split(".")
    if top == "reflowbench":
        # Its own __init__.py only says where the public names live.
        inner = reflowbench.HOMES.get(inner[0], name).split(".")[1:] if inner else []
        # In a checkout, the plugin folders lie beside the source root.
        roots = [PACKAGE, PACKAGE.parents[1]] if PACKAGE.parent.name == "bench" else [PACKAGE]
        files = [file for root in roots for file in _files_run(inner, root)]
        return [(f"{top}.{module}", path) for module, path in files if module not in INERT]
    if folder is None:
        return []
    if not (folder / top / "__init__.py").is_file():
        return _files_run([top, *inner], folder)
    # A package beside the plugin counts as a whole.
    paths = {
        path: path.relative_to(folder).with_suffix("") for path in (folder / top).rglob("*.py")
    }
    return [
        (".".join(stem.parts).removesuffix(".__init__"), path)
        for path, stem in paths.items()
        if path.is_file() and LITTER.isdisjoint(stem.parts)
    ]


def _files_run(parts: list[str], root: Path) -> list[tuple[str, Path]]:
    """A dotted name's module under `root`, after each package on the way to it."""
    files = []
    for depth in range(1, len(parts) + 1):
        stem = os.path.join(root, *parts[:depth])
        if file := next(filter(os.path.isfile, (f"{stem}/__init__.py", f"{stem}.py")), None):
            files.append((".".join(parts[:depth]), Path(file)))
        if not os.path.isdir(stem):
            break
    return files


def _files_under(value: object) -> dict[str, Path]:
    """The files of the folder that a value names, less the results folders within it."""
    # "." and "/" are a decimal mark and a delimiter.
    if not (isinstance(value, Path) or (isinstance(value, str) and value.strip("./\\~"))):
        return {}
    root = os.path.expanduser(value)
    if not os.path.isdir(root):
        return {}
    paths = filter(Path.is_file, files_under(Path(root)))
    return {path.relative_to(root).as_posix(): path for path in paths}
