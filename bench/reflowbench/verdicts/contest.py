"""One case at one sampling budget: who enters, who stands for each side, and who is ruled out."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from reflowbench.core.terms import SAMPLING, SCORE
from reflowbench.results.format import Results
from reflowbench.verdicts.estimates import ALPHA
from reflowbench.verdicts.faults import UNEARNED, faults
from reflowbench.verdicts.gaps import Gap, Scale, Scores, gap
from reflowbench.verdicts.progress import SAME_TIME, seconds_to_reach
from reflowbench.verdicts.runs import Case, Key, Run, gather

OVERSPENT = 1.02
# Below ALPHA, since pooling and skewed scores add about a point to the share of false winners.
FALSE_WINNERS = 0.04
# The chance, at most, of a lead over the Gaussian that is wide by luck.
LIKELY = 0.2
# The margin is the largest of these three.
LEAST_MARGIN, OF_GAUSSIAN, OF_LEADER = 0.02, 0.05, 0.1
MORE_SEEDS = (3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100)


class Outcome(StrEnum):
    WINS = "wins"
    EQUAL = "equally good"
    CANNOT_TELL = "cannot tell"
    GAUSSIAN = "does not beat a Gaussian"
    ALONE = "only one method"


class Standing(StrEnum):
    LEADS = "leads"
    EQUAL = "equally good"
    OPEN = "not ruled out"
    WORSE = "clearly worse"


@dataclass(frozen=True)
class Verdict:
    """`scores` has every run that enters. A side is an approach or, if there is one, a method.

    `flagged` has the runs with faults. They enter only if no other does, and then decide nothing.
    """

    case: Case
    sampling: str
    scores: dict[Run, Scores]
    least_margin: float
    flagged: dict[Run, Scores] = field(default_factory=dict)

    @cached_property
    def side(self) -> dict[Run, str]:
        runs = self.scores | self.flagged
        several = len({run.approach for run in runs}) > 1
        return {run: run.approach if several else run.method for run in runs}

    @property
    def left_out(self) -> list[Run]:
        """The flagged runs that did not enter, by held-out mean."""
        return sorted((r for r in self.flagged if r not in self.scores), key=self.mean)

    @property
    def absent(self) -> list[Run]:
        """The best run of each side that flags have left out whole."""
        best = {self.side[run]: run for run in reversed(self.left_out)}
        return [run for side, run in best.items() if side not in map(self.side.get, self.scores)]

    def mean(self, run: Run) -> float:
        return (self.scores.get(run) or self.flagged[run]).mean

    @cached_property
    def validated(self) -> bool:
        return all(run.validation(self.sampling) is not None for run in self.scores)

    @cached_property
    def merit(self) -> dict[Run, float]:
        """What runs are chosen by. Held-out scores serve only where there is no validation."""
        if self.validated:
            return {run: run.validation(self.sampling) or 0.0 for run in self.scores}
        return {run: scores.mean for run, scores in self.scores.items()}

    @cached_property
    def ranking(self) -> list[Run]:
        """The run that stands for each side, by held-out mean."""
        chosen: dict[str, Run] = {}
        for run in sorted(self.scores, key=lambda run: (self.merit[run], run.complexity)):
            chosen.setdefault(self.side[run], run)
        return sorted(chosen.values(), key=lambda run: (self.mean(run), run.complexity))

    @property
    def leader(self) -> Run:
        return self.ranking[0]

    def margin_at(self, score: float) -> float:
        shares = (
            OF_GAUSSIAN * (self.case.gaussian - self.case.floor),
            OF_LEADER * (score - self.case.floor),
        )
        return max(self.least_margin, *(share for share in shares if not math.isnan(share)))

    @cached_property
    def margin(self) -> float:
        return self.margin_at(self.mean(self.leader))

    @cached_property
    def scale(self) -> Scale:
        # A margin of 0 leaves no unit, and a large one makes the scale linear.
        # A noisy held-out set can put the leader below the floor, and the scale starts there then.
        return Scale(min(self.case.floor, self.mean(self.leader)), self.margin or 1.0)

    def behind(self, run: Run) -> Gap | None:
        other = self.scores.get(run) or self.flagged[run]
        return gap(self.scores[self.leader], other, self.scale, self.scores.values())

    @cached_property
    def gaps(self) -> dict[Run, Gap | None]:
        return {run: self.behind(run) for run in self.ranking[1:]}

    @cached_property
    def tail(self) -> float:
        """The chance, allowed to each test, of calling a side worse that is not.

        A winner must beat every other side, which gets harder with their number, so that needs no
        widening. But its side may have had several like runs, of which the luckiest was chosen.
        """
        if not self.validated:
            return FALSE_WINNERS / max(len(self.scores), 2)
        mates = [run for run in self.scores if self.side[run] == self.side[self.leader]]
        like = [run for run in mates if not ((behind := self.behind(run)) and behind.is_clear())]
        return FALSE_WINNERS / (1 + len(like))

    @cached_property
    def standings(self) -> dict[Run, Standing]:
        found: dict[Run, Standing] = {}
        for run in reversed(self.ranking[1:]):
            standing = self._test(self.gaps[run])
            # No side is called worse while one with a higher mean is still in.
            others_in = set(found.values()) - {Standing.WORSE}
            if standing is Standing.WORSE and (others_in or self._is_contradicted(run)):
                standing = Standing.OPEN
            found[run] = standing
        return {run: found.get(run, Standing.LEADS) for run in self.ranking}

    def those(self, *standings: Standing) -> list[Run]:
        return [run for run, standing in self.standings.items() if standing in standings]

    @cached_property
    def beats_gaussian(self) -> bool:
        """A lead counts if it is clear of the noise, or likely and wider than the margin."""
        fitted = scores_of(self.leader, Key(f"{SCORE}_gaussian"))
        lead = gap(self.scores[self.leader], fitted, self.scale)
        if lead is None or lead.is_clear(ALPHA):
            return True
        return lead.mean > self.margin and (lead.seeds < 2 or lead.is_clear(LIKELY))

    @cached_property
    def challengers(self) -> list[Run]:
        """Runs that are left out, and whose scores would have changed the outcome."""
        rivals = [run for run in self.left_out if not UNEARNED & set(run.flags)]
        if not self.beats_gaussian:
            bar = min(self.case.gaussian, self.mean(self.leader))
            return [run for run in rivals if self.mean(run) < bar]
        rivals = [run for run in rivals if self.side[run] != self.side[self.leader]]
        if self.those(Standing.EQUAL, Standing.OPEN):
            return [run for run in rivals if self.mean(run) < self.mean(self.leader) - self.margin]
        return [run for run in rivals if self._test(self.behind(run)) is not Standing.WORSE]

    @property
    def blocked(self) -> bool:
        """Whether flags forbid a decision: leaving runs out must never make a winner."""
        unopposed = len(self.ranking) == 1 and self.absent
        return bool(self.leader in self.flagged or unopposed or self.challengers)

    @cached_property
    def outcome(self) -> Outcome:
        if not (self.beats_gaussian or self.challengers):
            return Outcome.GAUSSIAN
        if self.blocked:
            return Outcome.CANNOT_TELL
        if len(self.ranking) == 1:
            return Outcome.ALONE
        if self.those(Standing.OPEN):
            return Outcome.CANNOT_TELL
        return Outcome.EQUAL if self.those(Standing.EQUAL) else Outcome.WINS

    @property
    def decided(self) -> bool:
        return self.outcome in (Outcome.WINS, Outcome.EQUAL)

    @cached_property
    def arrivals(self) -> dict[Run, float]:
        """When each side that is still in first comes within the margin of the best of them."""
        runs = self.those(Standing.LEADS, Standing.EQUAL, Standing.OPEN)
        target = min(self.merit[run] for run in runs) + self.margin
        return {
            run: seconds_to_reach(run, self.sampling, target)
            for run in runs
            if self.merit[run] <= target
        }

    @cached_property
    def use(self) -> Run:
        """The cheapest run that is not ruled out, and the simplest of those as cheap."""
        first = min(self.arrivals.values())
        tied = (run for run, seconds in self.arrivals.items() if seconds <= first * SAME_TIME)
        return min(tied, key=lambda run: run.complexity)

    @property
    def nfe(self) -> int:
        """The calls of the network to sample the recommended run with."""
        return self.use.score_keys[self.sampling].nfe or SAMPLING[self.sampling]

    @property
    def seeds(self) -> int:
        """The fewest seeds behind any comparison."""
        paired = (behind.seeds if behind else 0 for behind in self.gaps.values())
        return min(paired, default=len(self.scores[self.leader].by_seed))

    def seeds_to_settle(self) -> int | None:
        """The seeds that would decide each open test, if means and scatter stayed as they are."""
        if self.seeds < 2:
            return MORE_SEEDS[0]
        if any(map(self._is_contradicted, self.those(Standing.OPEN))):
            return None
        gaps = [behind for run in self.those(Standing.OPEN) if (behind := self.gaps[run])]
        for seeds in MORE_SEEDS:
            tests = (self._test(behind.with_seeds(seeds)) for behind in gaps)
            if seeds > self.seeds and Standing.OPEN not in tests:
                return seeds
        return None

    def _is_contradicted(self, run: Run) -> bool:
        """Whether a run of the same side, which validation passed over, is ahead of the leader."""
        mates = (one for one in self.scores if self.side[one] == self.side[run])
        return min(map(self.mean, mates)) < self.mean(self.leader)

    def _test(self, behind: Gap | None) -> Standing:
        if behind and behind.is_within(self.margin):
            return Standing.EQUAL
        return Standing.WORSE if behind and behind.is_clear(self.tail) else Standing.OPEN


def scores_of(run: Run, key: Key | None) -> Scores:
    finite = {seed: score for seed, score in run.by_seed(key).items() if math.isfinite(score)}
    rows = [
        seeds
        for fold, seeds in sorted(run.values.items(), key=lambda item: item[0].part)
        if key and fold[:3] == (f"{key.metric}_fold", key.solver, key.nfe)
    ]
    return Scores(finite, {seed: [row[seed] for row in rows if seed in row] for seed in finite})


def overspent(case: Case, run: Run) -> bool:
    return bool(case.budget and max(run.by_seed("seconds").values()) > OVERSPENT * case.budget)


def decide(case: Case, least_margin: float = LEAST_MARGIN) -> list[Verdict]:
    """One verdict for each sampling budget at which some run has a score."""
    entered = [run for run in case.contenders if not overspent(case, run)]
    verdicts = []
    for sampling in SAMPLING:
        scores = {run: scores_of(run, run.score_keys.get(sampling)) for run in entered}
        if scored := {run: found for run, found in scores.items() if found.by_seed}:
            flagged = {run: found for run, found in scored.items() if faults(case, run, sampling)}
            sound = {run: found for run, found in scored.items() if run not in flagged}
            verdicts.append(Verdict(case, sampling, sound or scored, least_margin, flagged))
    return verdicts


def judge(results: Results) -> dict[Case, list[Verdict]]:
    """Every case with its verdicts. A flow that was only measured has none."""
    measured = results.manifest.get("command") == "measure"
    # The least margin is in the score's units, which a stand-in does not have.
    least = 0.0 if results.manifest.get("score_is") else LEAST_MARGIN
    return {case: [] if measured else decide(case, least) for case in gather(results)}
