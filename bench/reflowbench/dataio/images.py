"""Where a picture's channels, rows and columns lie in a flat point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# A picture with a side this short or shorter is served as well by the defaults for vectors.
TINY = 8


@dataclass(frozen=True)
class ImageShape:
    """Its methods take numpy arrays and torch tensors alike."""

    channels: int
    height: int
    width: int
    channels_last: bool = True

    @classmethod
    def of(cls, shape: Sequence[int] | None) -> "ImageShape | None":
        """From (H, W), (H, W, C) or (C, H, W). The shorter end is the channels."""
        if shape is None or len(shape) not in (2, 3):
            return None
        first, middle, last = (*shape, 1)[:3]
        return cls(last, first, middle) if last <= first else cls(first, middle, last, False)

    @property
    def is_tiny(self) -> bool:
        return min(self.height, self.width) <= TINY

    def unflatten[Array: Any](self, x: Array) -> Array:
        """(n, ...) -> (n, C, H, W), as a view."""
        if not self.channels_last:
            return x.reshape(len(x), self.channels, self.height, self.width)
        rows = x.reshape(len(x), self.height, self.width, self.channels)
        return rows.swapaxes(1, 3).swapaxes(2, 3)

    def flatten[Array: Any](self, images: Array) -> Array:
        """(n, C, H, W) -> (n, d)."""
        ordered = images.swapaxes(2, 3).swapaxes(1, 3) if self.channels_last else images
        return ordered.reshape(len(images), -1)

    def for_display[Array: Any](self, x: Array) -> Array | None:
        """(n, ...) -> grey (n, H, W) or colour (n, H, W, 3); None for other channel counts."""
        pictures = self.unflatten(x).swapaxes(2, 3).swapaxes(1, 3)
        return {1: pictures[..., 0], 3: pictures}.get(self.channels)
