"""The cells that are missing, failed, skipped or flagged."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reflowbench.core.terms import CHOSEN, FLAGS, LADDER, SCORE
from reflowbench.report.words import count
from reflowbench.results.format import Results
from reflowbench.verdicts.runs import Case, Key, cell_of, cells_pending


class Problem(NamedTuple):
    """A row of the table `problems`."""

    data: str
    d: int
    training: str
    method: str
    budget: int | None
    state: str
    seeds: int | None
    cause: str


def find_problems(manifest: dict[str, Any], cases: Sequence[Case]) -> list[Problem]:
    return sorted(_problems(manifest, cases), key=lambda problem: problem.state)


def progress(results: Results, cases: Sequence[Case]) -> str:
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


def _problems(manifest: dict[str, Any], cases: Sequence[Case]) -> Iterator[Problem]:
    failed = Counter((cell_of(cell)[:-1], cell["error"]) for cell in manifest.get("failures", []))
    for (cell, error), seeds in failed.items():
        yield Problem._make((*cell, "failed", seeds, error))
    for where, run in ((case.key(run), run) for case in cases for run in case.runs):
        scores = (item for nfe in LADDER for item in run.by_seed(Key(SCORE, CHOSEN, nfe)).items())
        if diverged := {seed for seed, score in scores if not math.isfinite(score)}:
            yield Problem(*where, "failed", len(diverged), "the score is not finite")
        raised = Counter(flag for flags in run.raised.values() for flag in flags)
        for flag, seeds in sorted(raised.items()):
            cause = f"{flag}: {FLAGS[flag]}" if flag in FLAGS else flag
            yield Problem(*where, "flagged", seeds, cause)
    for skip in manifest.get("skipped", []):
        yield Problem._make((*cell_of(skip)[:4], None, "skipped", None, skip["reason"]))
