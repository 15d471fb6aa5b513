"""From a plugin's name to its class. A file runs only when one of its plugins is asked for."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from reflowbench.errors import InputError, blamed_on, unknown
from reflowbench.plugins.catalogue import KINDS, Entry, read_catalogue, snake_case
from reflowbench.plugins.loading import load_file


class Registry:
    """The built-in plugins and the user's, given as files or as classes."""

    def __init__(self, plugins: Sequence[str | Path | type] = ()) -> None:
        self.files = [Path(str(plugin)) for plugin in plugins if not isinstance(plugin, type)]
        catalogue = read_catalogue(self.files)
        self.entries = catalogue.entries
        self.broken = catalogue.broken
        self._classes = [plugin for plugin in plugins if isinstance(plugin, type)]
        for path in self.files:
            if all(entry.path != path.resolve() for entry in self.entries):
                self.broken.setdefault(path.resolve(), "it defines no plugin class")

    def names(self, kind: str) -> list[str]:
        declared = {entry.name for entry in self.entries if entry.kind == kind}
        given = {snake_case(cls.__name__) for cls in self._classes if kind_of(cls) == kind}
        return sorted(declared | given)

    def find(self, kind: str, name: str, also_valid: Sequence[str] = ()) -> type:
        for cls in self._classes:
            if (kind_of(cls), snake_case(cls.__name__)) == (kind, name):
                return cls
        entries = [entry for entry in self.entries if (entry.kind, entry.name) == (kind, name)]
        if len(entries) > 1:
            files = " and ".join(str(entry.path) for entry in entries)
            raise InputError(f"The {kind} {name} is defined twice, in {files}. Rename one class.")
        if not entries:
            broken = [f" Could not use {path}: {why}." for path, why in self.broken.items()]
            valid = [*self.names(kind), *also_valid]
            raise InputError(f"{unknown(kind, name, valid)}{''.join(broken)}")
        return load_entry(entries[0])


def load_entry(entry: Entry) -> type:
    with blamed_on(str(entry.path)):
        own = entry.path.parent == Path(__file__).resolve().parent
        module = import_module(f"{__package__}.{entry.path.stem}") if own else load_file(entry.path)
        return getattr(module, entry.class_name)


def kind_of(cls: type) -> str | None:
    return next((KINDS[base.__name__] for base in cls.__mro__ if base.__name__ in KINDS), None)
