"""What the tables call data sets and methods."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from reflowbench.core.terms import INDEPENDENT, KNOWN_ANSWER
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.method import Method, ancestry, coupling_batch, lineage
from reflowbench.plugins.specs import parse, spec_of

MOST_FOLDERS = 16


def dataset_names(datasets: Mapping[str, Dataset]) -> dict[str, dict[str, Any]]:
    """The columns `dataset` and `dim`. Files of one name get as many folders as tell them apart."""
    folders = dict.fromkeys(datasets, 0)
    for _ in range(MOST_FOLDERS):
        labels = {
            key: (spec_of(dataset, without="dim", folders=folders[key]), dataset.dimension)
            for key, dataset in datasets.items()
        }
        counts = Counter(labels.values())
        for key, label in labels.items():
            folders[key] += counts[label] > 1
    return {key: {"dataset": name, "dim": dim} for key, (name, dim) in labels.items()}


def method_labels(method: Method) -> dict[str, Any]:
    methods = lineage(method)
    return {
        "method": spec_of(method),
        "family": method.name,
        "approach": approach(method),
        "batch": next(filter(None, map(coupling_batch, reversed(methods))), None),
        "round": len(methods) - 1,
    }


def approach(method: Method) -> str:
    """Each method that has a hand in this one, by name, such as "exact_ot + reflow"."""
    words = dict.fromkeys(filter(None, map(_own_approach, ancestry(method))))
    return KNOWN_ANSWER if KNOWN_ANSWER in words else " + ".join(words) or INDEPENDENT


def about_method(method: Method) -> dict[str, Any]:
    """What the report needs, so that it never takes a spec apart."""
    teacher = method.teacher()
    return {
        "summary": (type(method).__doc__ or "").strip().partition("\n")[0],
        "batch_series": _without(method, "batch"),
        "settings": {k: str(v) for k, v in parse(spec_of(method, without="batch")).fields.items()},
        "round_series": spec_of(method, without="rounds"),
        "teacher": spec_of(_root(method)) if teacher else None,
    }


def _own_approach(method: Method) -> str:
    if method.approach is not None:
        return method.approach
    return method.name


def _root(method: Method) -> Method:
    """The method that its rounds start from."""
    return next(
        one for one in reversed(lineage(method)) if one.name != method.name or not one.teacher()
    )


def _without(method: Method, name: str) -> str:
    base = getattr(method, "base", None)
    if name in method.values() or not isinstance(base, Method):
        return spec_of(method, without=name)
    return f"{spec_of(method, without='base')} over {_without(base, name)}"
