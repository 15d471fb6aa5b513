from types import SimpleNamespace

import pytest
import torch

from reflowbench.datasets._photographs import PHOTOGRAPHS, crops, tiles
from reflowbench.datasets.mnist import FashionMnist


@pytest.fixture(scope="session")
def fashion():
    if not FashionMnist.system_folder.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    data = FashionMnist()
    return SimpleNamespace(data=data, labelled=FashionMnist(labels=True).splits[1]["train"])


@pytest.fixture(scope="session")
def colour_patches():
    """6,000 patches as bytes, (n, 16, 16, 3), and the photograph that each is from."""
    patches = [crops(tiles(name).train, 16, 16, 3000) for name in PHOTOGRAPHS]
    pixels = (127.5 * (torch.cat(patches) + 1)).round().byte().numpy()
    return pixels, torch.arange(2).repeat_interleave(3000).numpy()
