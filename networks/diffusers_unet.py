from typing import Annotated, ClassVar

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from reflowbench import Inputs, Network
from reflowbench.core.precision import autocast
from reflowbench.errors import InputError
from reflowbench.plugins.network import Optimiser

# Diffusion models count time in steps, and their embeddings are made for this many.
TIME_STEPS = 1000


class DiffusersUnet(Network):
    """The papers' U-Net for CIFAR-10, as diffusers' UNet2DModel. It needs a GPU.

    Its four levels have 1, 2, 2 and 2 times `width` channels, with attention at the second.
    """

    width: Annotated[int, Field(gt=0, multiple_of=32)] = 128
    depth: PositiveInt = 2
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1

    takes_images: ClassVar[bool] = True
    default_batch: ClassVar[int] = 128
    default_optimiser: ClassVar[Optimiser] = "adam"

    def learning_rate(self, inputs: Inputs) -> float:
        return 2e-4

    def unsuited(self, inputs: Inputs) -> str | None:
        if inputs.conditions or inputs.step:
            return "diffusers_unet takes no condition or step length"
        if inputs.image and (inputs.image.height % 8 or inputs.image.width % 8):
            return "diffusers_unet needs sides that are multiples of 8"
        return None

    def build(self, inputs: Inputs) -> nn.Module:
        try:
            from diffusers import UNet2DModel
        except ImportError as error:
            raise InputError(f"{self.name} needs the extra: pip install '.[diffusers]'.") from error
        assert inputs.image
        return _Timed(
            UNet2DModel(
                in_channels=inputs.image.channels,
                out_channels=inputs.image.channels,
                block_out_channels=tuple(factor * self.width for factor in (1, 2, 2, 2)),
                down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
                up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
                layers_per_block=self.depth,
                attention_head_dim=64,
                dropout=self.dropout,
            )
        )


class _Timed(nn.Module):
    def __init__(self, unet: nn.Module) -> None:
        super().__init__()
        self.unet = unet

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        with autocast(x.device):
            return self.unet(x, TIME_STEPS * t[:, 0]).sample.float()
