"""Pictures kept as they came, a byte a pixel if they were bytes, and encoded when drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reflowbench.dataio.codec import Codec


@dataclass(frozen=True, eq=False)
class Packed:
    """Stands for points (n, d): indexing its rows gives a float32 tensor."""

    values: NDArray[Any]
    """(n, d), in the user's units."""
    codec: Codec

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        values = self.values[rows if isinstance(rows, slice) else rows.numpy(force=True)]
        if values.dtype == np.uint8:
            return torch.from_numpy(self._levels[values])
        return torch.from_numpy(self.codec.encode(values.reshape(-1, *self.codec.shape)))

    @cached_property
    def _levels(self) -> NDArray[np.float32]:
        """Each byte's encoding, which all pixels share."""
        (pixel,) = self.codec.columns
        return pixel.transform.transform(np.arange(256.0))[:, 0].astype(np.float32)

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))
