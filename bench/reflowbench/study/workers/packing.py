"""Jobs as bytes for a worker. The data set travels apart, so that a worker needs it only once.

A plugin travels as the source that was fingerprinted: a worker needs no copy of the file, and an
edit during a study cannot change what is stored under the old key. Classes from a notebook travel
by value, as cloudpickle sends them.
"""

import io
import pickle
import sys
from dataclasses import dataclass
from functools import reduce
from types import FunctionType
from typing import Any

import cloudpickle

from reflowbench.plugins.loading import loaded_source, run_source


@dataclass(frozen=True)
class PackedJob:
    work: bytes
    dataset: bytes | None
    """None tells a worker to use the one that it had last."""


class Packer:
    """Packs a data set once for all the jobs in a row that use it."""

    def __init__(self) -> None:
        self._dataset: object = None
        self._packed: bytes | None = None

    def pack(self, work: object, dataset: object = None) -> PackedJob:
        if dataset is not self._dataset:
            self._dataset, self._packed = dataset, _Pickler(None).pack(dataset)
        return PackedJob(_Pickler(dataset).pack(work), self._packed)


class Unpacker:
    """A worker's end."""

    dataset: object = None

    def unpack(self, packed: PackedJob) -> Any:
        if packed.dataset:
            # Dropped first, so that a failure here cannot leave the wrong data set in place.
            self.dataset = None
            self.dataset = pickle.loads(packed.dataset)
        return _Unpickler(packed.work, self.dataset).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, left_out: object) -> None:
        self.buffer, self.left_out = io.BytesIO(), left_out
        super().__init__(self.buffer)

    def pack(self, payload: object) -> bytes:
        self.dump(payload)
        return self.buffer.getvalue()

    def persistent_id(self, obj: object) -> str | None:
        return "dataset" if obj is not None and obj is self.left_out else None

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, type | FunctionType) and "<" not in obj.__qualname__:
            module = sys.modules.get(obj.__module__)
            if module and (source := loaded_source(module)):
                return _member, (module.__file__, source, obj.__qualname__)
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, dataset: object) -> None:
        super().__init__(io.BytesIO(data))
        self.dataset = dataset

    def persistent_load(self, pid: object) -> object:
        if self.dataset is None:
            raise pickle.UnpicklingError("This worker was not sent the job's data set.")
        return self.dataset


def _member(filename: str, source: str, qualname: str) -> object:
    return reduce(getattr, qualname.split("."), run_source(filename, source))
