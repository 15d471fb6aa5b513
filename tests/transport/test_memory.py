import subprocess
import sys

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


UNDER_ULIMIT = """
import resource
import numpy as np
import reflowbench as rb

resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
for solve in (rb.assign, rb.sinkhorn):
    for n in (50_000, 32_700):  # the second is under the limit, but over what is left of it
        try:
            solve(np.zeros((n, 2)), np.zeros((n, 2)))
        except Exception as error:
            print(type(error).__name__, "Use a batch well under" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_address_space_gets_the_same_refusal():
    output = subprocess.check_output([sys.executable, "-c", UNDER_ULIMIT], text=True)
    assert output == "InputError True\n" * 4


def test_the_limit_is_exact():
    require_fit(2**14, 2**14, limit=2**30)
    with pytest.raises(InputError, match="under 16,384"):
        require_fit(2**14, 2**14 + 1, limit=2**30)
