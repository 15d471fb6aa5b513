"""Spikes, which are numbers that many rows share, and the flow that lands on them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from reflowbench.dataio.transforms import HOT
from reflowbench.networks._gaussian_fit import stretching
from reflowbench.networks._layers import zeroed

# Spikes of all columns together. Each costs an exponential for every row.
MOST_SPIKES = 256
# A spike's flow ends in a cloud of this sd, which is narrower than the gap to the next spike.
BLUR = 0.004
# The least share of a column that is left to all other values.
LEAST_REST = 0.02
DRAWS = 32768
# So that these weights reach their size within a short run.
LOGIT_GAIN, TRUST_GAIN = 2.0, 2.0
# A label and a spike are taken to share this many more rows than were seen, by chance.
DOUBT = 2


class Spikes(nn.Module):
    """A point heads for one of its column's spikes, or else follows the smooth flow.

    The chances are those of the column alone. The smooth flow tilts them the way that it leads,
    the categories hint at them, and the network corrects them.
    """

    columns: Tensor
    values: Tensor
    prior: Tensor
    lift: Tensor
    means: Tensor
    moments: Tensor

    def __init__(self, counts: Sequence[Sequence[int]], labels: int, width: int) -> None:
        """`counts` has the index of each column that has spikes, and their number."""
        super().__init__()
        columns, self.counts = zip(*counts, strict=True)
        shape = len(columns), min(max(self.counts), MOST_SPIKES // len(columns))
        # The last choice in each column is the smooth flow.
        choices = shape[0] * (shape[1] + 1)
        self.head = zeroed(nn.Linear(width, choices))
        self.trust = nn.Parameter(torch.zeros(labels * shape[0]))
        self.onset = nn.Parameter(torch.zeros(shape[0], 1))
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("values", torch.zeros(shape))
        self.register_buffer("prior", torch.zeros(shape[0], shape[1] + 1))
        self.register_buffer("lift", torch.zeros(labels, shape[0], shape[1] + 1))
        self.register_buffer("means", torch.zeros(shape[0]))
        # Of the flow to one spike, and then of that to each column's Gaussian fit.
        self.register_buffer("moments", torch.tensor([[1], [0], [BLUR**2]]).repeat(1, 1 + shape[0]))

    def fit(self, numbers: Tensor, hot: Tensor, rows: int, path_noise: float) -> None:
        """To draws from so many training rows."""
        held, doubt = (hot > HOT / 2).float(), DOUBT * max(len(hot) / rows, 1)
        for i, column in enumerate(numbers[:, self.columns].T):
            values, each, counts = column.unique(return_inverse=True, return_counts=True)
            common = counts.topk(min(self.counts[i], len(counts), self.values.shape[1])).indices
            choice = torch.full_like(counts, self.values.shape[1])
            choice[common] = torch.arange(len(common))
            chosen = torch.eye(self.prior.shape[1])[choice[each]]
            shares = chosen.mean(0)
            shares[-1].clamp_min_(LEAST_REST)
            self.values[i, : len(common)] = values[common]
            self.prior[i] = shares.log().clamp_min(-1e6)
            by_chance = held.mean(0).outer(chosen.sum(0))
            self.lift[:, i] = ((held.T @ chosen + doubt) / (by_chance + doubt)).log()
        variances, self.means[:] = torch.var_mean(numbers[:, self.columns], 0)
        self.moments[2, 1:] += variances
        self.moments.add_(path_noise**2)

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
        x, rest = (whole.index_select(1, self.columns) for whole in (x, smooth))
        inverse_sds, gains = stretching(self.moments, t, step)
        sharp, wide = inverse_sds[:, :1], inverse_sds[:, 1:]
        standard = (x - t * self.means) * wide
        # How far the smooth flow's end lies from that of the column's fit, over the end's variance.
        departure = rest - self.means - gains[:, 1:] * standard
        tilt = departure * (1 - t) * (sharp / wide).square() / self.moments[2, 1:]
        beyond = self.values - (x + (1 - t) * rest).detach()[..., None]
        offsets = (x[..., None] - t[..., None] * self.values) * sharp[..., None]
        at_spikes = tilt[..., None] * beyond - offsets.square() / 2
        at_rest = (wide / sharp).log() - standard.square() / 2
        logits = torch.cat([at_spikes, at_rest[..., None]], 2) + self.prior

        trusted = self.lift * (TRUST_GAIN * self.trust.view(*self.lift.shape[:2], 1))
        learned = LOGIT_GAIN * self.head(hidden) + news @ trusted.flatten(1)
        logits = logits + (t[..., None] + (1 - t[..., None]) * self.onset) * learned.view_as(logits)
        # An underflowing exp is many times slower.
        chances = (logits - logits.detach().amax(2, keepdim=True)).clamp_min(-30).softmax(2)
        end, spiky = (chances[..., :-1] * self.values).sum(2), 1 - chances[..., -1]
        change = end + gains[:, :1] * sharp * (spiky * x - t * end) - spiky * rest
        return smooth.index_add(1, self.columns, change)
