"""The errors that reach a user as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ReflowbenchError(Exception):
    """A failure whose message names the cause and what to do next."""


class InputError(ReflowbenchError, ValueError):
    """A spec, study, file or array that cannot be used as it is."""


class ConvergenceError(ReflowbenchError, ArithmeticError):
    """A solve or a training run that did not reach a usable answer."""


class StoreError(ReflowbenchError):
    """A results folder that cannot be read or written."""


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name: the likeliest match and all valid choices."""
    choices = sorted(valid)
    hint = "".join(f" Did you mean {match}?" for match in get_close_matches(str(name), choices, 1))
    return InputError(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(choices) or 'none'}.")
