"""Read a folder of picture files into one array, and crop and scale pictures."""

import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from reflowbench.core.folders import files_under
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.table import check_size, listing
from reflowbench.errors import InputError

Size = tuple[int, int]
"""Width and height."""

ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
# With no size given, pictures up to the first keep their own, and larger ones get the second.
LARGEST_KEPT, DEFAULT_SIDE = 64, 32
LARGEST_SIDE = 1024
DEEP_MODES = ("I;16", "I;16B", "I;16L", "I")
GREY_MODES = ("1", "L", "LA", *DEEP_MODES)


@dataclass(frozen=True, eq=False)
class Pictures:
    pixels: NDArray[Any]
    """(n, H, W) or (n, H, W, 3); bytes, unless every file has 16 bits."""
    paths: list[Path]
    """From the folder."""
    notes: tuple[str, ...]


class _Header(NamedTuple):
    size: Size
    mode: str
    transparent: bool
    orientation: int


def read_folder(folder: Path, side: int | None) -> Pictures:
    files = list(files_under(folder, skip=lambda name: name[0] == "."))
    paths = [path for path in files if path.suffix.lower() in ENDINGS]
    if not paths:
        raise InputError(f"{folder} is a folder with no pictures ({', '.join(ENDINGS)}) in it.")
    headers = list(map(_header, paths))
    size = _size(Counter(header.size for header in headers), side)
    modes = {header.mode for header in headers}
    shape = (len(paths), size[1], size[0], *[3] * (not modes <= set(GREY_MODES)))
    check_size(f"{folder}, at {size[0]} × {size[1]} pixels,", int(np.prod(shape)))
    pixels = np.empty(shape, np.uint16 if modes <= set(DEEP_MODES) else np.uint8)

    def decode(part: NDArray[np.intp]) -> None:
        for i in part:
            pixels[i] = _decoded(paths[i], size, pixels)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, np.array_split(np.arange(len(paths)), 64)))
    notes = _notes(headers, size, pixels)
    if others := [path.relative_to(folder) for path in sorted(set(files) - set(paths))]:
        notes.append(f"left out {len(others):,} other file(s): {listing(others, 3)}")
    relative = [path.relative_to(folder) for path in paths]
    return Pictures(pixels, relative, tuple(f"{folder}: {note}." for note in notes))


def resized(pictures: NDArray[Any], side: int) -> NDArray[Any]:
    """An array of pictures, cropped to their central squares and scaled, in its own layout."""
    image, size = ImageShape.of(pictures.shape[1:]), _square(side)
    assert image, "only pictures are resized"
    planes = image.unflatten(pictures)
    layout = ImageShape(image.channels, side, side, image.channels_last)
    result = np.empty((len(pictures), image.channels * side * side), pictures.dtype)
    for i, channels in enumerate(planes):
        scaled = np.stack([_fitted_plane(plane, size) for plane in channels])
        result[i] = layout.flatten(
            scaled[None] if result.dtype.kind == "f" else scaled[None].round()
        )
    shape = (side, side, image.channels) if image.channels_last else (image.channels, side, side)
    return result.reshape(len(result), *shape[: pictures.ndim - 1])


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as a picture ({error}). Mend or remove it."
        ) from error


def _header(path: Path) -> _Header:
    with _opened(path) as picture:
        if picture.mode == "F":
            raise ValueError("its pixels are floats; save such pictures together as an .npy array")
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        width, height = picture.size
        size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
        return _Header(size, picture.mode, picture.has_transparency_data, orientation)


def _size(sizes: Counter[Size], side: int | None) -> Size:
    if side is not None:
        return _square(side)
    # Among equals the smallest, so that the order of the files does not matter.
    commonest = max(sorted(sizes), key=sizes.__getitem__)
    return commonest if max(commonest) <= LARGEST_KEPT else _square(min(DEFAULT_SIDE, *commonest))


def _square(side: int) -> Size:
    if not 2 <= side <= LARGEST_SIDE:
        raise InputError(f"size is a side in pixels, from 2 to {LARGEST_SIDE:,}; got {side}.")
    return side, side


def _decoded(path: Path, size: Size, like: NDArray[Any]) -> NDArray[Any]:
    with _opened(path) as picture:
        # A JPEG decodes several times faster at a fraction of its size.
        picture.draft(None, (4 * max(size), 4 * max(size)))
        upright = ImageOps.exif_transpose(picture)
        if upright.mode in DEEP_MODES:
            deep = _fitted_plane(np.asarray(upright).clip(0, 65535), size)
            levels = np.round(deep if like.dtype == np.uint16 else deep / 257)
            return levels[..., None] if like.ndim == 4 else levels
        if upright.has_transparency_data:
            # What lies under a transparent pixel is arbitrary.
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        return np.asarray(_fitted(upright.convert("RGB" if like.ndim == 4 else "L"), size))


def _fitted_plane(plane: NDArray[Any], size: Size) -> NDArray[np.float32]:
    return np.asarray(_fitted(Image.fromarray(plane.astype(np.float32)), size))


def _fitted(picture: Image.Image, size: Size) -> Image.Image:
    # This filter never overshoots, so values stay within their range.
    return (
        picture if picture.size == size else ImageOps.fit(picture, size, Image.Resampling.BILINEAR)
    )


def _notes(headers: list[_Header], size: Size, pixels: NDArray[Any]) -> list[str]:
    kind = "colour" if pixels.ndim == 4 else "grey"
    counts = {
        "cropped to the centre and scaled": sum(h.size != size for h in headers),
        "enlarged, and so blurred": sum(min(h.size) < min(size) for h in headers),
        "turned upright": sum(h.orientation in range(2, 9) for h in headers),
        "laid on white": sum(h.transparent for h in headers),
        "made colour from grey": sum(h.mode in GREY_MODES for h in headers) * (pixels.ndim == 4),
        "cut from 16 bits to 8": sum(h.mode in DEEP_MODES for h in headers)
        * (pixels.itemsize == 1),
    }
    changes = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    return [f"read {len(headers):,} {kind} pictures at {size[0]} × {size[1]} pixels{changes}"]
