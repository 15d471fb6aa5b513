"""The cells that are missing, failed, skipped or flagged."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reflowbench.report.estimates import count
from reflowbench.report.labels import REGIMES, name
from reflowbench.report.runs import Case, cells_pending
from reflowbench.results import FLAGS, SCORE, Results

KINDS = ("failed", "flagged", "skipped")


class Problem(NamedTuple):
    kind: str
    dataset: str
    dim: int
    method: str
    steps: int | None
    cells: int
    cause: str


def find_problems(manifest: dict[str, Any], cases: Sequence[Case]) -> list[Problem]:
    found = [*_failed(manifest), *_marked(cases)]
    for skip in manifest.get("skipped", []):
        where = skip["dataset"], skip["dim"], skip["method"]
        found.append(Problem("skipped", *where, None, 0, skip["reason"]))
    return sorted(found, key=lambda problem: KINDS.index(problem.kind))


def progress(results: Results, cases: Sequence[Case]) -> str:
    """One sentence that counts the cells by their state."""
    runs = [run for case in cases for run in case.runs]
    done, flagged = sum(len(run.devices) for run in runs), sum(bool(run.flags) for run in runs)
    failed, skipped = (len(results.manifest.get(kind, [])) for kind in ("failures", "skipped"))
    pending = cells_pending(results)
    states = {
        f"{done} of {count(done + failed + pending, 'cell')} finished": True,
        f"{failed} failed": failed,
        f"{pending} not run yet, so this study is incomplete": pending,
        f"{count(flagged, 'run')} flagged by a fit check": flagged,
        f"{count(skipped, 'combination')} skipped": skipped,
    }
    return "; ".join(text for text, present in states.items() if present) + "."


def flag_meanings(problems: Sequence[Problem]) -> list[str]:
    raised = {problem.cause for problem in problems if problem.kind == "flagged"}
    return [f"{flag}: {meaning}." for flag, meaning in FLAGS.items() if flag in raised]


def _failed(manifest: dict[str, Any]) -> Iterator[Problem]:
    seeds = defaultdict(list)
    for cell in manifest.get("failures", []):
        where = cell["dataset"], cell["dim"], cell["method"], cell["steps"]
        seeds[where, cell["error"]].append(cell["seed"])
    for (where, error), failed in seeds.items():
        listed = ", ".join(map(str, sorted(failed)))
        yield Problem("failed", *where, len(failed), f"seed {listed}: {error}")


def _marked(cases: Sequence[Case]) -> Iterator[Problem]:
    for case in cases:
        for run in case.runs:
            where = case.dataset, case.dim, run.method, run.steps
            scores = (item for key in REGIMES.values() for item in run.by_seed(key).items())
            if diverged := {seed for seed, score in scores if not math.isfinite(score)}:
                yield Problem("failed", *where, len(diverged), f"{name(SCORE)} is not finite")
            for flag, cells in sorted(run.flags.items()):
                yield Problem("flagged", *where, cells, flag)
