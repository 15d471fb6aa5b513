import pytest
import torch
from scipy.spatial import KDTree

from reflowbench.core.randomness import stream
from reflowbench.estimators.neighbours import nearest_rows


@pytest.mark.parametrize("are_first_rows", [False, True])
def test_the_nearest_rows_are_scipys(are_first_rows):
    rows = torch.randn(5000, 6, generator=stream(0), dtype=torch.float64)
    points = rows[:3000] + 0.1 * (not are_first_rows)
    distances, indices = KDTree(rows).query(points, [1 + are_first_rows])
    ours = nearest_rows(points, rows, are_first_rows=are_first_rows)
    assert ours[0].numpy() == pytest.approx(distances.ravel())
    assert ours[1].tolist() == indices.ravel().tolist()
