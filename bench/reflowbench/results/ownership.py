"""The rule for an output folder: reflowbench replaces or removes only files that it wrote.

A ledger beside the files holds the hash of each. A hash is entered before its file appears, so a
killed writer leaves nothing unaccounted for. A file that seems to be ours and has no hash to prove
it, such as a truncated table, is copied to earlier/ before it is replaced.
Any other file that is in the way is refused, and so is a link.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Self

from reflowbench.core.folders import REPORT_LEDGER, RESULTS_LEDGER
from reflowbench.errors import StoreError
from reflowbench.results.format import FILES, MANIFEST
from reflowbench.results.migrations import OLDER_OPENINGS, upgraded_ledger

LOCK, STORE, EARLIER = ".lock", "store", "earlier"
SHELVES = ("records", "weights", "checkpoints", "data")
PARTIAL = ".reflowbench.partial"
REPORT_FILE = re.compile(r"report\.(html|md)|tables/[^/]+\.(csv|md|tex)|figures/[^/]+\.(png|pdf)")

# How a results file begins, by its ending.
_OPENINGS = {
    ".json": rb'\{\s*"format": \d+,\s*"name": ".*",\s*"identity": ',
    ".csv": rb"dataset,dim,(training,method,(family|steps),|metric,batch,value,stderr)",
    ".npz": rb"(?s)PK\x03\x04.{26}index\.npy|PK\x05\x06",
}


@dataclass
class Ledger:
    """The files that one writer has put in a folder, by their paths within it."""

    path: Path
    hashes: dict[str, list[str]] = field(default_factory=dict)
    """The contents that each file may have. With none, it is ours but may have been edited."""
    inputs: str = ""
    """What the files were made from, once all of them are written."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not os.path.lexists(path):
            return cls(path)
        if not _is_plain_file(path):
            raise _in_the_way([path])
        try:
            entry = upgraded_ledger(json.loads(path.read_bytes()))
            hashes = {name: list(known) for name, known in entry["hashes"].items()}
            return cls(path, hashes, entry["inputs"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise _in_the_way([path]) from None

    def write(self) -> None:
        entry = {"inputs": self.inputs, "files": sorted(self.hashes), "hashes": self.hashes}
        with _whole(self.path, "w") as file:
            json.dump(entry, file, indent=1, sort_keys=True)

    def proves(self, name: str) -> bool:
        """Whether the file is there, exactly as it was written."""
        path = self.path.parent / name
        return _is_plain_file(path) and file_hash(path) in self.hashes.get(name, ())


@contextmanager
def replacing(path: Path, mode: Literal["w", "wb"]) -> Iterator[IO[Any]]:
    """Write a file whole. A results file of a claimed folder is checked, and enters its ledger."""

    def enter(new: Path) -> None:
        if path.name in FILES and (path.parent / RESULTS_LEDGER).exists():
            ledger = _adopt_results(path.parent, [path.name])
            hashes = [*ledger.hashes.get(path.name, ()), file_hash(new)]
            ledger.hashes[path.name] = list(dict.fromkeys(hashes))
            ledger.write()

    with _whole(path, mode, enter) as file:
        yield file


def require_room_for_results(folder: str | Path) -> None:
    """Refuse, and write nothing, if a run in `folder` could hit a file that is not ours."""
    folder = Path(folder)
    _require_real_folders(folder, [EARLIER, *(f"{STORE}/{shelf}" for shelf in SHELVES)])
    lock = folder / LOCK
    # Taking a lock may empty its file, and ours holds nothing.
    if os.path.lexists(lock) and not (_is_plain_file(lock) and lock.stat().st_size == 0):
        raise _in_the_way([lock])
    _unproven_results(Ledger.read(folder / RESULTS_LEDGER), FILES)


def claim_results(folder: Path) -> None:
    """With the folder's lock held: bring its ledger up to date, and tidy after a killed run."""
    _adopt_results(folder, FILES).write()
    leftovers = [folder / f".{name}{PARTIAL}" for name in FILES]
    for shelf in SHELVES:
        partials = (folder / STORE / shelf).glob(".*.partial")
        leftovers += [path for path in partials if re.match(r"\.[0-9a-f]{24}\.", path.name)]
    for path in leftovers:
        path.unlink(missing_ok=True)


def require_room_for_report(folder: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse, and write nothing, if a run and its report could hit an input or a user's file."""
    folder = Path(folder)
    for source in inputs:
        path = Path(source).expanduser().resolve()
        if path.is_relative_to(folder.resolve()):
            name = path.relative_to(folder.resolve()).as_posix()
            if name in (*FILES, "tables", "figures") or REPORT_FILE.fullmatch(name):
                raise StoreError(
                    f"{source} is an input, and the results in {folder} would replace it. "
                    "Choose another folder with --out."
                )
    try:
        require_room_for_results(folder)
        _require_real_folders(folder, ["tables", "figures"])
        _unproven_report(Ledger.read(folder / REPORT_LEDGER), _report_files(folder))
    except OSError as error:
        raise StoreError(f"Cannot use {folder}: {error}.") from error


def replace_report(folder: Path, inputs: str, files: dict[str, bytes]) -> None:
    """Write `files`, and remove those of the last report that are no longer among them."""
    ledger = Ledger.read(folder / REPORT_LEDGER)
    _require_real_folders(folder, {Path(name).parent for name in [*ledger.hashes, *files]})
    stale = [
        name
        for name in _report_files(folder)
        if name not in files and (ledger.proves(name) or _is_listed_unhashed(ledger, name))
    ]
    _keep_unproven(folder, _unproven_report(ledger, [*files, *stale]))
    # Until the last line the folder is a mixture of two reports, and must not pass as current.
    new = {name: [hashlib.sha256(content).hexdigest()] for name, content in files.items()}
    both = {name: _hash_if_present(folder / name) + new.get(name, []) for name in [*files, *stale]}
    Ledger(ledger.path, both).write()
    for name, content in files.items():
        with _whole(folder / name, "wb") as file:
            file.write(content)
    for name in stale:
        (folder / name).unlink()
    Ledger(ledger.path, new, inputs).write()


def keep_copies(folder: Path, names: list[str], label: str) -> Path:
    shelter = Path(EARLIER, label)
    _require_real_folders(folder, {(shelter / name).parent for name in names})
    for name in names:
        with (folder / name).open("rb") as old, _whole(folder / shelter / name, "wb") as copy:
            shutil.copyfileobj(old, copy)
    return folder / shelter


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _whole(
    path: Path, mode: Literal["w", "wb"], before_it_appears: Callable[[Path], None] | None = None
) -> Iterator[IO[Any]]:
    partial = path.with_name(f".{path.name}{PARTIAL}")
    text: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if mode == "w" else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    try:
        with partial.open(mode.replace("w", "x"), **text) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_it_appears:
            before_it_appears(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _adopt_results(folder: Path, names: Collection[str]) -> Ledger:
    """The ledger with the present content of these results files, which may now be replaced."""
    ledger = Ledger.read(folder / RESULTS_LEDGER)
    _keep_unproven(folder, _unproven_results(ledger, names))
    ledger.hashes |= {name: _hash_if_present(folder / name) for name in names}
    return ledger


def _unproven_results(ledger: Ledger, names: Iterable[str]) -> list[str]:
    folder = ledger.path.parent

    def seems_ours(name: str) -> bool:
        if ledger.hashes.get(name):
            return _opens_as_ours(folder / name) or (folder / name).stat().st_size == 0
        # With no ledger, a lookalike is ours only beside a run's lock or its manifest.
        had_a_run = _opens_as_ours(folder / MANIFEST) or (folder / LOCK).exists()
        return had_a_run and not ledger.path.exists() and _opens_as_ours(folder / name)

    return _unproven(ledger, names, seems_ours)


def _unproven_report(ledger: Ledger, names: Iterable[str]) -> list[str]:
    return _unproven(ledger, names, lambda name: _is_listed_unhashed(ledger, name))


def _unproven(ledger: Ledger, names: Iterable[str], seems_ours: Callable[[str], bool]) -> list[str]:
    """Those of the files that only seem to be ours. One that does not even seem so is refused."""
    folder = ledger.path.parent
    unproven = [x for x in names if os.path.lexists(folder / x) and not ledger.proves(x)]
    if theirs := [x for x in unproven if not (_is_plain_file(folder / x) and seems_ours(x))]:
        raise _in_the_way([folder / name for name in theirs])
    return unproven


def _is_listed_unhashed(ledger: Ledger, name: str) -> bool:
    return ledger.hashes.get(name) == [] and _is_plain_file(ledger.path.parent / name)


def _opens_as_ours(path: Path) -> bool:
    if not _is_plain_file(path):
        return False
    with path.open("rb") as file:
        opening = file.read(4096)
    return any(re.match(known[path.suffix], opening) for known in (_OPENINGS, OLDER_OPENINGS))


def _keep_unproven(folder: Path, names: list[str]) -> None:
    contents = json.dumps({name: file_hash(folder / name) for name in names})
    keep_copies(folder, names, f"replaced-{hashlib.sha256(contents.encode()).hexdigest()[:12]}")


def _report_files(folder: Path) -> list[str]:
    """Whatever lies where a file of some report may go."""
    # Listed, not matched by a pattern, so that broken links are found too.
    places = [place for place in (folder, folder / "tables", folder / "figures") if place.is_dir()]
    names = (path.relative_to(folder).as_posix() for place in places for path in place.iterdir())
    return sorted(name for name in names if REPORT_FILE.fullmatch(name))


def _require_real_folders(folder: Path, names: Iterable[str | Path]) -> None:
    steps = {folder / step for name in map(Path, names) for step in (name, *name.parents)}
    present = [path for path in sorted(steps - {folder}) if os.path.lexists(path)]
    if theirs := [path for path in present if path.is_symlink() or not path.is_dir()]:
        raise _in_the_way(theirs)


def _hash_if_present(path: Path) -> list[str]:
    return [file_hash(path)] if path.exists() else []


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _in_the_way(paths: list[Path]) -> StoreError:
    named = [f"{path} (a link)" if path.is_symlink() else str(path) for path in paths[:5]]
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    them = "it" if len(paths) == 1 else "them"
    return StoreError(
        f"In the way: {', '.join(named)}{more}. reflowbench replaces only files that it wrote and "
        f"that are as it left them. Move {them} away, or choose another folder with --out."
    )
