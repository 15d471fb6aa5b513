"""Specs such as `reflow(base=exact_ot(batch=[16, 256]))`: parsed and printed, never evaluated."""

import ast
import itertools
import json
import keyword
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import ConfigDict, InstanceOf, TypeAdapter, ValidationError

from reflowbench.errors import InputError, unknown
from reflowbench.plugins.base import Plugin, spec_fields
from reflowbench.plugins.catalogue import snake_case
from reflowbench.plugins.registry import Registry, kind_of

MAX_CELLS = 100_000
WORDS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True)
class Call:
    """A parsed spec. Each field holds its alternatives: literals, bare words and other calls."""

    name: str
    fields: dict[str, list[Any]]
    swept: frozenset[str] = frozenset()
    """The fields that were written as lists."""

    def count(self) -> int:
        return math.prod(
            sum(value.count() if isinstance(value, Call) else 1 for value in values)
            for values in self.fields.values()
        )


def parse(spec: str) -> Call:
    try:
        call = _value(ast.parse(spec.strip(), mode="eval").body)
        if not isinstance(call, Call):
            raise ValueError("it does not start with a name")
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise InputError(
            f"Cannot read the spec {spec!r}: {cause}. "
            'Write name or name(field=value, field=[value, value], field="text").'
        ) from error
    if call.count() > MAX_CELLS:
        raise InputError(f"{call.name} has {call.count():,} variants; the limit is {MAX_CELLS:,}.")
    return call


def resolve(spec: Any, kind: str, registry: Registry, folder: Path = Path()) -> list[Any]:
    """The checked plugins that a spec, a class or an instance stands for."""
    if isinstance(spec, str):
        return expand(parse(spec), kind, registry, folder)
    cls = spec if isinstance(spec, type) else type(spec)
    if kind_of(cls) != kind:
        raise InputError(f"{spec!r} is not a {kind}: give a spec, a class or an instance.")
    return [build(cls, {} if spec is cls else spec.values())]


def expand(call: Call, kind: str, registry: Registry, folder: Path = Path()) -> list[Any]:
    """One plugin for each combination of the call's alternatives. Paths start from `folder`."""
    cls = registry.find(kind, call.name)
    axes = {
        name: [
            item for value in values for item in _field_values(value, _hint(cls, name), registry)
        ]
        for name, values in call.fields.items()
    }
    plugins = [
        build(cls, dict(zip(axes, values, strict=True)), folder)
        for values in itertools.product(*axes.values())
    ]
    for plugin in plugins:
        vars(plugin)["swept_fields"] = call.swept
    return plugins


def includes(spec: Any, wanted: Any) -> bool:
    """Whether a parsed spec has the name and the fields of `wanted`, which may leave some out."""
    if not (isinstance(spec, Call) and isinstance(wanted, Call)):
        return spec == wanted
    return spec.name == wanted.name and all(
        name in spec.fields and any(includes(spec.fields[name][0], value) for value in values)
        for name, values in wanted.fields.items()
    )


def build(cls: type, values: Mapping[str, Any], folder: Path = Path()) -> Any:
    """The plugin with these fields, each checked against its annotation."""
    name = snake_case(cls.__name__)
    checked = {}
    for field, value in values.items():
        try:
            # Text may stand for a path; any other value must have the field's type already.
            checked[field] = _adapter(cls, field).validate_python(
                value, strict=not isinstance(value, str)
            )
        except ValidationError as error:
            expected = "; ".join(dict.fromkeys(problem["msg"] for problem in error.errors()))
            raise InputError(f"{name}: {field}={_text(value)} is not valid. {expected}.") from error
        if isinstance(checked[field], Path):
            checked[field] = folder / checked[field].expanduser()
    declared = spec_fields(cls)
    for field, about in declared.items():
        if field not in values and about.default is about.default_factory is MISSING:
            raise InputError(f"{name} needs a value for {field}.")
    try:
        return cls(**{declared[field].name: value for field, value in checked.items()})
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def spec_of(
    plugin: Plugin,
    *,
    complete: bool = False,
    without: str = "",
    folders: int = 0,
    lists: bool = False,
) -> str:
    """The spec that builds this plugin, with that many `folders` of each path.

    A complete one relies on no default and has whole paths. `lists` keeps swept fields as lists.
    """
    defaults = {name: about.default for name, about in spec_fields(type(plugin)).items()}
    swept = vars(plugin).get("swept_fields", ())
    texts = {
        name: _text(value, complete, folders, lists) for name, value in plugin.values().items()
    }
    shown = [
        f"{name}=[{text}]" if lists and name in swept else f"{name}={text}"
        for name, text in texts.items()
        if name != without
        and (
            complete
            or name in swept
            or text != _text(defaults[name])
            or (name in plugin.always_shown and text != "none")
        )
    ]
    return f"{plugin.name}({', '.join(shown)})" if shown else plugin.name


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return WORDS[word.lower()] if word.lower() in WORDS else Call(word, {})
        case ast.Call(ast.Name(name), [], keywords) if all(item.arg for item in keywords):
            values = {str(item.arg): _alternatives(item.value) for item in keywords}
            if len(values) < len(keywords):
                raise ValueError("a field is given twice")
            swept = (str(item.arg) for item in keywords if isinstance(item.value, ast.List))
            return Call(name, values, frozenset(swept))
        case ast.Constant(bool() | int() | float() | str() | None) | ast.UnaryOp(_, ast.Constant()):
            value = ast.literal_eval(node)
            if isinstance(value, float) and not math.isfinite(value):
                raise ValueError("a number is not finite")
            return value
        case ast.Tuple():
            return ast.literal_eval(node)
    raise ValueError(f"{ast.unparse(node)} is neither a value nor name(field=value)")


def _alternatives(node: ast.expr) -> list[Any]:
    if not isinstance(node, ast.List):
        return [_value(node)]
    if not node.elts:
        raise ValueError("a list is empty")
    return [_value(item) for item in node.elts]


def _field_values(value: Any, hint: Any, registry: Registry) -> list[Any]:
    """A word or call is a plugin where the field takes one, and otherwise text."""
    classes = [option for option in (hint, *get_args(hint)) if isinstance(option, type)]
    kind = next(filter(None, map(kind_of, classes)), None)
    if kind and isinstance(value, str):
        value = parse(value)
    if not isinstance(value, Call):
        return [value]
    if kind:
        return expand(value, kind, registry)
    if value.fields:
        raise InputError(f"{value.name}(...) stands where a plain value is expected.")
    return [value.name]


@cache
def _hint(cls: type, field: str) -> Any:
    declared = spec_fields(cls)
    if field not in declared:
        raise unknown(f"field of {snake_case(cls.__name__)}", field, declared)
    return get_type_hints(cls, include_extras=True)[declared[field].name]


@cache
def _adapter(cls: type, field: str) -> TypeAdapter[Any]:
    hint = _hint(cls, field)
    if isinstance(hint, type) and issubclass(hint, Plugin):
        return TypeAdapter(InstanceOf[hint])  # type: ignore[misc, valid-type]
    return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))


def _text(value: Any, complete: bool = False, folders: int = 0, lists: bool = False) -> str:
    if isinstance(value, Plugin):
        return spec_of(value, complete=complete, lists=lists)
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    if isinstance(value, Path):
        # A label names the file alone, so that it does not depend on where a study is run from.
        end = (value.resolve() if folders else value).parts[-1 - folders :]
        value = str(value.resolve()) if complete else "/".join(end)
    if isinstance(value, str):
        bare = value.isascii() and value.isidentifier() and not keyword.iskeyword(value)
        plain = bare and value.lower() not in WORDS
        return value if plain else json.dumps(value, ensure_ascii=False)
    if hasattr(value, "shape") and value.shape:
        return json.dumps(f"array {'x'.join(map(str, value.shape))}")
    return repr(value)
