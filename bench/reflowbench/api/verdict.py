"""The verdicts of a results folder, as a table."""

from pathlib import Path

import pandas as pd

from reflowbench.report.record import COLUMNS, record
from reflowbench.report.wording import Origin
from reflowbench.results.reader import read_results
from reflowbench.verdicts.rule import judge


def verdict(folder: str | Path) -> pd.DataFrame:
    """What to use on each data set at 1, 2, 4 and many (32) network calls, and how sure that is."""
    results = read_results(folder)
    origin = Origin(folder, results.manifest)
    rows = [record(found, origin) for verdicts in judge(results).values() for found in verdicts]
    return pd.DataFrame(rows, columns=list(COLUMNS))
