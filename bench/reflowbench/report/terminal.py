"""The answers, how sure they are and the next command, for a terminal of 80 columns."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reflowbench.core.terms import SAMPLING
from reflowbench.report.answer import Answer, answer, between_times
from reflowbench.report.problems import Problem, find_problems, progress
from reflowbench.report.race import trend_at
from reflowbench.report.wording import Origin, contenders, report_command
from reflowbench.report.words import JUDGES, calls, count, listed, number
from reflowbench.results.format import Results
from reflowbench.verdicts.rule import Judged, Outcome, Verdict, judge
from reflowbench.verdicts.runs import cells_pending, title

MOST_PROBLEMS = 12


def print_summary(results: Results, console: Console, folder: str | Path = "FOLDER") -> None:
    """`folder` is where the results lie, for the commands that are suggested."""

    def say(text: str, style: str = "") -> None:
        lines = textwrap.fill(text, console.width, subsequent_indent="  ")
        # Text, unlike str, is never read as markup.
        console.print(Text(lines, style))

    judged, origin = judge(results), Origin(folder, results.manifest)
    answers = [answer(case, verdicts, origin) for case, verdicts in judged.items()]
    if len(answers) > 1:
        console.print(_grid(judged, answers))
        if any(choice.caveats for said in answers for choice in said.choices):
            say("* Provisional, flagged or at unequal compute: the report says which.", "yellow")
        for case, said in zip(judged, answers, strict=True):
            for line in (*said.scores, *between_times(case)):
                say(f"{case.title}: {line}")
    else:
        for said, verdicts in zip(answers, judged.values(), strict=True):
            say(f"{said.title}. {said.scale}")
            if verdicts:
                console.print(_answers(verdicts, said, origin))
            for line in (*_close_calls(verdicts), *said.scores):
                say(line)
            for line in (*_doubts(said), *said.notes):
                say(line, "yellow")
    failures = _failures(find_problems(results.manifest, list(judged)))
    if failures or cells_pending(results) or len(answers) != 1:
        say(progress(results, list(judged)), "dim")
    for failure in failures[:MOST_PROBLEMS]:
        say(failure, "red" * failure.startswith("Failed"))
    if len(failures) > MOST_PROBLEMS:
        say(f"The report lists {count(len(failures) - MOST_PROBLEMS, 'more cause')}.")
    command = answers[0].command if len(answers) == 1 else ""
    # Unwrapped, so that it can be pasted.
    console.print(Text(f"Next: {command or report_command(origin)}"), soft_wrap=True)


def _answers(verdicts: Sequence[Verdict], said: Answer, origin: Origin) -> Table:
    rows = []
    for verdict, choice in zip(verdicts, said.choices, strict=True):
        run, trend = verdict.use, trend_at(verdict.nfe, origin.manifest)
        row = {"Calls": str(verdict.nfe), "Use": choice.use or "no run"}
        if choice.use:
            row["Sampler"] = run.sampler(verdict.nfe).partition("(")[0]
            row |= {JUDGES[j]: number(verdict.score(run, j), 2) for j in verdict.margins}
        row["Outcome"] = choice.outcome
        rows.append(row | ({"Will last": "likely" if trend.lasts else "unsure"} if trend else {}))
    table, headings = _table(), list(dict.fromkeys(name for row in rows for name in row))
    for heading in headings:
        table.add_column(heading[0].upper() + heading[1:], overflow="fold")
    for row in rows:
        table.add_row(*(Text(row.get(name, ""), "bold" * (name == "Use")) for name in headings))
    return table


def _close_calls(verdicts: Sequence[Verdict]) -> Iterator[str]:
    rivals = defaultdict(list)
    for verdict in verdicts:
        if verdict.outcome is Outcome.CANNOT_TELL and not verdict.is_barred:
            rival = contenders(verdict)[0]
            named = f"{verdict.case.name(rival)} has {number(verdict.score(rival), 2)}"
            rivals[named].append(verdict.nfe)
    if rivals:
        yield f"Nearest rivals: {'; '.join(f'{r} at {calls(at)}' for r, at in rivals.items())}."


def _doubts(said: Answer) -> Iterator[str]:
    """Each once, with the numbers of calls at which it holds."""
    places = defaultdict(list)
    for choice in said.choices:
        for doubt in choice.doubts:
            places[doubt].append(choice.nfe)
    return (f"At {calls(at)}: {doubt}" for doubt, at in places.items())


def _table() -> Table:
    return Table(box=None, padding=(0, 1, 0, 0), pad_edge=False)


def _grid(judged: Judged, answers: Sequence[Answer]) -> Table:
    table = _table()
    for heading in ("What to use at", *(count(nfe, "call") for nfe in SAMPLING.values())):
        table.add_column(heading, overflow="fold")
    for verdicts, said in zip(judged.values(), answers, strict=True):
        cells = dict.fromkeys(SAMPLING.values(), Text())
        for verdict, choice in zip(verdicts, said.choices, strict=True):
            use = verdict.side[verdict.use] if choice.use else "no run"
            outcome = choice.outcome + "*" * bool(choice.caveats)
            cells[verdict.nfe] = Text.assemble((use, "bold"), "\n", (outcome, "dim"))
        table.add_row(Text(said.title), *cells.values())
    return table


def _failures(problems: Sequence[Problem]) -> list[str]:
    """Each cause once, with all that it befell. Flags already stand beside the verdicts."""
    befell: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for problem in problems:
        if problem.state != "flagged":
            befell[problem.state, problem.cause][title(*problem[:3])].append(problem.method)
    who = ("; ".join(f"{listed(m)} on {at}" for at, m in on.items()) for on in befell.values())
    return [f"{state.title()}: {next(who)}: {cause}" for state, cause in befell]
