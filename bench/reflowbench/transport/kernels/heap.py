"""A binary heap in two arrays, with the least key first."""

import numpy as np

from reflowbench.transport.jit import Array, inline

_ONE = np.uint64(1)  # unsigned indices spare numba its check for negative ones


@inline
def push(keys: Array, items: Array, size: int, key: float, item: int) -> None:
    """Add an entry to a heap that has `size`."""
    place = np.uint64(size)
    while place:
        parent = (place - _ONE) >> _ONE
        if keys[parent] <= key:
            break
        keys[place], items[place] = keys[parent], items[parent]
        place = parent
    keys[place], items[place] = key, item


@inline
def replace_first(keys: Array, items: Array, size: int, key: float, item: int) -> None:
    """Put an entry in the place of the first, in a heap that has `size`."""
    place, child, end = np.uint64(0), _ONE, np.uint64(size)
    while child < end:
        child += np.uint64(keys[min(child + _ONE, end - _ONE)] < keys[child])
        if key <= keys[child]:
            break
        keys[place], items[place] = keys[child], items[child]
        place, child = child, child + child + _ONE
    keys[place], items[place] = key, item
