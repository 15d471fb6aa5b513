"""What the report draws of a flow: its paths, its images, or a summary of each column."""

import torch
from torch import Tensor

from reflowbench.core.terms import CHOSEN, SAMPLING
from reflowbench.evaluation.trial import Trial

PATHS, POINTS, IMAGES, COLUMNS = 48, 300, 12, 64
FRAMES = 17


def pictures(trial: Trial) -> dict[str, Tensor]:
    dataset, found = trial.yardstick.dataset, {}
    ends = [trial.samples(nfe, CHOSEN)[0].points for nfe in SAMPLING.values()]
    if dataset.dimension == 2:
        if trial.flow.has_velocity:
            fine = trial.probes.fine
            found["paths"] = fine.states[
                torch.linspace(0, len(fine.times) - 1, FRAMES).long(), :PATHS
            ]
        else:
            found["paths"] = torch.stack([trial.start.points[:PATHS], ends[-1][:PATHS]])
        found |= {"samples": ends[-1][:POINTS], "target": trial.real[:POINTS]}
    real = dataset.images(trial.real[:IMAGES].cpu())
    images = dataset.images(torch.cat([x1[: len(trial.real[:IMAGES])] for x1 in ends]).cpu())
    if real is not None and images is not None:
        if trial.nearest and (training := trial.training_rows) is not None:
            rows = trial.nearest.rows[: len(real)].cpu()
            if (nearest := dataset.images(training[rows])) is not None:
                found["nearest"] = nearest
        return found | {"images": images.unflatten(0, (len(ends), -1)), "real": real}
    if trial.yardstick.fixed_targets:
        *ours, theirs = (
            _columns(dataset.restore(x.cpu())) for x in (*ends, trial.yardstick.heldout.points)
        )
        found |= {"columns": torch.stack(ours), "columns_real": theirs}
    return found


def _columns(values: Tensor) -> Tensor:
    """Each column's quantiles 0, 0.05, ..., 1, then its share of zeros."""
    values = values.flatten(1)[:, :COLUMNS].double()
    levels = torch.linspace(0, 1, 21, dtype=torch.float64)
    quantiles = values.nanquantile(levels, 0, interpolation="nearest").nan_to_num()
    return torch.cat([quantiles, (values == 0).double().mean(0, keepdim=True)])
