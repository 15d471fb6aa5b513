"""Read a folder of picture files into one array, and crop and scale pictures."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reflowbench.core.folders import files_under
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.pages import BYTE, ENDINGS, Page, Size, fitted_plane, pages_of
from reflowbench.dataio.table import check_size, listing
from reflowbench.errors import InputError

# With no size given, pictures up to the first keep their own, and larger ones get the second.
LARGEST_KEPT, DEFAULT_SIDE = 64, 32
LARGEST_SIDE = 1024


@dataclass(frozen=True, eq=False)
class Pictures:
    pixels: NDArray[Any]
    """(n, H, W) or (n, H, W, 3); in the type that they were stored in."""
    paths: list[Path]
    """Each picture's file, from the folder."""
    notes: tuple[str, ...]


def read_folder(folder: Path, side: int | None) -> Pictures:
    files = list(files_under(folder, skip=lambda name: name[0] == "."))
    paths = [path for path in files if path.suffix.lower() in ENDINGS]
    if not paths:
        raise InputError(f"{folder} is a folder with no pictures ({', '.join(ENDINGS)}) in it.")
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        pages = [page for path in paths for page in pages_of(path)]
        size = _size(pages, side)
        pixels = _decoded(folder, pages, size)
    notes = _notes(pages, size, pixels)
    if others := [path.relative_to(folder) for path in sorted(set(files) - set(paths))]:
        notes.append(f"left out {len(others):,} other file(s): {listing(others, 3)}")
    relative = [page.path.relative_to(folder) for page in pages]
    return Pictures(pixels, relative, tuple(f"{folder}: {note}." for note in notes))


def resized(pictures: NDArray[Any], side: int) -> NDArray[Any]:
    """An array of pictures, cropped to their central squares and scaled, in its own layout."""
    image, size = ImageShape.of(pictures.shape[1:]), _square(side)
    assert image, "only pictures are resized"
    planes = image.unflatten(pictures)
    layout = ImageShape(image.channels, side, side, image.channels_last)
    result = np.empty((len(pictures), image.channels * side * side), pictures.dtype)
    for i, channels in enumerate(planes):
        scaled = np.stack([fitted_plane(plane, size) for plane in channels])
        result[i] = layout.flatten(
            scaled[None] if result.dtype.kind == "f" else scaled[None].round()
        )
    shape = (side, side, image.channels) if image.channels_last else (image.channels, side, side)
    return result.reshape(len(result), *shape[: pictures.ndim - 1])


def _size(pages: list[Page], side: int | None) -> Size:
    if side is not None:
        return _square(side)
    # The median, which no odd file can set. It is the size of most pictures, if they share one.
    sizes = sorted((page.size for page in pages), key=lambda size: (size[0] * size[1], size))
    usual = sizes[len(sizes) // 2]
    return usual if max(usual) <= LARGEST_KEPT else _square(min(DEFAULT_SIDE, *usual))


def _square(side: int) -> Size:
    if not 2 <= side <= LARGEST_SIDE:
        raise InputError(f"size is a side in pixels, from 2 to {LARGEST_SIDE:,}; got {side}.")
    return side, side


def _decoded(folder: Path, pages: list[Page], size: Size) -> NDArray[Any]:
    grey, types = all(page.grey for page in pages), {page.dtype for page in pages}
    shape = (len(pages), size[1], size[0], *[3] * (not grey))
    check_size(f"{folder}, at {size[0]} × {size[1]} pixels,", int(np.prod(shape)))
    # Among bytes, 16 bits are the same picture with finer steps.
    cut = types == {BYTE, np.dtype(np.uint16)}
    pixels = np.empty(shape, BYTE if cut else np.result_type(*types))

    def decode(part: NDArray[np.intp]) -> None:
        for i in part:
            own = pages[i].pixels(size, grey)
            own = own / 257 if cut and pages[i].dtype != BYTE else own
            pixels[i] = own.round() if own.dtype.kind == "f" != pixels.dtype.kind else own

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, np.array_split(np.arange(len(pages)), 64)))
    return pixels


def _notes(pages: list[Page], size: Size, pixels: NDArray[Any]) -> list[str]:
    kind = "colour" if pixels.ndim == 4 else "grey"
    counts = {
        "from further pages of a file": sum(page.number > 0 for page in pages),
        "cropped to the centre and scaled": sum(page.size != size for page in pages),
        "enlarged, and so blurred": sum(min(page.size) < min(size) for page in pages),
        "turned upright": sum(page.orientation in range(2, 9) for page in pages),
        "laid on white": sum(page.transparent for page in pages),
        "made colour from grey": sum(page.grey and pixels.ndim == 4 for page in pages),
        "cut from 16 bits to 8": sum(page.dtype.itemsize > pixels.itemsize for page in pages),
    }
    changes = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    return [f"read {len(pages):,} {kind} pictures at {size[0]} × {size[1]} pixels{changes}"]
