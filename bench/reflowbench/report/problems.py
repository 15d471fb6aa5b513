"""The cells that are missing, failed, skipped or flagged."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reflowbench.results import Results
from reflowbench.verdicts.estimates import count
from reflowbench.verdicts.runs import Case, cells_pending, title

KINDS = ("failed", "flagged", "skipped")


class Problem(NamedTuple):
    kind: str
    dataset: str
    dim: int
    training: str
    method: str
    steps: int | None
    seeds: int
    cause: str

    @property
    def where(self) -> str:
        return title(self.dataset, self.dim, self.training)


def find_problems(manifest: dict[str, Any], cases: Iterable[Case]) -> list[Problem]:
    found = [*_failed(manifest), *_marked(cases)]
    for skip in manifest.get("skipped", []):
        found.append(Problem("skipped", *_where(skip), None, 0, skip["reason"]))
    return sorted(found, key=lambda problem: KINDS.index(problem.kind))


def progress(results: Results, cases: Iterable[Case]) -> str:
    """One sentence that counts the cells by their state."""
    done = sum(len(run.devices) for case in cases for run in case.runs)
    failed, pending = len(results.manifest.get("failures", [])), cells_pending(results)
    cells = count(done + failed + pending, "cell")
    states = {
        f"{done} of {cells} (one method and seed on one data set) finished": True,
        f"{failed} failed": failed,
        f"{pending} not run yet, so this study is incomplete": pending,
    }
    return "; ".join(text for text, present in states.items() if present) + "."


def _where(record: dict[str, Any]) -> tuple[str, int, str, str]:
    return record["dataset"], record["dim"], record.get("training", ""), record["method"]


def _failed(manifest: dict[str, Any]) -> Iterator[Problem]:
    seeds = defaultdict(set)
    for cell in manifest.get("failures", []):
        seeds[_where(cell), cell["steps"], cell["error"]].add(cell["seed"])
    for (where, steps, error), failed in seeds.items():
        yield Problem("failed", *where, steps, len(failed), error)


def _marked(cases: Iterable[Case]) -> Iterator[Problem]:
    for case in cases:
        for run in case.runs:
            where = case.dataset, case.dim, case.training, run.method, run.steps
            scores = (item for key in run.score_keys.values() for item in run.by_seed(key).items())
            if diverged := {seed for seed, score in scores if not math.isfinite(score)}:
                yield Problem("failed", *where, len(diverged), "the score is not finite")
            for flag, seeds in sorted(run.flags.items()):
                yield Problem("flagged", *where, seeds, flag)
