"""The text of `reflowbench list`, made without importing any plugin."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from reflowbench.plugins.catalogue import KINDS, read_catalogue
from reflowbench.study.presets import presets


def listing(plugin_files: Sequence[Path]) -> Iterator[str]:
    catalogue = read_catalogue(plugin_files)
    for kind in dict.fromkeys(KINDS.values()):
        entries = sorted((e for e in catalogue.entries if e.kind == kind), key=lambda e: e.name)
        if entries:
            yield f"{kind.capitalize()}s"
        for entry in entries:
            fields = ", ".join(f"{name}={value or '...'}" for name, value in entry.defaults.items())
            yield f"  {entry.name}({fields})" if fields else f"  {entry.name}"
            yield f"      {entry.summary}"
    yield "Studies"
    for name, path in presets().items():
        yield f"  {name}"
        yield f"      {path.read_text('utf-8').splitlines()[0].removeprefix('# ')}"
    for path, problem in catalogue.broken.items():
        yield f"Cannot read {path}: {problem}"
