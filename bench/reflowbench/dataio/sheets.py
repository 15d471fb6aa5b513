"""Generated pictures as PNG files: one sheet of them all, or one file each."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.images import ImageShape
from reflowbench.errors import InputError

MOST_ON_A_SHEET = 4096
# On a sheet, small pictures are enlarged by a whole factor to about this many pixels a side.
SHOWN_SIDE = 64
GUTTER = 2
# Whole numbers that stay below this, as in a mask, are levels and no bytes.
DIMMEST = 32


def require_pictures(codec: Codec) -> ImageShape:
    image = ImageShape.of(codec.shape)
    if image is None or image.channels not in (1, 3):
        raise InputError(
            f"Samples of shape {codec.shape} are no grey or colour pictures, so they cannot be "
            "written as PNG. End the name with .csv, .tsv, .parquet or .npy."
        )
    return image


def as_bytes(samples: NDArray[Any], codec: Codec) -> NDArray[np.uint8]:
    """(n, H, W) or (n, H, W, 3). Other values than bytes are stretched over their range."""
    pictures = require_pictures(codec).for_display(samples)
    assert pictures is not None
    low, high = np.nanquantile(pictures, [0.001, 0.999])
    ranges = {(own.least, own.most) for c in codec.columns if (own := c.numbers) and own.grid}
    if len(ranges) == 1:
        ends = zip(ranges.pop(), (low, high), strict=True)
        low, high = (end if np.isfinite(end) else seen for end, seen in ends)
    if codec.holds_bytes and high > DIMMEST:
        low, high = 0, 255
    return (
        (255.0 * (np.nan_to_num(pictures) - float(low)) / ((high - low) or 1))
        .clip(0, 255)
        .round()
        .astype(np.uint8)
    )


def sheet(pictures: NDArray[np.uint8], columns: int | None = None) -> Image.Image:
    if len(pictures) > MOST_ON_A_SHEET:
        raise InputError(
            f"A sheet holds {MOST_ON_A_SHEET:,} pictures at most. Write a folder or an .npy file."
        )
    columns = columns or math.ceil(math.sqrt(len(pictures)))
    zoom = max(SHOWN_SIDE // max(pictures.shape[1:3]), 1)
    tiles = [Image.fromarray(x.repeat(zoom, 0).repeat(zoom, 1)) for x in pictures]
    across, down = (side + GUTTER for side in tiles[0].size)
    size = columns * across + GUTTER, math.ceil(len(tiles) / columns) * down + GUTTER
    whole = Image.new(tiles[0].mode, size, "grey")
    for i, tile in enumerate(tiles):
        whole.paste(tile, (GUTTER + i % columns * across, GUTTER + i // columns * down))
    return whole
