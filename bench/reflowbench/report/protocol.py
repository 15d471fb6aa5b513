"""The protocol and the verdict's rule, each as a paragraph for a paper's methods section."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reflowbench.verdicts import contest
from reflowbench.verdicts.estimates import ALPHA, count
from reflowbench.verdicts.runs import Case
from reflowbench.verdicts.wording import seconds


def protocol(manifest: dict[str, Any], cases: Sequence[Case]) -> str:
    study, runs = manifest["study"], [run for case in cases for run in case.contenders]
    trained = manifest.get("command") != "measure"
    settings = [
        (case.about.get("protocol") or {}).get(case.training) or study.get("training", {})
        for case in cases
    ]
    first = settings[0] if settings else {}
    shared = {key: x for key, x in first.items() if all(own.get(key) == x for own in settings)}
    own = ({key: x for key, x in each.items() if key not in shared} for each in settings)
    budgeted = any(case.budget for case in cases)
    length = "Compute, in plain training steps" if budgeted else "Training steps per stage"
    parts = {
        "Data": _listed(map(_data, cases, own), "; "),
        "Methods": _listed(run.method for run in runs),
        "Seeds for each method": _listed(sorted({len(run.devices) for run in runs}), " or "),
        length: trained and _listed(sorted({run.steps for run in runs}), " or "),
        "Training, the same for every method": _settings(shared),
        "Evaluation": _settings(study.get("evaluation", {})),
        "In place of the score": manifest.get("score_is"),
        "Hardware": _listed(manifest.get("hardware", []), "; "),
        "Software": _settings(manifest.get("versions", {})),
        "Commit": manifest.get("commit"),
    }
    sharing = (
        "Methods with the same seed share their data, initial weights and evaluation draws, and "
        "each is charged for its teachers and its pairing. Unless a caption says otherwise, values "
        f"are means over seeds with {1 - ALPHA:.0%} t intervals."
    )
    opening = f"We measured {count(len({run.method for run in runs}), 'method')} with reflowbench."
    details = (f"{heading}: {text}." for heading, text in parts.items() if text)
    return " ".join([opening, *details, *[sharing] * trained])


def verdict_rule(verdicts: Sequence[contest.Verdict]) -> str:
    choice = (
        "Each approach is represented by its run with the best mean validation score, among those "
        "within the compute budget."
        if all(verdict.validated for verdict in verdicts)
        else "Without validation scores, each approach is represented by its best run on held-out "
        "data, and intervals are widened for the number of runs."
    )
    least = f"{verdicts[0].least_margin}, " if verdicts[0].least_margin else ""
    return (
        "There is a verdict for each data set at 1, 4 and many calls of the network. "
        f"{choice} The leader has the lowest mean score on held-out data. Its lead over each other "
        "approach has a t interval, paired over seeds, which on real data includes the variance "
        "between folds of the held-out rows, and which is wide enough that identical methods give "
        f"a winner at most {ALPHA:.0%} of the time. An approach is equally good if its difference "
        f"is bounded within the margin, the largest of {least}{contest.OF_GAUSSIAN:.0%} of a "
        f"fitted Gaussian's height above the floor and {contest.OF_LEADER:.0%} of the leader's. "
        "Otherwise it is clearly worse if the interval excludes 0, and else we cannot tell. Among "
        "those not ruled out we recommend the first to come within the margin as it trains. Runs "
        "that fail a fit check are left out, and we name no winner that owes its place to that."
    )


def _data(case: Case, own_settings: Mapping[str, Any]) -> str:
    rows = _listed(f"{n} {part}" for part, n in (case.about.get("rows") or {}).items())
    facts = (
        case.about.get("units"),
        rows and f"rows: {rows.replace('heldout', 'held out')}",
        case.budget and f"{seconds(case.budget)} of counted compute",
        _settings(own_settings),
    )
    return f"{case.title} ({_listed(filter(None, facts), '; ')})" if any(facts) else case.title


def _listed(items: Iterable[object], separator: str = ", ") -> str:
    return separator.join(dict.fromkeys(map(str, items)))


def _settings(settings: Mapping[str, Any]) -> str:
    """Those that are not set say nothing, and are left out."""
    known = {key.replace("_", " "): value for key, value in settings.items() if value != []}
    return ", ".join(f"{key} {_value(x)}" for key, x in known.items() if x is not None)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"({_settings(value)})"
    if isinstance(value, list):
        return _listed(value, "/")
    return f"{value:g}" if isinstance(value, float) else str(value)
