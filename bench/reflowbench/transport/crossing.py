"""Whether pairing lines cross in the plane, for numpy arrays and torch tensors alike."""

from reflowbench.transport.clouds import Points


def lines_cross(a: Points, b: Points, c: Points, d: Points) -> Points:
    """Whether a → b crosses c → d, for points (..., 2). Lines that only share an end do not."""
    return (_side(a, b, c) * _side(a, b, d) < 0) & (_side(c, d, a) * _side(c, d, b) < 0)


def _side(start: Points, end: Points, point: Points) -> Points:
    line, offset = end - start, point - start
    return line[..., 0] * offset[..., 1] - line[..., 1] * offset[..., 0]
