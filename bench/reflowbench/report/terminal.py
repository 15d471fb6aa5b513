"""The results, the verdict and the problems, for a terminal of 80 columns."""

from collections import defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from reflowbench.report import answer
from reflowbench.report.estimates import Estimate, count, number
from reflowbench.report.labels import REGIMES, Key, name
from reflowbench.report.problems import Problem, find_problems, flag_meanings, progress
from reflowbench.report.runs import Case, gather, title
from reflowbench.report.verdict import Verdict, judge
from reflowbench.results import SCORE, Results

COLUMNS = {"C": Key("transport_cost"), "S": Key("straightness")} | REGIMES
MOST_PROBLEMS = 12


def print_summary(results: Results, console: Console) -> None:
    cases = gather(results)
    for case in cases:
        _say(console, case.title, style="bold")
        console.print(_table(case))
        console.print()
    if cases:
        _say(
            console,
            f"Means over seeds. C: transport cost. S: straightness. Then {name(SCORE)} by Euler "
            "steps; lower is better. ×N: N times the usual steps. !: flagged or failed seeds.",
            style="dim",
        )
    _print_verdicts(console, [verdicts for case in cases if (verdicts := judge(case))])
    _say(console, "\n" + progress(results, cases))
    _print_problems(console, find_problems(results.manifest, cases))


def _say(console: Console, text: str, indent: int = 0, style: str = "") -> None:
    # Text, unlike str, is never read as markup.
    line = Text(text, style)
    console.print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line)


def _table(case: Case) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("method", overflow="fold")
    columns = COLUMNS | {"seconds" if case.clock == "seconds" else "all steps": Key(case.clock)}
    for heading in columns:
        table.add_column(heading.replace("many steps", "many"), justify="right", no_wrap=True)
    usual = {run.method: run.steps for run in case.main_runs}
    for run in case.runs:
        longer = run.steps != usual[run.method]
        label = run.method + (f" ×{run.steps / usual[run.method]:.3g}" if longer else "")
        means = (_narrow(run.get(key)) for key in columns.values())
        table.add_row(
            Text(label + " !" * bool(run.warnings)), *means, style="dim" if run.is_reference else ""
        )
    return table


def _narrow(value: Estimate | None) -> str:
    return number(value.mean, 3 if abs(value.mean) >= 0.01 else 2) if value else ""


def _print_verdicts(console: Console, by_case: Sequence[Sequence[Verdict]]) -> None:
    _say(console, "\nVerdict at equal training compute", style="bold")
    if not by_case:
        _say(console, answer.NO_VERDICT)
    for verdicts in by_case:
        case = verdicts[0].case
        _say(console, f"{case.title} (budget {case.amount(verdicts[0].budget.limit)})")
        for verdict in verdicts:
            style = "green" if verdict.winner else ""
            _say(console, f"{verdict.regime}: {answer.standing(verdict)}", 2, style)
            if verdict.rival:
                _say(console, answer.duel(verdict), 4, "dim")
        for caveat in answer.caveats(verdicts):
            _say(console, f"Note: {caveat}.", 2, "yellow")
    for sentence in answer.tally([verdict for verdicts in by_case for verdict in verdicts]):
        _say(console, sentence, style="bold")


def _print_problems(console: Console, problems: Sequence[Problem]) -> None:
    methods: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for problem in problems:
        where = title(problem.dataset, problem.dim)
        methods[problem.kind, where, problem.cause].append(problem.method)
    lines = defaultdict(list)
    for (kind, where, cause), named in methods.items():
        lines[kind].append(f"{where}: {', '.join(dict.fromkeys(named))}: {cause}")
    for kind, listed in lines.items():
        _say(console, kind.capitalize(), style="bold red" if kind == "failed" else "bold yellow")
        for line in listed[:MOST_PROBLEMS]:
            _say(console, line, 2)
        if rest := listed[MOST_PROBLEMS:]:
            _say(console, f"The report lists {count(len(rest), 'more line')}.", 2)
    for meaning in flag_meanings(problems):
        _say(console, meaning, style="dim")
