"""Running a plugin file, here and in a worker.

A plugin travels to a worker as the source that was fingerprinted, so a worker needs no copy of the
file, and an edit during a run cannot change what is stored under the old key.
"""

import hashlib
import io
import linecache
import sys
from functools import cache, reduce
from importlib.util import decode_source
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

PREFIX = "reflowbench_plugin_"


def load_file(path: Path) -> ModuleType:
    return _execute(str(path), decode_source(path.read_bytes()))


def loaded_source(module: ModuleType | None) -> str | None:
    """The text that a module was run from, if it came through `load_file`."""
    return getattr(module, "__plugin_source__", None)


def pack(payload: object) -> bytes:
    """Pickle for a worker. Classes from a notebook travel by value, as cloudpickle sends them."""
    buffer = io.BytesIO()
    _Packer(buffer).dump(payload)
    return buffer.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, type | FunctionType) and "<" not in obj.__qualname__:
            module = sys.modules.get(obj.__module__)
            if module and (source := loaded_source(module)):
                return _member, (module.__file__, source, obj.__qualname__)
        return super().reducer_override(obj)


def _member(filename: str, source: str, qualname: str) -> object:
    return reduce(getattr, qualname.split("."), _execute(filename, source))


@cache
def _execute(filename: str, source: str) -> ModuleType:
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
