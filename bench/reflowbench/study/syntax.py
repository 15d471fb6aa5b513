"""Hashes of source files and what they import, without comments, layout and messages."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import decode_source, resolve_name
from itertools import accumulate
from pathlib import Path

import reflowbench
from reflowbench.core.folders import files_under

PACKAGE = Path(reflowbench.__file__).parent
PLUGIN_FOLDERS = ("methods", "samplers", "networks", "datasets")
# Errors, discovery and the check of free memory, which no number depends on.
INERT = {"reflowbench.errors", "reflowbench.plugins.catalogue", "reflowbench.transport.memory"}
# The methods of plugins whose words are only ever printed.
SPEAKING = {"unsuited", "notes", "units"}
PROSE = re.compile(r"([\w'’]{2,}\W{0,2} \W?){2}\w")


@cache
def outline(source: str, package: str = "") -> tuple[str, frozenset[str]]:
    """The hash of what a module of `package` does, and every name that it may import."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        # It cannot run either, but it may lie unused in a package that counts as a whole.
        return "", frozenset()
    nodes = list(ast.walk(tree))
    names = solvers(node.attr for node in nodes if isinstance(node, ast.Attribute))
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    top, inner, *_ = f"{package}.".split(".")
    bare = _bare(tree, speaking=top == "reflowbench" and inner not in PLUGIN_FOLDERS)
    return hashlib.sha256(ast.unparse(bare).encode()).hexdigest(), frozenset(names)


def _bare(node: ast.AST, speaking: bool, raised: bool = False) -> ast.AST:
    """Text that is raised is a message. Where code is `speaking`, so are any three words in a row.

    The package's own code always is. A plugin's is not, since its text may be data.
    """
    if (text := _text(node)) is not None and (raised or (speaking and PROSE.search(text))):
        return ast.Constant("a message")
    if isinstance(node, ast.Constant | ast.Name):
        return ast.Constant(node.value) if isinstance(node, ast.Constant) else node
    speaking |= isinstance(node, ast.FunctionDef) and node.name in SPEAKING
    for name, value in ast.iter_fields(node):
        inner = speaking, raised or name in ("exc", "msg")
        if isinstance(value, list):
            kept = [x for x in value if not _does_nothing(x)]
            value[:] = [_bare(x, *inner) if isinstance(x, ast.AST) else x for x in kept]
        elif isinstance(value, ast.AST):
            setattr(node, name, _bare(value, *inner))
    return node


def _text(node: ast.AST) -> str | None:
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "value" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)


def solvers(attributes: Iterable[str]) -> set[str]:
    """The homes of the public solvers among these names: `rb.assign` needs no import."""
    homes = {reflowbench.HOMES.get(name, "") for name in attributes}
    return {home for home in homes if home.startswith("reflowbench.transport")}


class Sources:
    """Reads each file once, so make a new one for each study."""

    def __init__(self) -> None:
        self.text = cache(lambda path: decode_source(path.read_bytes()))
        self.files = cache(_files_run)

    def imported(self, names: Iterable[str], folder: Path | None = None) -> dict[str, str]:
        """The hash of each module that importing these runs, of the package and of `folder`."""
        found: dict[str, str] = {}
        waiting = [(name, folder) for name in names]
        while waiting:
            for module, path in self.files(*waiting.pop()).items():
                if module not in found:
                    package = module if path.stem == "__init__" else module.rpartition(".")[0]
                    found[module], further = outline(self.text(path), package)
                    beside = None if module.startswith("reflowbench.") else folder
                    waiting += [(name, beside) for name in further]
        return found

    def of_file(self, source: str, path: Path) -> object:
        # A built-in plugin is run from its file and also imported, and has one key either way.
        name = f"reflowbench.{path.parent.name}.{path.stem}"
        builtin = self.files(name, None).get(name)
        if builtin and builtin.resolve() == path.resolve() and self.text(builtin) == source:
            return self.imported([name])
        own, names = outline(source)
        return own, self.imported(names, path.parent)


def _files_run(name: str, folder: Path | None) -> dict[str, Path]:
    """By module: those on the way to one of ours, or all of a user's module or package."""
    top, *inner = name.split(".")
    if top == "reflowbench":
        # Its own __init__.py only says where the public names live.
        inner = reflowbench.HOMES.get(inner[0], name).split(".")[1:] if inner else []
        # In a checkout, the plugin folders lie beside the source root.
        roots = [PACKAGE, PACKAGE.parents[1]] if PACKAGE.parent.name == "bench" else [PACKAGE]
        stems = accumulate(inner, "{}/{}".format)
        files = [file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py")]
        paths = [(f"{top}/{file}", f"{root}/{file}") for file in files for root in roots]
    elif folder:
        inside = files_under(folder / top, lambda x: x[0] == ".") if (folder / top).is_dir() else ()
        own = (folder / f"{top}.py", *inside)
        paths = [(path.relative_to(folder).as_posix(), str(path)) for path in own]
    else:
        return {}
    found = {
        file[:-3].replace("/", ".").removesuffix(".__init__"): Path(path)
        for file, path in paths
        if file.endswith(".py") and os.path.isfile(path)
    }
    return {module: path for module, path in found.items() if module not in INERT}
