"""The scores, the verdicts and the failures, for a terminal of 80 columns."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reflowbench.core.terms import SAMPLING
from reflowbench.report.answer import answer, tally, terms
from reflowbench.report.problems import Problem, find_problems, progress
from reflowbench.results.format import Results
from reflowbench.verdicts.contest import judge
from reflowbench.verdicts.estimates import count, listed, number
from reflowbench.verdicts.runs import Case, title
from reflowbench.verdicts.wording import Origin

GEOMETRY = {"C": "transport_cost", "S": "straightness"}
MEANINGS = {
    "C": "transport cost, the mean squared distance that a point is moved",
    "S": "straightness, 0 for straight paths",
}
MOST_PROBLEMS = 12


def print_summary(results: Results, console: Console, folder: str | Path = "FOLDER") -> None:
    """`folder` is where the results lie, for the commands that are suggested."""

    def say(text: str, style: str = "", indent: str = "") -> None:
        lines = textwrap.fill(text, console.width, initial_indent=indent, subsequent_indent="  ")
        # Text, unlike str, is never read as markup.
        console.print(Text(lines, style))

    judged, origin = judge(results), Origin(folder, results.manifest)
    for case, verdicts in judged.items():
        said = answer(case, verdicts, origin)
        say(f"{said.title} ({said.scale})", "bold")
        console.print(_table(case), "")
        for choice in said.choices:
            say(f"At {choice.steps}, {choice.advice} {choice.use}.", "bold")
            # One data set leaves room for the evidence, which is otherwise left to the report.
            evidence = [choice.evidence] * (len(judged) == 1)
            say(" ".join([choice.headline, choice.numbers, *evidence, choice.settle]), indent="  ")
            for doubt in choice.doubts:
                say(doubt, "yellow", "  ")
        for note in said.notes:
            say(note, "yellow" if said.choices else "")
        if said.command:
            # Unwrapped, so that it can be pasted.
            console.print(Text(f"Next: {said.command}"), soft_wrap=True)
        console.print()
    for sentence in tally(judged):
        say(sentence, "bold")
    measured = {column: MEANINGS[column] for case in judged for column in _geometry(case)}
    for term, meaning in (terms(results.manifest, judged) | measured).items():
        say(f"{term}: {meaning}", "dim")
    say(progress(results, list(judged)))
    failures = _failures(find_problems(results.manifest, list(judged)))
    for failure in failures[:MOST_PROBLEMS]:
        say(failure, "red" * failure.startswith("Failed"))
    if len(failures) > MOST_PROBLEMS:
        say(f"The report lists {count(len(failures) - MOST_PROBLEMS, 'more cause')}.")


def _geometry(case: Case) -> list[str]:
    return [column for column, metric in GEOMETRY.items() if case.shared(metric)]


def _table(case: Case) -> Table:
    table, geometry = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0), _geometry(case)
    table.add_column("score at", overflow="fold")
    for heading in ("1 step", "4 steps", "many", *geometry):
        table.add_column(heading, justify="right", no_wrap=True)
    for run in case.runs:
        marks = ["reference"] * run.is_reference + run.warnings
        label = case.name(run) + (f" [{', '.join(marks)}]" if marks else "")
        values = [*map(run.score, SAMPLING), *(run.get(GEOMETRY[column]) for column in geometry)]
        cells = (number(x.mean, 3 if abs(x.mean) >= 0.1 else 2) if x else "" for x in values)
        table.add_row(Text(label), *cells, style="dim" if run.is_reference else "")
    table.add_row("(floor)", *[number(case.floor, 2)] * len(SAMPLING), style="dim")
    return table


def _failures(problems: Sequence[Problem]) -> list[str]:
    """Each cause once, with all that it befell. Flags already stand beside their runs."""
    befell: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for problem in problems:
        if problem.state != "flagged":
            befell[problem.state, problem.cause][title(*problem[:3])].append(problem.method)
    who = ("; ".join(f"{listed(m)} on {at}" for at, m in on.items()) for on in befell.values())
    return [f"{state.title()}: {next(who)}: {cause}" for state, cause in befell]
