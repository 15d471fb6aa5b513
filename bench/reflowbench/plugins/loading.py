"""Running a plugin file from its text, which the module keeps for fingerprints and workers."""

import hashlib
import linecache
import sys
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

PREFIX = "reflowbench_plugin_"


def load_file(path: Path) -> ModuleType:
    return run_source(str(path), decode_source(path.read_bytes()))


def loaded_source(module: ModuleType | None) -> str | None:
    """The text that a module was run from, if it came through `load_file`."""
    return getattr(module, "__plugin_source__", None)


@cache
def run_source(filename: str, source: str) -> ModuleType:
    module = ModuleType(PREFIX + hashlib.sha256((filename + source).encode()).hexdigest()[:16])
    vars(module).update(__file__=filename, __plugin_source__=source)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    # Last on the path: a plugin can import its neighbours, and they shadow nothing.
    folder = str(Path(filename).parent)
    sys.path.append(folder)
    try:
        exec(compile(source, filename, "exec"), vars(module))
    finally:
        sys.path.remove(folder)
    return module
