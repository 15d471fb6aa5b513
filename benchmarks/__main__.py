"""`make perf`: each row side by side with its peer. `make perf ONLY=training` runs one group."""

import sys

import torch

from benchmarks import budgets, harness, interfaces, quality, solvers
from reflowbench.study.workers.hardware import device_label

GROUPS = [
    solvers.assignment,
    solvers.small_and_wide,
    solvers.hard_input,
    solvers.huge,
    solvers.entropic,
    harness.training,
    harness.gpu,
    harness.study,
    budgets.race,
    quality.vector_quality,
    quality.image_quality,
    interfaces.readers,
]


def main(names):
    groups = {group.__name__: group for group in GROUPS}
    if not set(names) <= set(groups):
        return f"The groups are: {', '.join(groups)}."
    torch.set_num_threads(1)
    print(device_label(torch.device("cpu")))
    print(f"{'work':58} {'peer':26} {'ours, ms':>10} {'peer, ms':>10} {'ratio':>6}  target")
    missed = 0
    for name in names or groups:
        for row in groups[name]():
            short = row.target is not None and row.ratio < row.target
            missed += short
            target = "" if row.target is None else f"{row.target:g}× {'MISSED' if short else 'met'}"
            times = f"{1e3 * row.ours_seconds:10.3f} {1e3 * row.peer_seconds:10.3f}"
            print(f"{row.work:58} {row.peer:26} {times} {row.ratio:5.2f}×  {target}", flush=True)
    return f"{missed} target(s) missed." if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
