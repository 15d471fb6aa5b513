"""A record of what the last build read and wrote, to skip a rebuild and to tidy up safely."""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from reflowbench.results import FILES

STAMP = ".report.json"
PACKAGE = Path(__file__).parents[1]
CODE = ("report/**/*.py", "report/assets/*", "transport/*.py", "ode.py", "results.py")


def digest(folders: Sequence[Path]) -> str:
    """Changes with the content of the results or of the code that reports them."""
    code = sorted(path for pattern in CODE for path in PACKAGE.glob(pattern))
    total = hashlib.sha256()
    for path in [*code, *(folder / name for folder in folders for name in FILES)]:
        total.update(hashlib.sha256(path.read_bytes() if path.is_file() else b"").digest())
    return total.hexdigest()


def is_current(out: Path, inputs: str) -> bool:
    built_from, files = _read(out)
    return built_from == inputs and all((out / name).is_file() for name in files)


def replace_outputs(out: Path, inputs: str, files: dict[str, bytes]) -> None:
    """Write `files`, and remove those of the last build that are no longer among them."""
    previous = _read(out)[1]
    out.mkdir(parents=True, exist_ok=True)
    # Until the last line the folder is a mixture of two builds, and must not pass as current.
    _write(out, "", {*previous, *files})
    for name, content in files.items():
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(content)
    for path in (*out.glob("tables/*"), *out.glob("figures/*")):
        name = path.relative_to(out).as_posix()
        if name in previous and name not in files:
            path.unlink()
    _write(out, inputs, files)


def _read(out: Path) -> tuple[str, list[str]]:
    try:
        record = json.loads((out / STAMP).read_bytes())
        return record["inputs"], [str(name) for name in record["files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return "", []


def _write(out: Path, inputs: str, files: Collection[str]) -> None:
    (out / STAMP).write_text(json.dumps({"inputs": inputs, "files": sorted(files)}, indent=1))
