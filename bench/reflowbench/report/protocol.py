"""The protocol and the verdict's rule, each as a paragraph for a paper's methods section."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reflowbench.core.terms import CLASSIFIER, UNEARNED
from reflowbench.report.words import count, seconds
from reflowbench.verdicts import rule
from reflowbench.verdicts.estimates import ALPHA
from reflowbench.verdicts.runs import Case

Settings = Mapping[str, Any]


def protocol(manifest: dict[str, Any], cases: Sequence[Case]) -> str:
    study, runs = manifest["study"], [run for case in cases for run in case.contenders]
    trained = manifest.get("command") != "measure"
    shared, own = _parted(
        [
            (c.about.get("protocol") or {}).get(c.training) or study.get("training", {})
            for c in cases
        ]
    )
    judging, own_judging = _parted(
        [case.about.get("evaluation") or study.get("evaluation", {}) for case in cases]
    )
    parts = {
        "Data": _listed(map(_data, cases, own, own_judging), "; "),
        "Methods": _listed(run.method for run in runs),
        "Seeds for each method": _listed(sorted({len(run.devices) for run in runs}), " or "),
        "Training, the same for every method": _settings(shared),
        "Samplers, chosen on validation rows": _listed(manifest.get("samplers", [])),
        "Evaluation": _settings(judging),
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


def verdict_rule(verdicts: Sequence[rule.Verdict]) -> str:
    judges = "by the score"
    if any(CLASSIFIER in verdict.margins for verdict in verdicts):
        judges += f", and by a classifier's AUC with a margin of {rule.CLASSIFIER_MARGIN}"
    compared = f"At each number of calls, runs are compared on held-out rows {judges}."
    if courses := [verdict for verdict in verdicts if verdict.case.is_course]:
        compared = f"{compared} " * (len(courses) < len(verdicts)) + (
            "On a time course, each method is trained again without each inner time, and runs are "
            "compared at those times, on average, by W1 and by the score. W1 ranks them, and its "
            f"margin is like the score's, but at least {rule.OF_W1:.0%} of the best W1."
        )
    return (
        f"{compared} The score's margin "
        f"is {rule.OF_HEIGHT:.0%} of the best score's height above the floor, and at least "
        f"{verdicts[0].least_margin}. Differences are paired by seed, and on real data their "
        "standard error includes the luck of the held-out rows. One run beats another if it leads "
        "by more than a margin and its t interval excludes 0, at a level that gives identical "
        f"methods a winner at most {rule.FALSE_WINNERS:.0%} of the time. A run is as good as any "
        "if no run leads it by more than a margin, with one standard error to spare on the score "
        "against each other method that it does not beat. It wins if it also beats every other "
        "method. We recommend the cheapest run that wins, or else the cheapest that is as good as "
        "any; if there is none, we cannot tell. Runs that overspent or diverged do not enter, nor "
        f"do those flagged {' or '.join(sorted(UNEARNED))} on most of their seeds."
    )


def _parted(every: list[Settings]) -> tuple[Settings, list[Settings]]:
    """The settings that all cases share, and the rest of each one's."""
    first = every[0] if every else {}
    shared = {key: x for key, x in first.items() if all(own.get(key) == x for own in every)}
    return shared, [{key: x for key, x in own.items() if key not in shared} for own in every]


def _data(case: Case, training: Settings, evaluation: Settings) -> str:
    rows = _listed(f"{n} {part}" for part, n in (case.about.get("rows") or {}).items())
    most = "up to " * case.has_several_budgets
    facts = (
        case.about.get("units"),
        rows and f"rows: {rows.replace('heldout', 'held out')}",
        f"{most}{seconds(case.budget)} of counted compute" if case.budget else _equal_steps(case),
        _settings(training),
        evaluation and f"evaluation: {_settings(evaluation)}",
    )
    return f"{case.title} ({_listed(filter(None, facts), '; ')})" if any(facts) else case.title


def _equal_steps(case: Case) -> str:
    steps = sorted({run.steps for run in case.contenders if run.seconds})
    return f"{_listed(steps, ' or ')} training steps a stage" if steps else ""


def _listed(items: Iterable[object], separator: str = ", ") -> str:
    return separator.join(dict.fromkeys(map(str, items)))


def _settings(settings: Settings) -> str:
    """Those that are not set say nothing, and are left out."""
    known = {key.replace("_", " "): value for key, value in settings.items() if value != []}
    return ", ".join(f"{key} {_value(x)}" for key, x in known.items() if x is not None)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"({_settings(value)})"
    if isinstance(value, list):
        return _listed(value, "/")
    return f"{value:g}" if isinstance(value, float) else str(value)
