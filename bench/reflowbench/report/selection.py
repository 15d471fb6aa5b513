"""Which runs the figures show, and under which names."""

import math
import re
from collections.abc import Mapping, Sequence

from reflowbench.core.terms import SAMPLING
from reflowbench.errors import InputError, unknown
from reflowbench.plugins.specs import includes, parse
from reflowbench.report.words import listed
from reflowbench.verdicts.rule import Verdict
from reflowbench.verdicts.runs import Case, Run

# The label of each method that was asked for, and the runs of one case by their labels.
Names = Mapping[str, str]
Shown = dict[str, Run]
# A spec ends at the first "=" that is outside its brackets and its quotes.
REQUEST = re.compile(r'(\s*\w+(?:\((?:"(?:\\.|[^"\\])*"|[^"])*?\))?)\s*(?:=(.*))?', re.DOTALL)


def names_asked(requests: Sequence[str], cases: Sequence[Case]) -> Names:
    """Each request is SPEC or SPEC=LABEL. A spec may leave out fields, and then means several."""
    known = {run.method: run.family for case in cases for run in case.runs}
    names: dict[str, str] = {}
    for request in requests:
        spec, label = split.groups() if (split := REQUEST.fullmatch(request)) else (request, None)
        kin = (method for method in known if known[method] == parse(spec).name)
        found = [spec] if spec in known else [m for m in kin if includes(parse(m), parse(spec))]
        if not found:
            raise unknown("method", spec, known)
        names |= {method: (label or "").strip() or method for method in found}
    for label in names.values():
        if len(named := [method for method in names if names[method] == label]) > 1:
            raise InputError(f"The label {label!r} would stand for {listed(named)}. Name just one.")
    return names


def label(case: Case, run: Run, names: Names) -> str:
    return names.get(run.method, run.method) + case.name(run).removeprefix(run.method)


def featured(case: Case, verdicts: list[Verdict], names: Names) -> Shown:
    """Those asked for. By default the user's, each run to use, and every other method's best.

    Where it can be, that best is of the same budget as a run to use.
    """
    if names:
        runs = [run for method in names for run in case.runs if run.method == method]
    else:
        used = {verdict.use for verdict in verdicts}
        used |= {run for run in case.runs if run.method in case.user_methods}
        budgets = {verdict.use.steps for verdict in verdicts}
        best: dict[tuple[str, str], Run] = {}
        for run in sorted(
            case.contenders or case.runs,
            key=lambda r: (r not in used, r.steps not in budgets, _ranks(case, r)),
        ):
            best.setdefault((run.approach, run.family), run)
        runs = [run for run in case.runs if run in used or run in best.values()]
    return {label(case, run, names): run for run in runs}


def remarks(case: Case, shown: Shown) -> str:
    """What a figure of these runs has to add to its caption."""
    flagged = [f"{name} ({', '.join(run.flags)})" for name, run in shown.items() if run.flags]
    absent = [case.name(run) for run in case.contenders if run not in shown.values()]
    said = {"Flagged": flagged, "Only in the tables": absent}
    return "".join(f" {what}: {listed(runs)}." for what, runs in said.items() if runs)


def _ranks(case: Case, run: Run) -> list[float]:
    """Its scores, with the one at 4 calls first."""
    found = (run.marks.get((case.judge, nfe)) for nfe in (SAMPLING["4"], *SAMPLING.values()))
    return [marks.mean if marks else math.inf for marks in found]
