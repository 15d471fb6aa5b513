"""Which plugins the files declare, read from their syntax: nothing is imported or run."""

import ast
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from reflowbench.errors import InputError

# The base classes that a plugin can name, and the kind of plugin that each makes.
KINDS = {
    "Method": "method",
    "Sampler": "sampler",
    "Stepping": "sampler",
    "Dataset": "data set",
    "FiniteDataset": "data set",
    "Cost": "cost",
    "Features": "cost",
    "Network": "network",
    "Module": "network",
    "Metric": "metric",
}
# The modules beside this one that hold built-in plugins, or fields that they inherit.
OWN_MODULES = ("cost", "features", "sampler")
HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Entry:
    kind: str
    class_name: str
    path: Path
    summary: str
    defaults: dict[str, str]
    """Each field's default as it is written; "" where the field is required."""

    @property
    def name(self) -> str:
        return snake_case(self.class_name)


@dataclass(frozen=True)
class Catalogue:
    entries: list[Entry]
    broken: dict[Path, str]


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def builtin_files() -> list[Path]:
    folders = [
        Path(folder)
        for package in ("methods", "samplers", "datasets", "networks")
        for folder in import_module(f"reflowbench.{package}").__path__
    ]
    files = [path for folder in folders for path in sorted(folder.glob("[!.]*.py"))]
    return [*files, *(HERE / f"{name}.py" for name in OWN_MODULES)]


def read_catalogue(plugin_files: Sequence[Path] = ()) -> Catalogue:
    """The built-in plugins and those of `plugin_files`."""
    for path in plugin_files:
        if not path.is_file():
            raise InputError(f"The plugin file {path} does not exist.")
    classes: list[tuple[Path, ast.ClassDef]] = []
    broken = {}
    for path in dict.fromkeys(path.resolve() for path in (*builtin_files(), *plugin_files)):
        try:
            body = ast.parse(path.read_bytes(), str(path)).body
        except (OSError, SyntaxError, ValueError) as error:
            broken[path] = f"{type(error).__name__}: {error}"
        else:
            classes += [(path, node) for node in body if isinstance(node, ast.ClassDef)]
    # A built-in file whose name starts with _ may hold a plugin's parent, but no plugin.
    helpers = {path.resolve() for path in builtin_files() if path.name.startswith("_")}
    helpers -= {path.resolve() for path in plugin_files}
    entries = [e for e in _entries(classes) if e.class_name[0] != "_" and e.path not in helpers]
    return Catalogue(entries, {path: why for path, why in broken.items() if path not in helpers})


def _entries(classes: list[tuple[Path, ast.ClassDef]]) -> Iterator[Entry]:
    """Classes that descend from one of KINDS, in whichever file and order their parents come."""
    own = {node.name: _defaults(node) for path, node in classes if path.parent == HERE}
    parents = {name: (kind, own.get(name, {})) for name, kind in KINDS.items()}
    waiting = [(path, node) for path, node in classes if node.name not in KINDS]
    while ready := [item for item in waiting if parents.keys() & _base_names(item[1])]:
        for path, node in ready:
            waiting.remove((path, node))
            kinds, inherited = zip(
                *(parents[b] for b in _base_names(node) if b in parents), strict=True
            )
            kind, defaults = kinds[0], dict(ChainMap(_defaults(node), *inherited))
            parents[node.name] = (kind, defaults)
            summary = (ast.get_docstring(node) or "").partition("\n")[0]
            yield Entry(kind, node.name, path, summary, defaults)


def _base_names(node: ast.ClassDef) -> list[str]:
    return [ast.unparse(base).rpartition(".")[2] for base in node.bases]


def _defaults(node: ast.ClassDef) -> dict[str, str]:
    return {
        ast.unparse(line.target).rstrip("_"): _as_spec(line.value)
        for line in node.body
        if isinstance(line, ast.AnnAssign) and "ClassVar" not in ast.unparse(line.annotation)
    }


def _as_spec(value: ast.expr | None) -> str:
    if isinstance(value, ast.Call) and not value.args and not value.keywords:
        return snake_case(ast.unparse(value.func))
    return ast.unparse(value) if value else ""
