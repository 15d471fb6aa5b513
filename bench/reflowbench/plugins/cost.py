"""Feature maps: the space of an OT coupling's cost, or the one that samples are scored in."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from reflowbench.estimators.robust import principal_axes
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.dataset import Dataset


class Cost(Plugin):
    """The cost ‖f(x0) - f(x1)‖² of a feature map f. Implement `features`."""

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        """(n, d) -> (n, any). `fitted` is what `fit` returned."""
        raise NotImplementedError(f"{self.name} must define features(self, x, fitted).")

    def fit(self, x1: Tensor) -> dict[str, Tensor]:
        """Learn the map from the training targets."""
        return {}

    def fitted_to(self, x1: Tensor, dataset: Dataset) -> dict[str, Tensor]:
        """What methods and the score call: `fit`, unless the map needs the data set."""
        return self.fit(x1)

    def embed(self, batches: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        """`features` of a stack of batches, (k, n, d) -> (k, n, any)."""
        return self.features(batches.flatten(0, 1), fitted).unflatten(0, batches.shape[:2])


class SquaredEuclidean(Cost):
    """Squared distance between the raw points."""

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        return x


class Cosine(Cost):
    """Twice one minus the cosine of the angle at the origin."""

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        return torch.nn.functional.normalize(x, dim=1)


class Whitened(Cost):
    """Mahalanobis distance under the targets' covariance, without the axes that do not vary."""

    def fit(self, x1: Tensor) -> dict[str, Tensor]:
        variances, axes = principal_axes(x1)
        varying = variances > 1e-6 * variances[0]
        return {"projection": axes * torch.where(varying, variances.rsqrt(), 0)}

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        return x @ fitted["projection"]


class Pca(Cost):
    """Squared distance along the targets' top k principal components."""

    k: PositiveInt = 8

    def fit(self, x1: Tensor) -> dict[str, Tensor]:
        return {"projection": principal_axes(x1)[1][:, : self.k]}

    def features(self, x: Tensor, fitted: dict[str, Tensor]) -> Tensor:
        return x @ fitted["projection"]
