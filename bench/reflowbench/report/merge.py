"""Results from several folders as one, provided that they measure the same things."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from reflowbench.errors import InputError
from reflowbench.results.format import CELL, Results
from reflowbench.verdicts.rule import LEAST_MARGIN
from reflowbench.verdicts.runs import cell_of

LISTS = ("hardware", "datasets", "skipped", "user_methods")


def merge(parts: Mapping[Path, Results]) -> Results:
    """A cell that is present twice is taken from the first folder that has it."""
    _require_comparable(parts)
    every = list(parts.values())
    if len(every) == 1:
        return every[0]
    owners = {cell: at for at in list(parts)[::-1] for cell in _finished(parts[at].metrics)}

    def owned(table: str) -> pd.DataFrame:
        tables = {at: getattr(part, table).set_index(list(CELL)) for at, part in parts.items()}
        kept = (rows.loc[[owners.get(c) == at for c in rows.index]] for at, rows in tables.items())
        return pd.concat(kept).reset_index()

    datasets = pd.concat([part.datasets for part in every], ignore_index=True)
    homes = {cell[:-1]: at for cell, at in sorted(owners.items(), reverse=True)}
    return Results(
        metrics=owned("metrics"),
        curves=owned("curves"),
        datasets=datasets.drop_duplicates(["dataset", "dim", "metric", "batch"]),
        manifest=_merge_manifests(every, set(owners)) | {"homes": homes},
        pictures={key: value for part in reversed(every) for key, value in part.pictures.items()},
    )


def _require_comparable(parts: Mapping[Path, Results]) -> None:
    seen: dict[str, tuple[Path, object]] = {}
    for folder, part in parts.items():
        for what, value in _identity(part.manifest):
            other, expected = seen.setdefault(what, (folder, value))
            if value != expected:
                raise InputError(
                    f"{other} and {folder} cannot be reported together: {what} is {expected!r} in "
                    f"one and {value!r} in the other. Report them apart, or run one again."
                )


def _identity(manifest: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "the format", manifest["format"]
    for section in ("training", "evaluation"):
        settings = manifest["study"].get(section, {})
        for setting, value in settings.items():
            yield f"the {section} setting {setting}", value
        yield f"the list of {section} settings", sorted(settings)
    for stage, fingerprint in manifest.get("code", {}).items():
        yield f"the fingerprint of the {stage} code", fingerprint
    for data in manifest.get("datasets", []):
        name = f"{data['dataset']} at d = {data['dim']}"
        yield f"the fingerprint of {name}", data["fingerprint"]
        yield f"the evaluation of {name}", data.get("evaluation")
    for method, fingerprint in manifest.get("methods", {}).items():
        yield f"the fingerprint of {method}", fingerprint


def _finished(metrics: pd.DataFrame) -> set[tuple[Any, ...]]:
    return set(metrics[list(CELL)].drop_duplicates().itertuples(index=False, name=None))


def _merge_manifests(parts: list[Results], finished: set[tuple[Any, ...]]) -> dict[str, Any]:
    manifests = [part.manifest for part in parts]
    studies = [manifest["study"] for manifest in manifests]
    failures = {
        cell: failure
        for failure in _union(manifests, "failures")
        if (cell := cell_of(failure)) not in finished
    }
    packages = _distinct(package for m in manifests for package in m.get("versions", {}))
    return {
        "name": _joined(manifests, "name"),
        "commit": _joined(manifests, "commit"),
        "command": _joined(manifests, "command"),
        "score_is": _joined(manifests, "score_is"),
        "least_margin": manifests[0].get("least_margin", LEAST_MARGIN),
        "about_methods": {k: v for m in manifests for k, v in m.get("about_methods", {}).items()},
        "study": studies[0]
        | {axis: _union(studies, axis) for axis in ("seeds", "steps", "published")}
        | {"published_source": _joined(studies, "published_source")},
        "versions": {p: _joined([m.get("versions", {}) for m in manifests], p) for p in packages},
        "cells": len(finished) + len(failures) + _pending(parts),
        "failures": list(failures.values()),
    } | {name: _union(manifests, name) for name in LISTS}


def _pending(parts: list[Results]) -> int:
    """Cells still to run. Folders with one plan share its cells; other plans count apart."""
    plans = [
        [part.manifest.get(name) for name in ("cells", "study", "datasets", "methods")]
        for part in parts
    ]
    pending = 0
    for plan in _distinct(plans):
        tried: set[tuple[Any, ...]] = set()
        for part in (part for part, own in zip(parts, plans, strict=True) if own == plan):
            tried |= _finished(part.metrics)
            tried |= set(map(cell_of, part.manifest.get("failures", [])))
        pending += max((plan[0] or 0) - len(tried), 0)
    return pending


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list({repr(item): item for item in items}.values())


def _union(records: list[dict[str, Any]], name: str) -> list[Any]:
    return _distinct(item for record in records for item in record.get(name) or [])


def _joined(records: list[dict[str, Any]], name: str) -> str:
    return " + ".join(_distinct(str(record[name]) for record in records if record.get(name)))
