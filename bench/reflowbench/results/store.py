"""The results folder's store: weights, checkpoints, data and records under content keys."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from reflowbench.errors import StoreError
from reflowbench.results import ownership
from reflowbench.results.format import MANIFEST
from reflowbench.results.reader import require_format

Shelf = Literal["weights", "checkpoints", "data"]


class Store:
    """A damaged entry counts as missing, so it is computed again."""

    def __init__(self, folder: str | Path) -> None:
        self.folder, self.root = Path(folder), Path(folder, ownership.STORE)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold the folder against other runs. The lock ends with the process, however that ends.

        A folder in which a run would replace a file of the user's is refused, and left as it is.
        """
        lock = FileLock(self.folder / ownership.LOCK, timeout=0)
        with _explained(self.folder):
            # A newer format may keep its ledger in another way, so this is said first.
            if isinstance(version := self.manifest().get("format"), int):
                require_format(version, self.folder)
            ownership.require_room_for_results(self.folder)
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise StoreError(
                    f"Another run is writing to {self.folder}. Wait for it, or change --out."
                ) from None
        try:
            with _explained(self.folder):
                ownership.claim_results(self.folder)
            yield
        finally:
            lock.release()

    def manifest(self) -> dict[str, Any]:
        return _read_json(self.folder / MANIFEST) or {}

    def amend_manifest(self, entries: dict[str, Any]) -> None:
        amended = self.manifest() | entries
        with atomic(self.folder / MANIFEST) as file:
            json.dump(amended, file, indent=1)

    def record(self, key: str) -> dict[str, Any] | None:
        return _read_json(self.root / "records" / f"{key}.json")

    def put_record(self, key: str, record: dict[str, Any]) -> None:
        with atomic(self.root / "records" / f"{key}.json") as file:
            json.dump(record, file, separators=(",", ":"))

    def metadata(self, shelf: Shelf, key: str) -> dict[str, str] | None:
        """What a whole stored entry says of itself; None if there is none."""
        try:
            with safe_open(self._path(shelf, key), "numpy") as file:
                return file.metadata() or {}
        except (OSError, SafetensorError):
            return None

    def read(self, shelf: Shelf, key: str) -> bytes:
        with _explained(self._path(shelf, key)):
            return self._path(shelf, key).read_bytes()

    def put(self, shelf: Shelf, key: str, data: bytes) -> None:
        with atomic(self._path(shelf, key), "wb") as file:
            file.write(data)
        if shelf == "weights":
            self._path("checkpoints", key).unlink(missing_ok=True)

    def keep_copies(self, names: list[str], label: str) -> Path:
        with _explained(self.folder):
            return ownership.keep_copies(self.folder, names, label)

    def _path(self, shelf: Shelf, key: str) -> Path:
        return self.root / shelf / f"{key}.safetensors"


@contextmanager
def atomic(path: Path, mode: Literal["w", "wb"] = "w") -> Iterator[IO[Any]]:
    """Write a file that appears whole or not at all. Results files need `Store.exclusive`."""
    with _explained(path), ownership.replacing(path, mode) as file:
        yield file


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno == errno.ENOSPC else "Mend that or change --out"
        raise StoreError(
            f"Cannot use {path}: {error.strerror}. {remedy} and run again: finished cells are kept."
        ) from error


def _read_json(path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
