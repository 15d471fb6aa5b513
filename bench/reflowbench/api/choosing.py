"""Which of a folder's flows a request means."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflowbench.core.terms import UNEARNED
from reflowbench.datasets.file import File
from reflowbench.errors import InputError, unknown
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import includes, parse, resolve, spec_of
from reflowbench.report.wording import flag_notes
from reflowbench.results.reader import read_manifest, read_results
from reflowbench.study.keys import data_digest
from reflowbench.verdicts.calls import verdict_for
from reflowbench.verdicts.rule import judge
from reflowbench.verdicts.runs import Run

Entry = dict[str, Any]


@dataclass(frozen=True)
class Choice:
    folder: Path
    manifest: Entry
    registry: Registry
    data: Entry
    flow: Entry
    seed: int
    nfe: int | None
    """The verdict's, if the verdict chose the method."""
    given_dataset: Dataset | None

    def dataset(self) -> Dataset:
        return self.given_dataset or resolve(self.data["spec"], "data set", self.registry)[0]


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def choose(
    folder: str | Path,
    method: str | None = None,
    dataset: Any = None,
    training: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    nfe: int | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> Choice:
    folder = Path(folder)
    manifest = read_manifest(folder)
    if not manifest.get("flows"):
        raise InputError(f"{folder} holds measurements, but no flow.")
    study = manifest["study"]
    registry = Registry([*plugins] or [path for path in study["plugins"] if Path(path).is_file()])
    trained = {flow["data"] for flow in manifest["flows"]}
    stored = [data for data in manifest["datasets"] if data["fingerprint"] in trained]
    data, given = _dataset(stored, dataset, registry)
    flows = [flow for flow in manifest["flows"] if flow["data"] == data["fingerprint"]]
    labels = {flow["training"] for flow in flows}
    if training is None:
        training = "" if "" in labels else _only(labels, "training")
    if training not in labels:
        raise unknown("training", training, labels)
    flows = [flow for flow in flows if flow["training"] == training]

    judged, where = judge(read_results(folder)), (data["dataset"], data["dim"], training)
    case = next((c for c in judged if (c.dataset, c.dim, c.training) == where), None)
    by_name, advised = bool(method), False
    if not by_name and len({flow["method"] for flow in flows}) > 1:
        if not judged:
            raise InputError(f"No flow in {folder} has finished. Run its command again to go on.")
        if case and judged[case]:
            verdict, advised = verdict_for(judged[case], nfe), True
            method, steps = verdict.use.method, steps or verdict.use.steps
            nfe = verdict.nfe if nfe is None else nfe
    flows = _matching(flows, method, registry) if method else flows
    method = _only({flow["method"] for flow in flows}, "method")
    lengths = {flow["steps"]: flow for flow in flows}
    if steps is not None and steps not in lengths:
        raise unknown("steps", steps, map(str, lengths))
    steps, seed = steps or max(lengths), study["seeds"][0] if seed is None else seed
    for run in case.runs if case else ():
        if (run.method, run.steps) == (method, steps):
            _heed_flags(run, seed, by_name)
    if advised:
        say(f"Using {method} at NFE {nfe}, the verdict's choice. -m picks another method.")
    return Choice(folder, manifest, registry, data, lengths[steps], seed, nfe, given)


def _heed_flags(run: Run, seed: int, by_name: bool) -> None:
    """A barred run is used only if it is asked for by name, and every flag is said."""
    if not by_name and (bars := sorted(UNEARNED.intersection(run.flags))):
        raise InputError(
            f"No run may be used by default. {' '.join(flag_notes(run.method, bars))} "
            "To use a run all the same, name it with -m."
        )
    own = [flag for flag in run.raised.get(seed, []) if flag not in run.flags]
    say(*flag_notes(run.method, run.flags), *flag_notes(f"Seed {seed} of {run.method}", own))


def _dataset(stored: list[Entry], given: Any, registry: Registry) -> tuple[Entry, Dataset | None]:
    """By spec, by label or, as a last resort that reads the data, by content."""
    if given is None:
        return _only({data["spec"]: data for data in stored}, "dataset"), None
    for data in stored:
        if isinstance(given, str) and given == data["spec"]:
            return data, None
    dataset: Dataset = _only(dict(enumerate(resolve(given, "data set", registry))), "dataset")
    spec, label = parse(spec_of(dataset, complete=True)), parse(spec_of(dataset, without="dim"))
    found = [data for data in stored if includes(parse(data["spec"]), spec)] or [
        data
        for data in stored
        if parse(data["dataset"]) == label and getattr(dataset, "dim", data["dim"]) == data["dim"]
    ]
    if not found and dataset.name == File.name:
        found = [data for data in stored if data.get("takes_any_file")]
    if not found and (content := data_digest(dataset)):
        found = [data for data in stored if data["data"] == content]
    if len(found) != 1:
        raise unknown("data set", spec_of(dataset), (data["spec"] for data in stored))
    return found[0], dataset


def _matching(flows: list[Entry], method: str, registry: Registry) -> list[Entry]:
    """The flow with this label or an equal spec, or else all that have these fields."""
    wanted = parse(method)
    equal = label = None
    if wanted.name in registry.names("method") and wanted.count() == 1:
        (built,) = resolve(method, "method", registry)
        equal, label = parse(spec_of(built, complete=True)), spec_of(built)
    for found in (
        [
            flow
            for flow in flows
            if parse(flow["method"]).fields == wanted.fields
            and parse(flow["method"]).name == wanted.name
        ],
        [flow for flow in flows if equal and includes(parse(flow["spec"]), equal)],
        # Its label outlasts the fields that a method has gained since.
        [flow for flow in flows if flow["method"] == label],
        [flow for flow in flows if includes(parse(flow["spec"]), wanted)],
    ):
        if found:
            return found
    raise unknown("method", method, {flow["method"] for flow in flows})


def _only(choices: Collection[Any], option: str) -> Any:
    if len(choices) != 1:
        raise InputError(f"Choose one {option} of: {'; '.join(sorted(map(str, choices)))}.")
    return next(iter(choices.values() if isinstance(choices, dict) else choices))
