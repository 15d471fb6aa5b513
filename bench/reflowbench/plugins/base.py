"""What methods, data sets and costs have in common: a name and frozen, typed fields."""

from dataclasses import Field, FrozenInstanceError, dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from reflowbench.plugins.catalogue import snake_case


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class Plugin:
    """Subclasses are frozen dataclasses; their fields are parameters, grid axes and cache key."""

    name: ClassVar[str]
    always_shown: ClassVar[tuple[str, ...]] = ("batch", "rounds", "epsilon", "dim")
    """The fields that a label gives even at their defaults, or its reader would be guessing."""

    def __init_subclass__(cls) -> None:
        cls.name = snake_case(cls.__name__)
        dataclass(frozen=True, kw_only=True)(cls)
        # With these inherited instead, a plugin may also carry its own @dataclass(frozen=True).
        del cls.__setattr__, cls.__delattr__

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, about.name) for name, about in spec_fields(type(self)).items()}


def spec_fields(cls: type) -> dict[str, Field[Any]]:
    """Fields by their name in a spec: `target_` is `target`, which as a method is taken."""
    return {field.name.rstrip("_"): field for field in fields(cls)}


def _refuse_assignment(plugin: Plugin, name: str, value: object = None) -> None:
    raise FrozenInstanceError(
        f"{plugin.name} is frozen, so {name} cannot be changed. "
        "A method keeps what it learns in ctx.state; a data set uses functools.cached_property."
    )


Plugin.__setattr__ = Plugin.__delattr__ = _refuse_assignment  # type: ignore[assignment]
