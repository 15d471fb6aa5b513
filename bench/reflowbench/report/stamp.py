"""A record of what the last build read and wrote, to skip a rebuild."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from reflowbench.core.folders import REPORT_LEDGER
from reflowbench.results.format import FILES
from reflowbench.results.ownership import Ledger, replace_report

STAMP = REPORT_LEDGER
PACKAGE = Path(__file__).parents[1]
CODE = (
    *(f"{package}/**/*.py" for package in ("report", "verdicts", "results", "core", "transport")),
    "report/assets/*",
    "plugins/specs.py",
)


def digest(folders: Sequence[str | Path]) -> str:
    """Changes with the content of the results or of the code that reports them."""
    code = sorted(path for pattern in CODE for path in PACKAGE.glob(pattern))
    total = hashlib.sha256()
    for path in [*code, *(Path(folder, name) for folder in folders for name in FILES)]:
        total.update(hashlib.sha256(path.read_bytes() if path.is_file() else b"").digest())
    return total.hexdigest()


def is_current(out: str | Path, inputs: str) -> bool:
    ledger = Ledger.read(Path(out, STAMP))
    return ledger.inputs == inputs and all(map(ledger.proves, ledger.hashes))


def replace_outputs(out: str | Path, inputs: str, files: dict[str, bytes]) -> None:
    """Put `files` in place of the last build's. A file of the user's in their way is refused."""
    replace_report(Path(out), inputs, files)
