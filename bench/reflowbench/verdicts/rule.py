"""The rule: which run to use on one case at one number of calls, and how sure that is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from reflowbench.core.terms import (
    CLASSIFIER,
    LEFT_OUT_SCORE,
    LEFT_OUT_W1,
    SAMPLING,
    SCORE,
    UNEARNED,
)
from reflowbench.results.format import Results
from reflowbench.verdicts.gaps import Lead, Marks, lead
from reflowbench.verdicts.runs import Case, Key, Run, gather

LEAST_MARGIN, OF_HEIGHT, CLASSIFIER_MARGIN = 0.02, 0.1, 0.03
# W1 is in the data's units, so its least margin is a share of itself.
OF_W1 = 0.02
FALSE_WINNERS = 0.05
OVERSPENT = 1.02


class Outcome(StrEnum):
    WINS = "wins"
    EQUAL = "equally good"
    AS_GOOD = "as good as any"
    CANNOT_TELL = "cannot tell"
    GAUSSIAN = "does not beat a Gaussian"
    ALONE = "only one method"


class Bar(StrEnum):
    """Why a run does not enter."""

    UNSCORED = "unscored"
    OVERSPENT = "overspent"
    UNEARNED = "unearned"


@dataclass(frozen=True)
class Verdict:
    """Among `runs`, at up to `nfe` calls. They are barred runs only if no other has a score."""

    case: Case
    nfe: int
    runs: list[Run]
    least_margin: float = LEAST_MARGIN

    def score(self, run: Run, judge: str | None = None) -> float:
        return self.marks(run, judge).mean

    def marks(self, run: Run, judge: str | None = None) -> Marks:
        """By default, those of the judge that ranks the case's runs."""
        return run.marks[judge or self.case.judge, self.nfe]

    @property
    def margin(self) -> float:
        return self.margins[self.case.judge]

    @cached_property
    def leader(self) -> Run:
        return min(self.runs, key=self.score)

    @cached_property
    def margins(self) -> dict[str, float]:
        """For each judge that has marked every run."""
        if self.case.is_course:
            judges = (LEFT_OUT_W1, LEFT_OUT_SCORE)
            best = {judge: min(self.score(run, judge) for run in self.runs) for judge in judges}
            least = {LEFT_OUT_W1: OF_W1 * best[LEFT_OUT_W1], LEFT_OUT_SCORE: self.least_margin}
            heights = {judge: best[judge] - self.case.level(judge, "floor") for judge in judges}
            return {judge: max(least[judge], OF_HEIGHT * heights[judge]) for judge in judges}
        margins = {SCORE: margin_at(self.score(self.leader), self.case, self.least_margin)}
        if all((CLASSIFIER, self.nfe) in run.marks for run in self.runs):
            margins[CLASSIFIER] = CLASSIFIER_MARGIN
        return margins

    @cached_property
    def side(self) -> dict[Run, str]:
        """Approaches compete or, where there is only one, its methods."""
        several = len({run.approach for run in self.runs}) > 1
        return {run: run.approach if several else run.method for run in self.runs}

    def rivals(self, run: Run) -> list[Run]:
        return [other for other in self.runs if self.side[other] != self.side[run]]

    def lead(self, run: Run, other: Run, judge: str | None = None) -> Lead:
        return lead(self.marks(run, judge), self.marks(other, judge))

    def beats_lines(self, run: Run) -> bool:
        """On a time course, whether its W1 beats that of exact OT's straight lines."""
        ours = self.marks(run)
        lines = [Key(f"{LEFT_OUT_W1}_lines")]
        lines += sorted(key for key in run.values if key.metric == f"{LEFT_OUT_W1}_lines_fold")
        whole, *folds = map(run.by_seed, lines)
        theirs = Marks(whole, {seed: [fold[seed] for fold in folds] for seed in whole})
        return lead(ours, theirs).exceeds(self.margin, FALSE_WINNERS / len(self.runs))

    def tail(self, run: Run) -> float:
        """Bonferroni's share: either side could win, by each judge and with each of its runs."""
        return FALSE_WINNERS / (2 * len(self.margins) * (len(self.runs) - len(self.rivals(run))))

    def beats(self, run: Run, other: Run, judge: str | None = None) -> bool:
        """By this judge, or by either."""
        judges = [judge] if judge else self.margins
        return any(
            self.lead(run, other, j).exceeds(self.margins[j], self.tail(run)) for j in judges
        )

    def is_ahead(self, run: Run, other: Run) -> bool:
        """By more than a margin, in the means that the tables print."""
        return any(self.score(other, j) - self.score(run, j) > m for j, m in self.margins.items())

    def threats(self, run: Run) -> list[Run]:
        """The runs that are, or may well be, better than this one by more than a margin."""

        def may_be_ahead(other: Run) -> bool:
            theirs = self.lead(other, run)
            return theirs.mean + theirs.error > self.margin and not self.beats(run, other)

        rivals = self.rivals(run)
        return [o for o in self.runs if self.is_ahead(o, run) or (o in rivals and may_be_ahead(o))]

    @cached_property
    def good(self) -> list[Run]:
        """The runs that are as good as any."""
        return [run for run in self.runs if not self.threats(run)]

    @cached_property
    def winners(self) -> list[Run]:
        return [run for run in self.good if all(self.beats(run, o) for o in self.rivals(run))]

    @cached_property
    def use(self) -> Run:
        """The cheapest that will do, or else the one that its harsher judge puts least behind."""
        if self.good:
            runs = self.winners or self.good
            if self.case.is_course:
                # Only a flow with paths can take cells back, or on from between two times.
                runs = [run for run in runs if run.by_seed("straightness")] or runs
            return min(runs, key=lambda run: (run.price, self.score(run)))

        def margins_behind(run: Run) -> float:
            return max(
                (self.score(run, judge) - self.score(other, judge)) / margin
                for judge, margin in self.margins.items()
                for other in self.runs
            )

        # On a time course, the score has a say only among the runs that W1 cannot tell apart.
        limit = self.score(self.leader) + self.margin if self.case.is_course else math.inf
        near = [run for run in self.runs if self.score(run) <= limit]
        return min(near, key=margins_behind)

    @cached_property
    def is_barred(self) -> bool:
        """Whether there is no run that may be used."""
        return bool(bar(self.case, self.leader, self.nfe))

    @cached_property
    def outcome(self) -> Outcome:
        if self.is_barred:
            return Outcome.CANNOT_TELL
        if not self.case.is_course and self.score(self.leader) >= self.case.gaussian:
            return Outcome.GAUSSIAN
        if not self.rivals(self.leader):
            return Outcome.ALONE
        if self.winners:
            return Outcome.WINS
        sides = {self.side[run] for run in self.good}
        return (Outcome.CANNOT_TELL, Outcome.AS_GOOD, Outcome.EQUAL)[min(len(sides), 2)]

    @property
    def seeds(self) -> int:
        """The fewest behind a comparison with the run to use."""
        return min(self.lead(self.use, run).seeds for run in self.runs)

    @property
    def decided(self) -> bool:
        return self.outcome in (Outcome.WINS, Outcome.EQUAL, Outcome.AS_GOOD)


Judged = Mapping[Case, list[Verdict]]


def margin_at(score: float, case: Case, least: float) -> float:
    return max(least, OF_HEIGHT * (score - case.floor))


def bar(case: Case, run: Run, nfe: int) -> Bar | None:
    if (case.judge, nfe) not in run.marks:
        return Bar.UNSCORED
    if max(run.by_seed("seconds").values()) > OVERSPENT * (case.budget or math.inf):
        return Bar.OVERSPENT
    return Bar.UNEARNED if UNEARNED.intersection(run.flags) else None


def decide(case: Case, least_margin: float = LEAST_MARGIN) -> list[Verdict]:
    """One verdict for each number of calls at which some run has a score."""
    verdicts = []
    for nfe in SAMPLING.values():
        bars = {run: bar(case, run, nfe) for run in case.contenders}
        entered = [run for run, why in bars.items() if not why]
        if runs := entered or [run for run, why in bars.items() if why is Bar.UNEARNED]:
            verdicts.append(Verdict(case, nfe, runs, least_margin))
    return verdicts


def only_measures(manifest: Mapping[str, Any]) -> bool:
    """A user's own flow has no rival, and a published table's protocol runs none at its best."""
    return manifest.get("command") == "measure" or bool(manifest.get("study", {}).get("published"))


def judge(results: Results) -> Judged:
    """Every case with its verdicts."""
    measured = only_measures(results.manifest)
    least = results.manifest.get("least_margin", LEAST_MARGIN)
    return {case: [] if measured else decide(case, least) for case in gather(results)}
