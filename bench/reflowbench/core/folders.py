"""The hidden files that mark a folder as the product's own output."""

from collections.abc import Collection

RESULTS_LEDGER, REPORT_LEDGER = ".results.json", ".report.json"


def is_output(file_names: Collection[str]) -> bool:
    """Whether a folder with these files holds results or a report, and so no data."""
    return RESULTS_LEDGER in file_names or REPORT_LEDGER in file_names
