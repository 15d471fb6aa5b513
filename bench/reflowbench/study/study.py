"""A study as written: a preset or TOML file, with flags on top."""

import json
import math
import tomllib
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from reflowbench.dataio.text import decoded
from reflowbench.errors import InputError, unknown
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.specs import MAX_CELLS
from reflowbench.results.migrations import upgraded_manifest
from reflowbench.study.presets import study_file
from reflowbench.training.protocol import DEFAULT_STEPS, Settings, Training


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _seed_list(value: Any) -> Any:
    if type(value) is not int:
        return _listed(value)
    if not 1 <= value <= MAX_CELLS:
        raise ValueError(f"the number of seeds must be from 1 to the limit of {MAX_CELLS:,} cells")
    return list(range(value))


Specs = Annotated[list[Any], BeforeValidator(_listed)]
Seeds = Annotated[list[NonNegativeInt], BeforeValidator(_seed_list), Field(min_length=1)]
Steps = Annotated[list[PositiveInt], BeforeValidator(_listed), Field(min_length=1)]


class Block(Settings):
    """Data sets × methods × steps × seeds. What an `extra` block leaves out is the study's."""

    datasets: Specs = []
    methods: Specs = []
    steps: Steps | None = None
    seeds: Seeds | None = None
    training: dict[str, Any] = {}
    """The keys of Training. A list is an axis."""


class Published(Settings):
    dataset: str
    method: str
    metric: str
    mean: float
    sd: float


class Study(Block):
    seeds: Seeds = [0, 1, 2]
    steps: Steps = [DEFAULT_STEPS]
    skip: list[str] = []
    """Methods that `*` leaves out."""
    extra: list[Block] = []
    plugins: Specs = []
    evaluation: Evaluation = Evaluation()
    checkpoint_seconds: PositiveFloat = 120
    published: list[Published] = []
    published_source: str = ""


def read_study(study: str | Path | None, overrides: Mapping[str, Any]) -> tuple[Study, Path]:
    """The study with `overrides` applied, and the folder that its relative paths start from."""
    path = None if study is None else study_file(study)
    written = _read(path) if path else {}
    folder = path.parent if path else Path()
    if isinstance(written.get("plugins"), list | str):
        written["plugins"] = [folder / str(name) for name in _listed(written["plugins"])]
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.keys() & {"datasets", "methods"}:
        written.pop("extra", None)
        written.pop("published", None)
    if isinstance(written.get("extra"), list):
        for block in filter(lambda block: isinstance(block, dict), written["extra"]):
            for axis in given.keys() & {"steps", "seeds"}:
                block.pop(axis, None)
    for key, value in given.items():
        if key == "plugins":
            value = [*_listed(written.get(key, [])), *_listed(value)]
        elif isinstance(value, Mapping) and isinstance(written.get(key), dict):
            value = written[key] | dict(value)
        written[key] = value
    parsed = validated(Study, written, path)
    for block in (parsed, *parsed.extra):
        trainings(parsed.training | block.training, path)
    return parsed, Path() if "datasets" in given else folder


def trainings(settings: Mapping[str, Any], path: Path | None = None) -> list[Training]:
    """One protocol for each combination of the settings' lists."""
    axes = {key: _listed(value) for key, value in settings.items()}
    if not 0 < math.prod(map(len, axes.values())) <= MAX_CELLS:
        raise InputError(f"[training] has an empty list, or over {MAX_CELLS:,} combinations.")
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return [validated(Training, combination, path) for combination in combinations]


def validated[Table: BaseModel](
    model: type[Table], written: Mapping[str, Any], path: Path | None = None
) -> Table:
    try:
        return model.model_validate(written)
    except ValidationError as error:
        problems = " ".join(_explain(model, problem) for problem in error.errors()[:5])
        raise InputError(f"{path}: {problems}" if path else problems) from error


def _read(path: Path) -> dict[str, Any]:
    try:
        text = decoded(path.name, path.read_bytes())
        if path.suffix != ".json":
            # TOML allows neither a lone CR nor the no-break spaces of text copied from a page.
            return tomllib.loads("\n".join(text.splitlines()).replace("\xa0", " "))
        return upgraded_manifest(json.loads(text))["study"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the study {path}: {error}") from error


def _explain(model: type[BaseModel], problem: Any) -> str:
    *inner, key = [part for part in problem["loc"] if isinstance(part, str)]
    tables = ["training"] if model is Training else inner
    if problem["type"] != "extra_forbidden":
        return f"{'.'.join([*tables, key])} = {problem['input']!r}: {problem['msg']}."
    for table in inner:
        annotation: Any = model.model_fields[table].annotation
        model = (get_args(annotation) or (annotation,))[0]
    return str(unknown(f"key of [{tables[-1]}]" if tables else "key", key, model.model_fields))
