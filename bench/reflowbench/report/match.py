"""A coupling at each batch size, beside one round of training on plain flow matching's pairs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from reflowbench.core.terms import CHOSEN, INDEPENDENT, OWN, SCORE, UNEARNED
from reflowbench.report.words import count
from reflowbench.verdicts.estimates import Estimate, difference
from reflowbench.verdicts.runs import Case, Key, Run

CRITERIA = {"straightness S": Key("straightness")}
CRITERIA |= {f"score, {count(nfe, 'call')}": Key(SCORE, CHOSEN, nfe) for nfe in (1, 2, 4)}


@dataclass(frozen=True)
class Match:
    """`gaps` has the coupling's value less the student's, by batch."""

    case: Case
    criterion: str
    student: Run
    ladder: dict[int, Run]
    gaps: dict[int, Estimate]

    def smallest(self, matches: Callable[[Estimate], bool]) -> str:
        found = (str(batch) for batch, gap in self.gaps.items() if matches(gap))
        return next(found, f"none up to {max(self.gaps)}")

    @property
    def run(self) -> Run:
        """The first run that matches on average, or else the largest."""
        return self.ladder[next((b for b, g in self.gaps.items() if g.mean <= 0), max(self.gaps))]


def is_pairing_alone(run: Run) -> bool:
    """Whether it differs from plain flow matching in its pairs, by one method, and in no more."""
    return run.approach == run.family and not any(key.solver == OWN for key in run.values)


def batch_ladder(case: Case) -> dict[int, Run]:
    """The coupling that ran at the most batch sizes, by batch. Random pairing is a batch of 1."""
    series: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in sorted(case.main_runs, key=lambda run: run.complexity):
        if run.batch and not run.round and is_pairing_alone(run):
            series[run.about.get("batch_series", run.method)][run.batch] = run
    ladder = max(series.values(), key=len, default={})
    plain = [run for run in case.main_runs if run.approach == INDEPENDENT]
    return ({1: plain[0]} if plain and ladder else {}) | ladder


def find_matches(case: Case) -> Iterator[Match]:
    # A course is about the times between, which these criteria do not look at.
    ladder = {} if case.is_course else batch_ladder(case)
    sound = [run for run in case.main_runs if not UNEARNED.intersection(run.flags)]
    students = [run for run in sound if run.round == 1 and is_pairing_alone(run)]
    for criterion, key in CRITERIA.items():
        means = {run: x.mean for run in students if (x := run.get(key)) and x.is_finite}
        for student in sorted(means, key=means.__getitem__)[:1]:
            gaps = {
                batch: gap
                for batch, run in ladder.items()
                if run in sound and run.steps == student.steps
                if (gap := difference(run.by_seed(key), student.by_seed(key))) and gap.is_finite
            }
            if max(gaps, default=1) > 1:
                yield Match(case, criterion, student, ladder, gaps)


def which_budget(cases: Iterable[Case]) -> str:
    """What a caption has to add if it takes one run of a method that has several."""
    usual = next((case.usual_steps for case in cases if case.has_several_budgets), None)
    return f" Of a method's budgets, it takes that nearest {usual:,} steps." if usual else ""


def sides(matches: list[Match]) -> tuple[str, str]:
    """The names of the coupling and of the student."""
    couplings = dict.fromkeys(match.ladder[max(match.ladder)].family for match in matches)
    return " or ".join(couplings), " or ".join(dict.fromkeys(m.student.family for m in matches))


def match_title(matches: list[Match]) -> str:
    return "The batch at which {} matches one round of {}".format(*sides(matches))
