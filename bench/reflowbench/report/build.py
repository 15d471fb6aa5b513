"""Results folders in, report out."""

from collections.abc import Sequence
from pathlib import Path

from reflowbench.errors import InputError, StoreError
from reflowbench.report import stamp
from reflowbench.report.merge import merge
from reflowbench.results import read_results


def build_report(folders: Sequence[Path], out: Path | None = None) -> Path:
    """Write report.html, report.md, tables/ and figures/, and return the path of report.html.

    They go into `out`, or else into the first folder. Several folders are reported as one study.
    """
    if not folders:
        raise InputError("Name at least one results folder to report.")
    out = out or folders[0]
    try:
        inputs = stamp.digest(folders)
        if not stamp.is_current(out, inputs):
            results = merge({folder: read_results(folder) for folder in folders})
            # Imported late, because matplotlib takes longer to load than an unchanged report takes.
            from reflowbench.report.contents import compose
            from reflowbench.report.formats.files import render

            stamp.replace_outputs(out, inputs, render(compose(results)))
    except OSError as error:
        raise StoreError(f"Cannot build the report in {out}: {error}.") from error
    return out / "report.html"
