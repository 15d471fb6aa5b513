"""Fit the columns' maps to training rows, so that no stray value sets a scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio import kinds as column_kinds
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.kinds import MANY_ZEROS, WHOLE_KINDS, Profile, by_columns
from reflowbench.dataio.maps import UNBOUNDED, Floats, Maps, open_zero

# In standard deviations of a column's bulk:
KNEE = 0.25
GAP, INNER_GAP = 1.0, 4.0  # the second for zeros among values of both signs, which flows pass by
FENCE = 6.0
FARTHEST = 16.0
SLOPE = 0.8
NOISE = 0.5
SPILL = 2.0
REACH = 10.0  # samples lie at most this many times as far out as the training rows

ZERO_SIDE = 0.58  # of the gap: a flow blurs the narrow spike of zeros more than its neighbours
NEAR_ZERO_SHARE = 0.02  # a positive column with fewer rows below the knee stays affine
RARE_SHARE = 0.1  # a column is nearly constant if fewer of its rows differ from the rest
RARE_REACH = 3.0  # where the farthest value of such a column lands
FAMILY_REACH = 4.0  # a shared range spans at most this many units
IMAGE_PIXELS = 1 << 21  # enough to fit one map to


def fit_codec(
    train: Floats,
    names: Sequence[str],
    image_shape: tuple[int, ...] | None,
    chosen: dict[str, str],
    standardise: bool,
) -> Codec:
    """Fit to the (n, d) training rows of the target and any source together."""
    if image_shape:
        kind, maps = _fit_pixels(train, chosen, standardise)
        kinds, maps = kind.repeat(len(names)), maps.take(np.zeros(len(names), int))
        units = (
            f"Values are standardised by one mean ({maps.centre[0]:.4g}) and one standard "
            f"deviation ({maps.scale[0]:.4g}) over all training pixels"
        )
    else:
        kinds, maps = fit_columns(train, names, chosen, standardise)
        units = (
            "Each column is standardised by the mean and standard deviation of its training rows"
        )
    units = units + ", strays aside" if standardise else "Values are in the data's own units"
    units += ", and far values are compressed"
    units += "; zeros are set apart from other values." if maps.gap.any() else "."
    return Codec(tuple(names), image_shape or (len(names),), tuple(kinds), units, maps)


def fit_columns(
    train: Floats, names: Sequence[str], chosen: dict[str, str], standardise: bool
) -> tuple[NDArray[Any], Maps]:
    found = column_kinds.profile(train)
    kinds = column_kinds.infer(found, len(train))
    members, low, high = column_kinds.family(found, kinds, len(train))
    kinds = column_kinds.overrule(np.where(members, "bounded", kinds), chosen, names, found)
    members &= kinds == "bounded"
    found = found._replace(
        low=np.where(members, low, found.low),
        high=np.where(members, high, found.high),
        at_low=np.where(members, 1, found.at_low),
        bulk_low=np.where(members, np.minimum(low, found.bulk_low), found.bulk_low),
        bulk_high=np.where(members, np.maximum(high, found.bulk_high), found.bulk_high),
    )
    least_scale = members * (high - low) / FAMILY_REACH
    return kinds, _fit_maps(train, found, kinds, least_scale, standardise, reshape_zero=True)


def _fit_pixels(
    train: Floats, chosen: dict[str, str], standardise: bool
) -> tuple[NDArray[Any], Maps]:
    """One kind and one map for all pixels, which keeps a picture a picture."""
    pixels = train[:: -(-train.size // IMAGE_PIXELS)].reshape(-1, 1).astype(np.float64)
    found = column_kinds.profile(pixels)
    found = found._replace(
        least=np.full(1, float(train.min())), most=np.full(1, float(train.max()))
    )
    found = found._replace(
        low=np.where(found.least >= found.bulk_low, found.least, found.low),
        high=np.where(found.most <= found.bulk_high, found.most, found.high),
    )
    kind = column_kinds.infer(found._replace(zeros=np.zeros(1)), len(pixels))
    kind[kind == "whole"] = "bounded"
    kind = column_kinds.overrule(kind, chosen, ["*"], found)
    return kind, _fit_maps(pixels, found, kind, np.zeros(1), standardise, reshape_zero=False)


def _fit_maps(
    train: Floats,
    found: Profile,
    kinds: NDArray[Any],
    least_scale: Floats,
    standardise: bool,
    reshape_zero: bool,
) -> Maps:
    whole, positive, constant = (
        np.isin(kinds, WHOLE_KINDS),
        kinds == "positive",
        kinds == "constant",
    )
    none = np.zeros(len(kinds))
    spread = np.maximum(_moments(train, found, none, none)[2], least_scale)

    (near_zero,) = by_columns(
        train, lambda block, at: [((block >= 0) & (block < KNEE * spread[at])).mean(axis=0)]
    )
    knee = KNEE * spread * (reshape_zero & positive & (near_zero >= NEAR_ZERO_SHARE))
    spiked = np.isin(kinds, ("spike", "count")) | (whole & (found.zeros >= MANY_ZEROS))
    spiked &= reshape_zero
    nearest = np.where(whole | constant, 1, found.smallest)
    gap = np.where(
        spiked, np.maximum(np.where(found.low < 0, INNER_GAP, GAP) * spread - nearest, 0), 0
    )

    centre, deviation, scale = _moments(train, found, knee, gap)
    scale = np.where(constant | (scale == 0), 1, np.maximum(scale, least_scale))

    def distance(*ends: Floats) -> Floats:
        return abs(open_zero(np.array(ends), knee, gap) - centre).max(axis=0) / scale

    fence = np.maximum(FENCE, distance(found.core_low, found.core_high) + 1)
    room = np.maximum(FARTHEST - fence, 4)
    slope = np.minimum(SLOPE, room / np.log(2 + distance(found.least, found.most)))

    # The least value allowed lies well below the least one seen, which new rows may undercut.
    tiny = np.where(whole, 1, nearest / 100)
    floor = np.where(positive & (found.zeros == 0), tiny, 0)
    low = np.where((found.low >= 0) & (kinds != "real"), floor, -UNBOUNDED)
    closed_below = (kinds == "bounded") & column_kinds.is_bound(found.at_low, len(train))
    high = np.select([kinds == "bounded", kinds == "binary"], [found.high, 1], UNBOUNDED)
    # Noise never reaches the next value, and adds at most a twelfth to a column's variance.
    noise = whole * np.minimum(0.48, NOISE * deviation)
    zero_reach = spiked * (ZERO_SIDE * gap + nearest / 2)
    # A flow blurs a pile of values at a bound. Spread outwards, the pile keeps its share.
    spill = reshape_zero * np.minimum(scale, SPILL * deviation)
    return Maps.of(
        len(kinds),
        spill_low=spill * (closed_below | spiked),
        spill_high=spill * (high < UNBOUNDED),
        knee=knee,
        gap=gap,
        centre=np.where(constant, found.least, centre),
        scale=scale,
        fence=fence,
        slope=slope,
        unit=1 if standardise else scale,
        origin=0 if standardise else centre - gap,
        step=whole,
        zero_reach=zero_reach,
        smallest=spiked * tiny,
        low=np.where(closed_below, found.low, low),
        high=high,
        stray_low=np.where(found.least < found.bulk_low, found.bulk_low, -UNBOUNDED),
        stray_high=np.where(found.most > found.bulk_high, found.bulk_high, UNBOUNDED),
        # Undoing the logarithm magnifies a flow's error, and must not invent values.
        farthest=REACH * np.maximum(distance(found.least, found.most), fence),
        zero_noise=np.where(spiked, np.minimum(zero_reach / 3, NOISE * deviation), noise),
        noise=noise,
    )


def _moments(train: Floats, found: Profile, knee: Floats, gap: Floats) -> list[Floats]:
    """The mean and standard deviation of each column's bulk, and the scale to divide it by.

    The standard deviation of a nearly constant column measures how seldom it moves, not how far:
    dividing by it would let its rare values dominate every distance.
    """

    def measure(block: Floats, at: slice) -> list[Floats]:
        bulk = (block >= found.bulk_low[at]) & (block <= found.bulk_high[at])
        values = open_zero(block, knee[at], gap[at])
        mean = values.mean(axis=0, where=bulk)
        offsets = np.where(bulk, values - mean, 0)
        reach = abs(offsets).max(axis=0)
        # Relative to the reach, so that no square overflows.
        deviation = reach * (offsets / np.where(reach > 0, reach, 1)).std(axis=0, where=bulk)
        rare = found.unusual[at] < RARE_SHARE
        return [mean, deviation, np.maximum(deviation, rare * reach / RARE_REACH)]

    return by_columns(train, measure)
