"""The files of a folder of data, and the hidden files that mark the product's own output."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from reflowbench.errors import InputError

RESULTS_LEDGER, REPORT_LEDGER = ".results.json", ".report.json"
SAMPLES_MARK = ".samples"
# What tools leave in a folder of data.
LITTER = {".git", ".DS_Store", ".ipynb_checkpoints", "__pycache__", "__MACOSX"}


def files_under(folder: Path, skip: Callable[[str], bool] = lambda name: False) -> Iterator[Path]:
    """In a fixed order, without litter, our own output and whatever has a name to `skip`."""
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True, onerror=_unreadable):
        is_output = {RESULTS_LEDGER, REPORT_LEDGER, SAMPLES_MARK} & set(names)
        if os.path.realpath(place) in seen or (is_output and Path(place) != folder):
            folders.clear()
            continue
        seen.add(os.path.realpath(place))
        folders[:], names = (
            sorted(name for name in set(found) - LITTER if not skip(name))
            for found in (folders, names)
        )
        yield from (Path(place, name) for name in names)


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
