"""The errors that reach a user as one message, with no traceback."""

import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class ReflowbenchError(Exception):
    """A failure whose message names the cause and what to do next."""


class InputError(ReflowbenchError, ValueError):
    """A spec, study, file or array that cannot be used as it is."""


class ConvergenceError(ReflowbenchError, ArithmeticError):
    """A solve or a training run that did not reach a usable answer."""


class StoreError(ReflowbenchError):
    """A results folder that cannot be read or written."""


class FailedCells(ReflowbenchError):
    """Some cells failed. `metrics` is the table of the others, which are stored."""

    def __init__(self, failures: Sequence[Mapping[str, Any]], metrics: Any) -> None:
        first = "{method} on {dataset}, seed {seed}: {error}".format(**failures[0])
        super().__init__(
            f"{len(failures)} cell(s) failed; manifest.json has their tracebacks, and a rerun "
            f"retries them. The first: {first}"
        )
        self.failures, self.metrics = failures, metrics


@contextmanager
def blamed_on(plugin: str) -> Iterator[None]:
    """Turn whatever a plugin's own code raises into a message that says where."""
    try:
        yield
    except ReflowbenchError:
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"{plugin} fails with {type(error).__name__}: {error} "
            f"({place.filename}, line {place.lineno})."
        ) from error


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name: the likeliest match and all valid choices."""
    choices = sorted(valid)
    hint = "".join(f" Did you mean {match}?" for match in get_close_matches(str(name), choices, 1))
    return InputError(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(choices) or 'none'}.")
