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
    names = (one.name if one.approach is None else one.approach for one in ancestry(method))
    words = dict.fromkeys(filter(None, names))
    return KNOWN_ANSWER if KNOWN_ANSWER in words else " + ".join(words) or INDEPENDENT


def about_method(method: Method) -> dict[str, Any]:
    """What the report needs, so that it never takes a spec apart."""
    settings = parse(spec_of(method, without=method.batch_field)).fields
    return {
        "summary": (type(method).__doc__ or "").strip().partition("\n")[0],
        "batch_series": _batch_series(method),
        "settings": {k: str(v) for k, v in settings.items()},
        "round_series": spec_of(method, without=method.round_field),
        "teacher": spec_of(_root(method)) if method.teacher() else None,
    }


def _root(method: Method) -> Method:
    """The method that its rounds start from."""
    return next(
        one for one in reversed(lineage(method)) if one.name != method.name or not one.teacher()
    )


def _batch_series(method: Method) -> str:
    """The spec without the batch, which may be that of a method within it."""
    inner = [(name, value) for name, value in method.values().items() if isinstance(value, Method)]
    if method.batch_field in method.values() or not inner:
        return spec_of(method, without=method.batch_field)
    name, base = inner[0]
    return f"{spec_of(method, without=name)} over {_batch_series(base)}"
