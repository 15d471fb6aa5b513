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
    keys: NDArray[np.uint64] | None = None
    """One a row, where the values are few enough to need dequantising."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Tensor) -> Tensor:
        at = rows if isinstance(rows, slice) else rows.numpy(force=True)
        values, keys = self.values[at], None if self.keys is None else self.keys[at]
        if keys is None and values.dtype == np.uint8:
            return torch.from_numpy(self._levels[values])
        return torch.from_numpy(self.codec.encode(values.reshape(-1, *self.codec.shape), keys))

    @cached_property
    def _levels(self) -> NDArray[np.float32]:
        """Each byte's encoding, which all pixels share."""
        return self.codec.maps.take([0]).forward(np.arange(256.0)[:, None])[:, 0].astype(np.float32)

    @staticmethod
    def joined(parts: Sequence["Packed"]) -> "Packed":
        keys = [part.keys for part in parts if part.keys is not None]
        values = np.concatenate([part.values for part in parts])
        return replace(parts[0], values=values, keys=np.concatenate(keys) if keys else None)
