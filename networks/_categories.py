"""One-hot coordinates, and the flow that lands on their corners."""

from typing import Any

import torch
from torch import Tensor, nn

from reflowbench.dataio.transforms import HOT
from reflowbench.networks._gaussian_fit import stretching
from reflowbench.networks._layers import Head, zeroed
from reflowbench.plugins.network import Examples

# Categories end in clouds of this sd around their corners, so the field is finite at t = 1.
BLUR = 0.01
# A one-step model must pick a category from the noise alone, which takes steep logits.
LOGIT_GAIN = 4.0
# A wrong category is a far larger squared error than a blurred number, and would take up the
# shared layers. They get this share of its gradient, as under a loss that weighs it less:
# least at t = 0, where one step must pick them, and more later, where they depend on each other.
FIRST_WEIGHT, LATER_WEIGHT = 0.1, 0.6
# So that these few weights reach 1 within a short run.
TRUST_GAIN, ONSET_GAIN = 2.0, 4.0
# Each category that hints at the others costs a logarithm for every label of every row.
MOST_HINTS = 4096


class Categories(nn.Module):
    """The exact flow of each category alone, whose logits the network corrects."""

    members: Tensor
    moments: Tensor
    prior: Tensor
    lift: Tensor

    def __init__(self, sizes: list[int], width: int) -> None:
        super().__init__()
        self.sizes = sizes
        self.head = zeroed(nn.Linear(width, sum(sizes) + len(sizes)))
        # Not 0, or a method that trains only at t = 0 would get no gradient.
        self.onset = nn.Parameter(torch.full((2 * sum(sizes),), 0.2 / ONSET_GAIN))
        self.hinting = sizes[: max(MOST_HINTS // sum(sizes), 1)]
        self.trust = nn.Parameter(torch.zeros(len(self.hinting) * len(sizes)))
        members = torch.eye(len(sizes)).repeat_interleave(torch.tensor(sizes), 1)
        self.register_buffer("members", members, persistent=False)
        self.register_buffer("moments", torch.tensor([[1], [0], [BLUR**2]]))
        self.register_buffer("prior", torch.zeros(sum(sizes)))
        self.register_buffer("lift", torch.ones(sum(self.hinting), sum(sizes)))

    def fit(self, examples: Examples) -> None:
        held = (examples.target(8192, examples.rng) > HOT / 2).float()
        shares = held.mean(0).clamp_min(1e-4)
        self.prior.copy_(shares.log())
        # How much more often than by chance two labels share a row.
        first = len(self.lift)
        lift = (held[:, :first].T @ held + 0.5) / (len(held) * shares[:first].outer(shares) + 0.5)
        self.lift.copy_(lift.masked_fill(self.members[:, :first].T @ self.members > 0, 1))
        self.moments.add_(examples.path_noise**2)

    def forward(self, x: Tensor, t: Tensor, step: Tensor | None) -> tuple[Tensor, Head]:
        inverse_sd, gain = stretching(self.moments, t, step)
        evidence = torch.addcmul(self.prior, x, HOT * t * inverse_sd**2)
        alone = self._softmax(evidence)

        def finish(hidden: Tensor) -> Tensor:
            hidden = (
                _Damped.apply(hidden, FIRST_WEIGHT + LATER_WEIGHT * t) if self.training else hidden
            )
            shift, sharpness = self.head(hidden).split(self.members.shape[::-1], 1)
            # Random pairs need no correction at t = 0. The loss hardly minds one there, but it
            # would change the shares of rare labels. Other pairs and conditions learn their onset.
            of_shift, of_sharpness = (t + (1 - t) * ONSET_GAIN * self.onset).chunk(2, 1)
            steep = LOGIT_GAIN * of_sharpness * (sharpness @ self.members) * x
            end = HOT * self._softmax(evidence + self._hints(alone) + of_shift * shift + steep)
            return end + gain * inverse_sd * (x - t * end)

        return HOT * (alone - self.prior.exp()), finish

    def _hints(self, alone: Tensor) -> Tensor:
        """What other categories say of each label by Bayes' rule, as far as each is trusted."""
        chances = alone[:, : len(self.lift)].split(self.hinting, 1)
        each = zip(chances, self.lift.split(self.hinting), strict=True)
        said = torch.stack([own @ lift for own, lift in each], 1).log()
        return (said * (TRUST_GAIN * self.trust.view(len(self.hinting), -1) @ self.members)).sum(1)

    def _softmax(self, logits: Tensor) -> Tensor:
        top = torch.cat([x.amax(1, keepdim=True) for x in logits.detach().split(self.sizes, 1)], 1)
        # An underflowing exp is many times slower.
        weights = (logits - top @ self.members).clamp_min(-30).exp()
        return weights / (weights @ self.members.T @ self.members)


class _Damped(torch.autograd.Function):
    """The identity, but for the gradient that it hands back."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, _: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], _: Tensor) -> None:
        ctx.save_for_backward(inputs[1])
        ctx.save_for_forward(inputs[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * gradient, None

    @staticmethod
    def jvp(_: object, tangent: Tensor, __: Tensor) -> Tensor:
        return tangent
