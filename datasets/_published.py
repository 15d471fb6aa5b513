"""What published data sets share: finding their files, or downloading them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from reflowbench.errors import InputError
from reflowbench.plugins.dataset import FiniteDataset

RETRIES = 2


class Published(FiniteDataset):
    folder: Path | None = None

    address: ClassVar[str]
    checksums: ClassVar[Mapping[str, str]]
    """The MD5 of each file at `address`."""
    system_folder: ClassVar[Path | None] = None
    advice: ClassVar[str] = ""

    @contextmanager
    def files(self) -> Iterator[Path]:
        """Their folder. What goes wrong in reading them is blamed on them."""
        folder = self._folder()
        try:
            yield folder
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The files of {self.name} in {folder} are damaged: {error}"
            ) from error

    def find(self, folder: Path, *names: str) -> Path:
        """The first of these files that lies in the folder or up to two levels under it."""
        patterns = (f"{'*/' * depth}{name}" for depth in range(3) for name in names)
        for pattern in patterns:
            if found := sorted(path for path in folder.glob(pattern) if path.is_file()):
                if len(found) > 1:
                    raise InputError(f"Both {found[0]} and {found[1]} exist: name one's folder.")
                return found[0]
        raise InputError(f"{folder} does not hold {self.name}: it has no {' or '.join(names)}.")

    def _folder(self) -> Path:
        if self.folder:
            return self.folder
        if self.system_folder and self.system_folder.is_dir():
            return self.system_folder
        import pooch

        cache = Path(pooch.os_cache("reflowbench"), self.name)
        registry = {name: f"md5:{checksum}" for name, checksum in self.checksums.items()}
        fetcher = pooch.create(cache, self.address, registry=registry, retry_if_failed=RETRIES)
        for name in self.checksums:
            try:
                fetcher.fetch(name, progressbar=sys.stderr.isatty())
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{self.name} is not on this machine, and downloading {name} failed "
                    f"{RETRIES + 1} times ({error}). Copy {', '.join(self.checksums)} from "
                    f"{self.address} into {cache}, or name their folder: "
                    f'{self.name}(folder="...").{self.advice}'
                ) from error
        return cache
