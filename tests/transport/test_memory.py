import subprocess
import sys

import numpy as np
import pytest

from reflowbench.errors import InputError
from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.memory import require_fit


def test_a_batch_that_cannot_fit_is_refused_with_its_size():
    points = np.zeros((2**21, 2))
    with pytest.raises(InputError, match=r"needs 16,384\.0 GiB"):
        sinkhorn(points, points)
    with pytest.raises(InputError, match=r"needs 32,768\.0 GiB"):
        assign(points, points, "scipy")


UNDER_ULIMIT = """
import resource
import numpy as np
import reflowbench as rb

resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
# 32,700 points are under the limit, but over what is left of it.
for solve, n in ((rb.sinkhorn, 50_000), (rb.sinkhorn, 32_700), (rb.assign, 2**21)):
    try:
        solve(np.zeros((n, 2)), np.zeros((n, 2)))
    except Exception as error:
        print(type(error).__name__, "Use a batch well under" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_address_space_gets_the_same_refusal():
    output = subprocess.check_output([sys.executable, "-c", UNDER_ULIMIT], text=True)
    assert output == "InputError True\n" * 3


def test_the_limit_is_exact():
    require_fit(2**14, 2**14, limit=2**30)
    with pytest.raises(InputError, match="under 16,384"):
        require_fit(2**14, 2**14 + 1, limit=2**30)
