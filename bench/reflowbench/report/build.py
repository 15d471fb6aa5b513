"""Results in, report out."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from reflowbench.errors import InputError, StoreError
from reflowbench.report import stamp
from reflowbench.report.merge import merge
from reflowbench.results import format as stored
from reflowbench.results.reader import read_results

Folder = str | Path


def build_report(
    folders: Folder | Sequence[Folder] | pd.DataFrame,
    out: Folder | None = None,
    methods: str | Sequence[str] = (),
) -> Path:
    """Write report.html, report.md, tables/ and figures/, and return the path of report.html.

    They go into `out`, or else into the first folder. Several folders are reported as one study.
    A table with the columns of metrics.csv, as `measure` returns it, needs `out`. `methods`
    are those that the figures show, each as SPEC or SPEC=LABEL.
    """
    methods = [methods] if isinstance(methods, str) else list(methods)
    try:
        if isinstance(folders, pd.DataFrame):
            if out is None:
                raise InputError("A table has no folder. Say where its report goes, with out=.")
            return _write(_of_table(folders), "FOLDER", Path(out), "", methods)
        paths = [_as_typed(f) for f in ([folders] if isinstance(folders, Folder) else folders)]
        if not paths:
            raise InputError("Name at least one results folder to report.")
        out = Path(out or (folders if isinstance(folders, Folder) else folders[0]))
        # The report's commands name the folders, so one that has moved is reported again.
        inputs = " ".join([stamp.digest(paths), *map(str, paths), repr(methods)])
        if stamp.is_current(out, inputs):
            return out / "report.html"
        results = merge({path: read_results(path) for path in paths})
        return _write(results, paths[0], out, inputs, methods)
    except OSError as error:
        raise StoreError(f"Cannot build the report in {out}: {error}.") from error


def _write(
    results: stored.Results, folder: Folder, out: Path, inputs: str, methods: list[str]
) -> Path:
    # Imported late, because matplotlib takes longer to load than an unchanged report takes.
    from reflowbench.report.contents import compose
    from reflowbench.report.formats.files import render

    stamp.replace_outputs(out, inputs, render(compose(results, folder, methods)))
    return out / "report.html"


def _as_typed(folder: Folder) -> Path:
    """Relative to the working directory if it lies there, so that the page can be passed on."""
    path = Path(folder)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _of_table(table: pd.DataFrame) -> stored.Results:
    columns = stored.METRIC_COLUMNS
    if missing := [name for name in columns if name not in table]:
        raise InputError(f"The table lacks these columns of metrics.csv: {', '.join(missing)}.")
    # A table that was saved and read again has NaN for its empty text.
    texts = [name for name, kind in columns.items() if kind == "str"]
    table = table.assign(**{name: table[name].astype(object).fillna("") for name in texts})
    command = "run" if table["total_steps"].any() else "measure"
    return stored.Results(
        table[list(columns)].astype(columns),
        stored.empty_table(stored.CURVE_COLUMNS),
        stored.empty_table(stored.DATASET_COLUMNS),
        {"format": stored.FORMAT, "study": {}, "command": command},
        {},
    )
