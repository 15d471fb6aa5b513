"""Tables as CSV, with an estimate's mean and margin in a column each."""

import pandas as pd

from reflowbench.report.document import Table, Value
from reflowbench.verdicts.estimates import Estimate


def table(block: Table) -> str:
    columns: dict[str, list[Value]] = {}
    for heading in block.columns:
        values = [record.get(heading) for record in block.records]
        columns[heading] = [v.mean if isinstance(v, Estimate) else v for v in values]
        if any(isinstance(value, Estimate) for value in values):
            margins: list[Value] = [v.margin if isinstance(v, Estimate) else None for v in values]
            columns[f"{heading} ±"] = margins
    frame = pd.DataFrame({_cell(name): map(_cell, values) for name, values in columns.items()})
    return frame.to_csv(index=False, lineterminator="\n")


def _cell(value: Value) -> str:
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula.
        return "'" + value if value.startswith(("=", "+", "-", "@")) else value
    if isinstance(value, float):
        return f"{value:.5g}"
    return "" if value is None else str(value)
