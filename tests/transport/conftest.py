import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def clusters(rng):
    """Draws points of a given shape around eight centres on a circle of radius 5."""

    def draw(*shape, sd=1.0):
        angle = rng.integers(8, size=shape) * np.pi / 4
        centres = 5 * np.stack([np.cos(angle), np.sin(angle)], axis=-1)
        return centres + sd * rng.normal(size=(*shape, 2))

    return draw
