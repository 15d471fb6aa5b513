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
from reflowbench.report.wording import Origin, report_command
from reflowbench.report.words import count, listed
from reflowbench.results.format import Results
from reflowbench.verdicts.rule import Judged, judge
from reflowbench.verdicts.runs import title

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
        for line, style in (styled for said in answers for styled in _lines(said)):
            say(line, style)
    say(progress(results, list(judged)), "dim")
    failures = _failures(find_problems(results.manifest, list(judged)))
    for failure in failures[:MOST_PROBLEMS]:
        say(failure, "red" * failure.startswith("Failed"))
    if len(failures) > MOST_PROBLEMS:
        say(f"The report lists {count(len(failures) - MOST_PROBLEMS, 'more cause')}.")
    command = answers[0].command if len(answers) == 1 else ""
    # Unwrapped, so that it can be pasted.
    console.print(Text(f"Next: {command or report_command(origin)}"), soft_wrap=True)


def _lines(said: Answer) -> Iterator[tuple[str, str]]:
    yield f"{said.title}. {said.scale}", ""
    for c in said.choices:
        sampled = f" {c.use}, sampled by {c.sampler}" * bool(c.use)
        yield f"At {count(c.nfe, 'call')}, {c.advice}{sampled}.", "bold"
        yield f"  {c.headline}. {c.numbers if c.decided else c.evidence} {c.trend}", ""
        if c.doubts:
            yield f"  {' '.join(c.doubts)}", "yellow"
    yield from ((scores, "") for scores in said.scores)
    yield from ((note, "yellow") for note in said.notes)


def _grid(judged: Judged, answers: Sequence[Answer]) -> Table:
    table = Table(box=None, padding=(0, 1, 0, 0), pad_edge=False)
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
