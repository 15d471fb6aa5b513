"""One picture of a file. Pillow reads bytes, but would clip or cut deeper values."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from reflowbench.errors import InputError

Size = tuple[int, int]
"""Width and height."""

TIFF = (".tif", ".tiff")
NETPBM = (".pbm", ".pgm", ".ppm")
ENDINGS = (".png", ".jpg", ".jpeg", ".avif", ".bmp", ".gif", ".jp2", ".webp", *TIFF, *NETPBM)
BYTE = np.dtype(np.uint8)


class Page(NamedTuple):
    path: Path
    number: int
    stored_size: Size
    dtype: np.dtype[Any]
    grey: bool
    transparent: bool
    orientation: int

    @property
    def size(self) -> Size:
        return self.stored_size[::-1] if self.orientation in (5, 6, 7, 8) else self.stored_size

    def pixels(self, size: Size, grey: bool) -> NDArray[Any]:
        """Upright, on white and at that size: (H, W), or (H, W, 3)."""
        with _blamed_on(self.path):
            if self.dtype == BYTE:
                return self._bytes(size, grey)
            stored = _upright(np.atleast_3d(self._deep()), self.orientation)
        colours = stored[..., : 1 if self.grey else 3]
        if self.transparent and self.dtype.kind == "u":
            white = np.iinfo(self.dtype).max
            colours = white - (white - colours) * (stored[..., -1:] / white)
        planes = np.dstack([fitted_plane(plane, size) for plane in np.moveaxis(colours, 2, 0)])
        return planes[..., 0] if grey else np.broadcast_to(planes, (*size[::-1], 3))

    def _bytes(self, size: Size, grey: bool) -> NDArray[np.uint8]:
        with Image.open(self.path) as picture:
            picture.seek(self.number)
            # A JPEG decodes several times faster at a fraction of its size.
            picture.draft(None, (4 * max(size), 4 * max(size)))
            picture.load()
            upright = ImageOps.exif_transpose(picture)
        if upright.has_transparency_data:
            # What lies under a transparent pixel is arbitrary.
            white = Image.new("RGBA", upright.size, "white")
            upright = Image.alpha_composite(white, upright.convert("RGBA"))
        return np.asarray(_fitted(upright.convert("L" if grey else "RGB"), size))

    def _deep(self) -> NDArray[Any]:
        import imagecodecs
        import tifffile

        if self.path.suffix.lower() in TIFF:
            with tifffile.TiffFile(self.path) as file:
                page = file.pages[self.number]
                return np.moveaxis(page.asarray(), 0, 2) if page.axes == "SYX" else page.asarray()
        if self.path.suffix.lower() == ".png":
            return imagecodecs.png_decode(self.path.read_bytes())
        with Image.open(self.path) as picture:
            return np.asarray(picture)


def pages_of(path: Path) -> list[Page]:
    """Every page of a TIFF but its thumbnails, and the first picture of any other file."""
    with _blamed_on(path):
        if path.suffix.lower() in TIFF:
            return list(_tiff_pages(path))
        with Image.open(path) as picture:
            stored = picture.mode + "".join(str(tile[3]) for tile in picture.tile[:1])
            deep = picture.mode[0] == "I" or (picture.format == "PNG" and ";16" in stored)
            return [
                Page(
                    path,
                    0,
                    picture.size,
                    np.dtype(np.uint16) if deep else BYTE,
                    picture.mode[0] in "1LI" or "LA;16" in stored,
                    picture.has_transparency_data,
                    picture.getexif().get(ExifTags.Base.Orientation, 1),
                )
            ]


def fitted_plane(plane: NDArray[Any], size: Size) -> NDArray[Any]:
    if plane.shape == size[::-1]:
        return plane
    return np.asarray(_fitted(Image.fromarray(plane.astype(np.float32)), size))


def _tiff_pages(path: Path) -> Iterator[Page]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it has no page")
        for number, page in enumerate(own.aspage() for own in file.pages):
            if not (number and page.is_reduced):
                yield Page(
                    path,
                    number,
                    (page.imagewidth, page.imagelength),
                    np.dtype(page.dtype) if page.bitspersample > 8 else BYTE,
                    page.samplesperpixel < 3 and page.photometric != tifffile.PHOTOMETRIC.PALETTE,
                    any(page.extrasamples),
                    int(page.tags.valueof("Orientation", 1)),
                )


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    turned = turned[::-1] if orientation in (3, 4, 7, 8) else turned
    return turned[:, ::-1] if orientation in (2, 3, 6, 7) else turned


def _fitted(picture: Image.Image, size: Size) -> Image.Image:
    # This filter never overshoots, so values stay within their range.
    return (
        picture if picture.size == size else ImageOps.fit(picture, size, Image.Resampling.BILINEAR)
    )


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise InputError(
            f"{path} has more than {limit} million pixels, which is the limit. Scale it down."
        ) from error
    except (OSError, ValueError, SyntaxError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read as a picture ({error}). Mend or remove it."
        ) from error
