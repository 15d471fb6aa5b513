"""The built-in samplers, one a file. A wheel holds them here; a checkout, in samplers/."""

from pathlib import Path

_source_root = Path(__file__).parents[2]
if _source_root.name == "bench":
    __path__.append(str(_source_root.parent / "samplers"))
