"""The forms of input that every solver takes, and the input that they all refuse."""

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array, csr_matrix

from reflowbench.errors import InputError
from reflowbench.transport.assignment import assign
from reflowbench.transport.entropic import sinkhorn
from reflowbench.transport.stable import stable_match

ORDER = [2, 0, 3, 1]
POINTS = np.array([[0, 1], [10, 30], [40, 2], [90, 100]])
INVERSE = np.argsort(ORDER).tolist()
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def drawn(x0, x1, **options):
    coupling = sinkhorn(x0, x1, 0.001, **options)
    return coupling.draw(np.full(coupling.plan.shape[:-1], 0.5))


pytestmark = pytest.mark.parametrize("pair", [assign, stable_match, drawn])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "u1", "i8"])
def test_numpy_in_numpy_out(pair, dtype):
    x0 = np.asfortranarray(POINTS.astype(dtype))
    x1 = POINTS[ORDER].astype(dtype)
    x1.flags.writeable = False
    indices = pair(x0, x1)
    assert (type(indices), indices.dtype, indices.tolist()) == (np.ndarray, np.int64, INVERSE)
    np.testing.assert_array_equal(x0, POINTS)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize(
    "dtype", [torch.half, torch.bfloat16, torch.float, torch.double, torch.int]
)
def test_torch_in_torch_out(pair, dtype, device):
    x0 = torch.tensor(POINTS.T.copy(), dtype=dtype, device=device).T
    indices = pair(x0.requires_grad_(dtype.is_floating_point), x0[ORDER])
    assert (indices.device, indices.dtype, indices.tolist()) == (x0.device, torch.int64, INVERSE)


@pytest.mark.parametrize("shape", [(), (1,), (4, 4), (8, 3), (3, 5, 5)])
def test_the_first_axis_is_the_batch_unless_stacked(pair, shape, rng):
    items = rng.normal(size=(4, *shape))
    assert pair(items, items[ORDER]).tolist() == INVERSE
    stacks = np.stack([items, items]), np.stack([items[ORDER], items])
    assert pair(*stacks, stacked=True).tolist() == [INVERSE, [0, 1, 2, 3]]
    with pytest.raises(InputError, match="a stack of batches"):
        pair(np.zeros(4), np.zeros(4), stacked=True)


@pytest.mark.parametrize("make", [csr_matrix, coo_array, lambda x: torch.tensor(x).to_sparse()])
def test_sparse_points_are_points(pair, make):
    assert pair(make(POINTS), make(POINTS[ORDER])).tolist() == INVERSE


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_located(pair, value):
    good, bad = np.zeros((2, 3, 6, 2))
    bad[2, 4, 1] = value
    with pytest.raises(InputError, match=r"x0 .* row 4\."):
        pair(bad[2], good[2])
    with pytest.raises(InputError, match=r"x1 .* row 4 of problem 2"):
        pair(good, bad, stacked=True)


@pytest.mark.parametrize(
    ("x0", "x1", "message"),
    [
        (1.0, 2.0, "a batch of points"),
        (np.zeros((0, 2)), np.zeros((0, 2)), "no empty axis"),
        (np.zeros((3, 2)), np.zeros((3, 4)), "must agree"),
        (np.zeros((2, 3, 2)), np.zeros((3, 2)), "must agree"),
        (np.eye(2) * 1j, np.eye(2), "real numbers"),
        ([[1, 2], [3]], np.eye(2), "rectangular"),
    ],
)
def test_unusable_arrays_are_refused(pair, x0, x1, message):
    with pytest.raises(InputError, match=message):
        pair(x0, x1)
