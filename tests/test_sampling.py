import numpy as np
import pandas as pd
import pytest

import reflowbench as rb
from reflowbench.errors import InputError, StoreError

MEANS, SDS = [1000, -5, 7], [10, 0.1, 0]
NETWORK = """
class Linear(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(dim))

    def forward(self, x, t):
        return self.shift.expand_as(x)
"""


@pytest.fixture
def trained(run_here, tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(MEANS, SDS, (2000, 3)), columns=list("abc")
    )
    frame.to_csv(tmp_path / "points.csv", index=False)
    methods = ["independent", "exact_ot(batch=[16,64])"]
    return run_here(datasets=rb.data(tmp_path / "points.csv"), methods=methods, steps=100).out


@pytest.mark.parametrize("solver", ["euler", "rk4", "dopri5"])
def test_samples_come_in_the_users_units_and_columns(solver, trained, tmp_path):
    rb.sample(trained, 4000, method="exact_ot(batch=64)", solver=solver, out=tmp_path / "new.csv")
    samples = pd.read_csv(tmp_path / "new.csv")
    assert list(samples) == list("abc")
    assert list(samples.mean()) == pytest.approx(MEANS, rel=3e-3)
    assert list(samples.std()) == pytest.approx(SDS, rel=0.08)


def test_trajectories_end_at_the_samples(trained):
    paths = rb.sample(trained, 5, method="independent", nfe=4, trajectories=True)
    assert paths.shape == (5, 5, 3)
    assert paths[:, -1] == pytest.approx(rb.sample(trained, 5, method="independent", nfe=4))


def test_an_unclear_or_stale_request_is_refused(trained, tmp_path):
    with pytest.raises(InputError, match=r"Choose one method of: .*batch=16.*batch=64"):
        rb.sample(trained, method="exact_ot")
    with pytest.raises(StoreError, match="seed 9"):
        rb.sample(trained, method="independent", seed=9)
    (pd.read_csv(tmp_path / "points.csv") * 2).to_csv(tmp_path / "points.csv", index=False)
    with pytest.raises(InputError, match="have changed"):
        rb.sample(trained, method="independent")


def test_a_users_module_can_be_the_network(run_here, write):
    options = {"plugins": write("net.py", NETWORK), "training": {"network": "linear"}}
    out = run_here(datasets="gaussian", steps=300, **options).out
    # A constant field can learn only the target's shift.
    samples = rb.sample(out, 8000)
    assert [*samples.mean(0), *samples.std(0)] == pytest.approx([1, 1, 1, 1], abs=0.06)
