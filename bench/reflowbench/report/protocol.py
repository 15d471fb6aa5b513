"""The protocol in one paragraph, for a paper's methods section."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reflowbench.report.estimates import ALPHA, count
from reflowbench.report.runs import Case


def protocol(manifest: dict[str, Any], cases: Sequence[Case]) -> str:
    study = manifest["study"]
    runs = [run for case in cases for run in case.contenders]
    seeds = {len(run.devices) for run in runs}
    data = (
        f"{d['dataset']} (d = {d['dim']}" + (f"; {d['units']})" if d.get("units") else ")")
        for d in manifest.get("datasets", [])
    )
    parts = {
        "Data": _listed(data),
        "Methods": _listed(run.method for run in runs),
        "Seeds for each method": _listed(sorted(seeds), " or "),
        "Training steps per stage": _listed(sorted({run.steps for run in runs}), " or "),
        "Training, the same for every method": _settings(study.get("training", {})),
        "Evaluation": _settings(study.get("evaluation", {})),
        "Hardware": _listed(manifest.get("hardware", []), "; "),
        "Software": _settings(manifest.get("versions", {})),
        "Commit": manifest.get("commit"),
    }
    return " ".join(
        [
            f"We compared {count(len({run.method for run in runs}), 'method')} with reflowbench.",
            *(f"{heading}: {text}." for heading, text in parts.items() if text),
            "Methods with the same seed share their data, initial weights and evaluation draws, "
            "and each is charged for its teachers, pair generation and solves. Unless a caption "
            f"says otherwise, values are means over seeds with {1 - ALPHA:.0%} t intervals.",
        ]
    )


def _listed(items: Iterable[object], separator: str = ", ") -> str:
    return separator.join(dict.fromkeys(map(str, items)))


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {_value(value)}" for key, value in settings.items())


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"({_settings(value)})"
    if isinstance(value, list):
        return _listed(value, "/") or "none"
    return "by default" if value is None else str(value)
