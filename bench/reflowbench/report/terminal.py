"""The scores, the verdicts and the failures, for a terminal of 80 columns."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from reflowbench.report.answer import Answer, answer, tally, terms
from reflowbench.report.problems import Problem, find_problems, progress
from reflowbench.results import FLAGS, SAMPLING, Results
from reflowbench.verdicts.contest import Outcome, judge
from reflowbench.verdicts.estimates import Estimate, count, listed, number
from reflowbench.verdicts.runs import Case
from reflowbench.verdicts.wording import STEPS, Origin

GEOMETRY = {"C": "transport_cost", "S": "straightness"}
MOST_PROBLEMS = 12


def print_summary(results: Results, console: Console, folder: str | Path = "FOLDER") -> None:
    """`folder` is where the results lie, for the commands that are suggested."""
    judged, origin = judge(results), Origin(folder, results.manifest)
    for case, of_case in judged.items():
        said = answer(case, of_case, origin)
        _say(console, f"{said.title} ({said.scale})", style="bold")
        console.print(_table(case))
        console.print()
        _print_answer(console, said)
        console.print()
    verdicts = [verdict for of_case in judged.values() for verdict in of_case]
    for sentence in tally(verdicts):
        _say(console, sentence, style="bold")
    if judged:
        meanings = terms(results.manifest, verdicts) | {
            "C": "transport cost, the mean squared distance that a point is moved",
            "S": "straightness, 0 for straight paths",
        }
        used = (verdict.use for verdict in verdicts)
        meanings |= {r.family: r.about.get("summary", "") for r in used if r.family not in meanings}
        flags = {flag for case in judged for run in case.runs for flag in run.flags}
        meanings |= {f"[{flag}]": FLAGS.get(flag, "") for flag in sorted(flags)}
        key = Table.grid(padding=(0, 2))
        for term, text in meanings.items():
            if text:
                key.add_row(Text(term), Text(text), style="dim")
        console.print(key)
    _say(console, progress(results, judged))
    _print_problems(console, find_problems(results.manifest, judged))


def _say(console: Console, text: str, indent: int = 0, style: str = "") -> None:
    # Text, unlike str, is never read as markup.
    line = Text(text, style)
    console.print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line)


def _table(case: Case) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("score at", overflow="fold")
    for heading in (*STEPS.values(), *GEOMETRY):
        table.add_column(heading.replace("many steps", "many"), justify="right", no_wrap=True)
    for run in case.runs:
        marks = ["reference"] * run.is_reference + run.warnings
        label = case.name(run) + (f" [{', '.join(marks)}]" if marks else "")
        values = [*map(run.score, SAMPLING), *map(run.get, GEOMETRY.values())]
        table.add_row(Text(label), *map(_narrow, values), style="dim" if run.is_reference else "")
    return table


def _narrow(value: Estimate | None) -> str:
    return number(value.mean, 3 if abs(value.mean) >= 0.1 else 2) if value else ""


def _print_answer(console: Console, said: Answer) -> None:
    for choice in said.choices:
        decided = choice.outcome in (Outcome.WINS, Outcome.EQUAL)
        line = f"At {choice.steps}: {choice.headline}. Use {choice.use}, score {choice.score}."
        _say(console, line, style="green" if decided else "yellow")
        _say(console, " ".join(filter(None, (choice.how_sure, choice.lead, choice.settle))), 2)
        for doubt in choice.doubts:
            _say(console, doubt, 2, "yellow")
    for note in said.notes:
        _say(console, note, style="yellow" if said.choices else "")
    if said.command:
        # Unwrapped, so that it can be pasted.
        console.print(Text(f"Next: {said.command}"), soft_wrap=True)


def _print_problems(console: Console, problems: Sequence[Problem]) -> None:
    """Each cause once, with all that it befell. Flags already stand beside their runs."""
    befell: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for problem in problems:
        if problem.kind != "flagged":
            befell[problem.kind, problem.cause][problem.where].append(problem.method)
    for (kind, cause), cases in list(befell.items())[:MOST_PROBLEMS]:
        who = "; ".join(f"{listed(methods)} on {where}" for where, methods in cases.items())
        _say(console, f"{kind.capitalize()}: {who}: {cause}", style="red" * (kind == "failed"))
    if len(befell) > MOST_PROBLEMS:
        _say(console, f"The report lists {count(len(befell) - MOST_PROBLEMS, 'more cause')}.")
