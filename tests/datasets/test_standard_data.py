"""The standard tables, on stand-in files, and the simulators, against their definitions."""

import gzip
import hashlib

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

from reflowbench.core.randomness import stream
from reflowbench.datasets.colors import Colors
from reflowbench.datasets.digits import Digits
from reflowbench.datasets.patches import Patches
from reflowbench.datasets.posteriors import GaussianMixture, Slcp, TwoMoons
from reflowbench.datasets.standard_tables import Adult
from reflowbench.errors import InputError
from reflowbench.estimators.classifier import Classifier
from reflowbench.estimators.draw import Draw


def simulated(task, *theta):
    return task().simulate(torch.tensor(theta).expand(40000, -1), stream(0)).double().numpy()


def test_two_moons_lie_on_a_half_circle():
    offsets = simulated(TwoMoons, -0.6, 0.2) - [0.25 - 0.4 / 2**0.5, 0.8 / 2**0.5]
    radii = np.hypot(*offsets.T)
    assert [radii.mean(), radii.std()] == pytest.approx([0.1, 0.01], rel=0.02)
    assert offsets.mean(0) == pytest.approx([0.2 / np.pi, 0], abs=0.002)


def test_both_axes_of_the_mixture_share_their_component():
    squares = ((simulated(GaussianMixture, 3.0, -7.0) - [3, -7]) ** 2).sum(1)
    assert (squares < 0.1).mean() == pytest.approx(1 - (np.exp(-0.05) + np.exp(-5)) / 2, abs=0.01)


def test_slcp_draws_four_independent_points():
    x = simulated(Slcp, 1.0, -2.0, 1.2, -0.8, 0.5)
    sds, rho = np.array([1.44, 0.64]), np.tanh(0.5)
    one = np.outer(sds, sds) * [[1, rho], [rho, 1]]
    assert x.mean(0) == pytest.approx([1, -2] * 4, abs=0.03)
    assert np.cov(x.T) == pytest.approx(np.kron(np.eye(4), one), abs=0.05)
    task = Slcp(simulations=200)
    assert (task.dimension, task.condition_width, task.default_network()) == (5, 8, "tabular")


def test_a_standard_table_is_read_from_a_folder_and_checked(tmp_path, monkeypatch):
    row = "{}, ?, {}, HS-grad, 9, Widowed, Sales, Wife, White, {}, 0, 0, 40, Peru, >50K.\n"
    rows = [row.format(20 + i % 9, i**3, ["Male", "Female"][i % 2]) for i in range(80)]
    content = "".join(["|1x3 Cross validator\n", *rows]).encode()
    (tmp_path / "adult.data.gz").write_bytes(gzip.compress(content))
    with pytest.raises(InputError, match="checksum differs"):
        Adult(folder=tmp_path).load()
    monkeypatch.setattr(Adult, "checksums", {"adult.data": hashlib.md5(content).hexdigest()})
    data = Adult(folder=tmp_path)
    back = data.codec().frame(data.restore(data.target(52, stream(0))).numpy())
    assert (back.shape[1], set(back["sex"]), set(back["income"])) == (
        15,
        {"Male", "Female"},
        {">50K"},
    )


def test_the_parts_of_colors_are_alike():
    for split in Colors().splits:
        for channel in range(3):
            assert ks_2samp(split.validation[:, channel], split.heldout[:, channel]).pvalue > 0.001


@pytest.mark.parametrize("dataset", [Colors(), Digits(), Patches(dim=16)], ids=str)
def test_real_pixels_that_are_moved_by_a_hair_still_pass_for_real(dataset):
    rng, (_, split) = stream("hair"), dataset.splits
    train, real = (x[torch.randperm(len(x), generator=rng)] for x in (split.train, split.heldout))
    moved = real[::2] + 1e-4 * torch.randn(real[::2].shape, generator=rng)
    auc, error = Classifier(Draw(train), dataset.snap).auc(Draw(moved), Draw(real[1::2]))
    assert abs(auc - 0.5) < 3 * error
