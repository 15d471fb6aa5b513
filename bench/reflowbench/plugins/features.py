"""Feature maps of pictures. Each can be the space that samples are scored in, or an OT cost."""

from dataclasses import astuple
from functools import cache
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from reflowbench.core.randomness import stream
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.table import listing
from reflowbench.errors import InputError
from reflowbench.plugins.cost import Cost, SquaredEuclidean
from reflowbench.plugins.dataset import Dataset

Fitted = dict[str, Tensor]

PIXELS_AT_ONCE = 2**16
FITTED_IMAGES = 512
PATCH, GRID = 5, 4
# Of pixels in [0, 1]: whitening does not magnify what varies by less than this.
FAINT = 0.05
# Weaker answers than this count as none: the eye does not see them either.
UNSEEN = 0.25
IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Features(Cost):
    """A feature map of pictures. Implement `of_images`."""

    def of_images(self, images: Tensor, fitted: Fitted) -> Tensor:
        """(n, C, H, W) -> (n, any). The training pictures span [0, 1]."""
        raise NotImplementedError(f"{self.name} must define of_images(self, images, fitted).")

    def fit_images(self, images: Tensor) -> Fitted:
        """Learn the map from some training pictures."""
        return {}

    def fitted_to(self, x1: Tensor, dataset: Dataset) -> Fitted:
        if not (image := ImageShape.of(dataset.image_shape())):
            raise InputError(f"{self.name} takes pictures, and {dataset.name} has none.")
        some = x1[:FITTED_IMAGES]
        frame = {"shape": torch.tensor(astuple(image)), "span": torch.stack([*some.aminmax()])}
        return frame | self.fit_images(_images(some, frame))

    def features(self, x: Tensor, fitted: Fitted) -> Tensor:
        parts = x.split(max(PIXELS_AT_ONCE // x.shape[1], 16))
        return torch.cat([self.of_images(_images(part, fitted), fitted) for part in parts])


def _images(x: Tensor, fitted: Fitted) -> Tensor:
    low, high = fitted["span"]
    return ImageShape(*fitted["shape"].tolist()).unflatten((x - low) / (high - low))


class PatchFeatures(Features):
    """How strongly each part of a picture answers to training patches, at every scale.

    It needs no labels and no download: the filters are whitened patches of the training pictures.
    """

    filters: PositiveInt = 32

    def fit_images(self, images: Tensor) -> Fitted:
        filters = {f"filters{i}": _filters(x, self.filters) for i, x in enumerate(_pyramid(images))}
        spreads = [group.var(0).sum().sqrt() for group in _groups(images, filters)]
        return filters | {"spreads": torch.stack(spreads).clamp_min(1e-6)}

    def of_images(self, images: Tensor, fitted: Fitted) -> Tensor:
        # Every group has the same say.
        groups = zip(_groups(images, fitted), fitted["spreads"], strict=True)
        return torch.cat([group / spread for group, spread in groups], 1)


def _groups(images: Tensor, filters: Fitted) -> list[Tensor]:
    """The answers at each scale, and then the coarse colours, which no filter sees."""
    levels = _pyramid(images)
    answers = [_answers(scaled, filters[f"filters{i}"]) for i, scaled in enumerate(levels)]
    return [*answers, functional.adaptive_avg_pool2d(levels[-1], GRID).flatten(1)]


def _pyramid(images: Tensor) -> list[Tensor]:
    levels = [images]
    while min(levels[-1].shape[2:]) >= 2 * PATCH:
        levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
    return levels


def _padded(images: Tensor) -> Tensor:
    return functional.pad(images, [PATCH // 2] * 4, mode="replicate")


def _filters(images: Tensor, count: int) -> Tensor:
    """Whitened patches of unit length, drawn in proportion to how much is in them."""
    rng, windows = stream("filters"), _padded(images).unfold(2, PATCH, 1).unfold(3, PATCH, 1)
    n, y, x = (torch.randint(windows.shape[i], (8192,), generator=rng) for i in (0, 2, 3))
    patches = windows[n, :, y, x].flatten(1).double()
    patches = patches - patches.mean(0)
    variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    whiten = axes * (variances.clamp_min(0) + FAINT**2).rsqrt()
    white = patches @ whiten
    chosen = (white.norm(dim=1).cpu() + 1e-9).multinomial(count, True, generator=rng)
    filters = functional.normalize(white[chosen], dim=1) @ whiten.T
    planes = filters.float().view(count, -1, PATCH, PATCH)
    # Brightness and colour would drown the edges and the texture.
    return planes - planes.mean((2, 3), keepdim=True)


def _answers(images: Tensor, filters: Tensor) -> Tensor:
    """Each filter's mean rectified answer on a coarse grid, as a logarithm."""
    padded = _padded(images).contiguous(memory_format=torch.channels_last)
    answers = functional.conv2d(padded, filters).sub_(UNSEEN).relu_()
    rows, columns = (min(GRID, max(side // 3, 1)) for side in images.shape[2:])
    return functional.adaptive_avg_pool2d(answers, (rows, columns)).add_(0.05).log_().flatten(1)


class Pretrained(Features):
    """The pooled output of a Hugging Face vision model, on pictures scaled to `size` pixels."""

    model: str = "microsoft/resnet-18"
    size: PositiveInt = 64

    def of_images(self, images: Tensor, fitted: Fitted) -> Tensor:
        if images.shape[1] not in (1, 3):
            raise InputError(f"{self.name} takes 1 or 3 channels, not {images.shape[1]}.")
        mean, sd = (images.new_tensor(x).view(3, 1, 1) for x in (IMAGENET_MEAN, IMAGENET_SD))
        scaled = functional.interpolate(images, self.size, mode="bilinear", antialias=True)
        return _model(self.model, images.device)((scaled - mean) / sd).pooler_output.flatten(1)

    def fit_images(self, images: Tensor) -> Fitted:
        # Loaded here, so that loading is never mistaken for the cost of a batch.
        _model(self.model, images.device)
        return {}


class Dinov2(Pretrained):
    """The class token of the small DINOv2."""

    model: str = "facebook/dinov2-small"
    size: PositiveInt = 112


@cache
def _model(name: str, device: torch.device) -> Any:
    try:
        from transformers import AutoModel
    except ImportError as error:
        raise InputError(
            "Pretrained features need the extra: pip install '.[pretrained]'."
        ) from error
    try:
        model, loaded = AutoModel.from_pretrained(name, output_loading_info=True)
    except OSError as error:
        raise InputError(f"Cannot load the model {name}: {error}") from error
    if missing := sorted(loaded["missing_keys"]):
        raise InputError(
            f"The model {name} has no weights for {listing(missing, 3)}, so its features would be "
            "random. Take one that was saved with its pooler, such as facebook/dinov2-small."
        )
    return model.to(device, torch.float32).eval().requires_grad_(False)


def default_features(dataset: Dataset) -> Cost:
    return PatchFeatures() if dataset.is_pictures else SquaredEuclidean()
