import numpy as np
import pytest

from reflowbench.errors import InputError
from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.memory import require_fit


@pytest.mark.parametrize("solve", [assign, sinkhorn])
def test_a_batch_that_cannot_fit_is_refused_with_its_size(solve):
    points = np.zeros((2**21, 2))
    with pytest.raises(InputError, match=r"needs 16,384\.0 GiB"):
        solve(points, points)


def test_the_limit_is_exact():
    require_fit(2**14, 2**14, limit=2**30)
    with pytest.raises(InputError, match="under 16,384"):
        require_fit(2**14, 2**14 + 1, limit=2**30)
