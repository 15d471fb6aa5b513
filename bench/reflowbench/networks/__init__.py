"""The built-in networks, one a file. A wheel holds them here; a checkout, in networks/."""

from pathlib import Path

_source_root = Path(__file__).parents[2]
if _source_root.name == "bench":
    __path__.append(str(_source_root.parent / "networks"))
