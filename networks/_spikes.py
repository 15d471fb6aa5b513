"""Spikes, which are numbers that many rows share, and the flow that lands on them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reflowbench.dataio.transforms import HOT
from reflowbench.networks._gaussian_fit import stretching
from reflowbench.networks._layers import zeroed
from reflowbench.plugins.network import Examples

# The columns share so many parts, since each costs an exponential for every row. But each column
# gets at least a spike, with the stretches below and above it.
SHARED_PARTS, FEWEST_PARTS = 256, 3
# A spike's flow ends in a cloud of this sd, which is narrower than the gap to the next spike.
BLUR = 0.004
DRAWS, VALUES_DRAWN = 32768, 2**23
# So that these weights reach their size within a short run.
LOGIT_GAIN, TRUST_GAIN = 2.0, 2.0
# A label and a part are taken to share this many more rows than were seen, by chance.
DOUBT = 2


class Spikes(nn.Module):
    """The exact flow of each column alone, as a mixture of its spikes and the stretches between.

    The smooth flow tilts it the way that it leads. The categories hint at the part that a point
    heads for, and the network corrects that.
    """

    columns: Tensor
    prior: Tensor
    means: Tensor
    variances: Tensor
    whole_means: Tensor
    whole_moments: Tensor
    lift: Tensor

    def __init__(
        self, counts: Sequence[Sequence[int]], labels: int, width: int, rows: int | None
    ) -> None:
        """`counts` has the index of each column that has spikes, and their number."""
        super().__init__()
        columns, self.counts = zip(*counts, strict=True)
        room, self.rows = max(SHARED_PARTS // len(columns), FEWEST_PARTS), rows or DRAWS
        shape = len(columns), min(2 * max(self.counts) + 1, room)
        self.head = zeroed(nn.Linear(width, shape[0] * shape[1]))
        self.trust = nn.Parameter(torch.zeros(labels * shape[0]))
        self.onset = nn.Parameter(torch.zeros(shape[0], 1))
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("prior", torch.zeros(shape))
        self.register_buffer("means", torch.zeros(shape))
        self.register_buffer("variances", torch.full(shape, BLUR**2))
        self.register_buffer("whole_means", torch.zeros(shape[0]))
        self.register_buffer("whole_moments", torch.tensor([[1.0], [0], [1]]).repeat(1, shape[0]))
        self.register_buffer("lift", torch.zeros(labels, *shape))

    def fit(self, examples: Examples, sizes: list[int]) -> None:
        """The examples have so many numbers, and then so many one-hot coordinates."""
        draws = min(max(VALUES_DRAWN // sum(sizes), 2048), DRAWS)
        numbers, hot = examples.target(draws, examples.rng).split(sizes, 1)
        numbers, size = numbers[:, self.columns], self.prior.shape[1]
        held, doubt = (hot > HOT / 2).float(), DOUBT * max(draws / self.rows, 1)
        for i, column in enumerate(numbers.T):
            part = _parts(column, self.counts[i], size)
            counts = part.bincount(minlength=size).float()
            self.prior[i] = (counts / len(column)).log().clamp_min(-1e6)
            self.means[i] = part.bincount(column, size) / counts.clamp_min(1)
            squares = (column - self.means[i, part]).square()
            self.variances[i] += part.bincount(squares, size) / counts.clamp_min(1)
            together = held.new_zeros(size, held.shape[1]).index_add_(0, part, held).T
            self.lift[:, i] = ((together + doubt) / (held.mean(0).outer(counts) + doubt)).log()
        variances, self.whole_means[:] = torch.var_mean(numbers, 0)
        self.whole_moments[2] = variances + BLUR**2
        self.whole_moments.add_(examples.path_noise**2)
        self.variances.add_(examples.path_noise**2)

    def forward(
        self,
        x: Tensor,
        t: Tensor,
        step: Tensor | None,
        smooth: Tensor,
        hidden: Tensor,
        news: Tensor,
    ) -> Tensor:
        """The velocity of all numbers. `news` is how much likelier each label has become."""
        x, led = (whole.index_select(1, self.columns) for whole in (x, smooth))
        # How far the smooth flow's end lies from that of a Gaussian fit, over that end's variance.
        inverse_sd, gain = stretching(self.whole_moments, t, step)
        departure = led - self.whole_means - gain * inverse_sd * (x - t * self.whole_means)
        per_time = (1 - t) / ((1 - t).square() + BLUR**2)
        tilt = (departure * per_time / (inverse_sd.square() * self.whole_moments[2]))[..., None]

        parts = torch.stack([torch.ones_like(self.variances), 0 * self.variances, self.variances])
        shape = len(x), *self.prior.shape
        inverse_sd, gain = (both.view(shape) for both in stretching(parts.flatten(1), t, step))
        t, rest = t[..., None], 1 - t[..., None]
        standard = torch.addcmul(x[..., None], t, self.means, value=-1) * inverse_sd
        alone = torch.addcmul(self.means, gain, standard)
        evidence = torch.addcmul(self.prior + inverse_sd.log(), standard, standard, value=-0.5)

        trusted = self.lift * (TRUST_GAIN * self.trust.view(*self.lift.shape[:2], 1))
        learned = torch.addmm(self.head(hidden), news, trusted.flatten(1), beta=LOGIT_GAIN)
        logits = torch.addcmul(evidence, t + rest * self.onset, learned.view_as(evidence))
        logits = torch.addcmul(logits, tilt * rest, alone)
        # An underflowing exp is many times slower.
        chances = (logits - logits.detach().amax(2, keepdim=True)).clamp_min(-30).softmax(2)
        velocities = torch.addcmul(alone, tilt * rest, self.variances * inverse_sd.square())
        return smooth.index_add(1, self.columns, (chances * velocities).sum(2) - led)


def _parts(column: Tensor, spikes: int, most: int) -> Tensor:
    """The part of each value, with as many of the commonest values for spikes as there is room."""
    _, each, counts = column.unique(return_inverse=True, return_counts=True)
    ranks = counts.argsort(descending=True, stable=True).argsort()
    for kept in range(min(spikes, most), 0, -1):
        is_spike = ranks < kept
        parts = torch.cat([counts[:1] * 0, (is_spike[1:] | is_spike[:-1]).cumsum(0)])
        if parts[-1] < most:
            break
    return parts[each]
