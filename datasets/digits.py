import torch
from torch import Tensor

from reflowbench.plugins.dataset import FiniteDataset, Split


class Digits(FiniteDataset):
    """Noise to scikit-learn's 1,797 handwritten digits of 8 × 8 pixels; 30% are held out."""

    labels: bool = False

    def load(self) -> tuple[None, Split]:
        from sklearn.datasets import load_digits

        pixels, digits = map(torch.from_numpy, load_digits(return_X_y=True))
        return None, Split.at_random(pixels / 8 - 1, 0.3, digits if self.labels else None)

    def image_shape(self) -> tuple[int, int]:
        return 8, 8

    def units(self) -> str:
        return "pixel values scaled to [-1, 1]"

    def restore(self, x: Tensor) -> Tensor:
        return 8 * (x + 1).view(-1, 8, 8)

    def images(self, x: Tensor) -> Tensor:
        return (1 - self.restore(x) / 16).clamp(0, 1)
