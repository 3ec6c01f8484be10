"""Errors that users can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or unreachable data. The message names the cause and the remedy."""


class StorageError(RuntimeError):
    """A study or the cache could not be written. What was written before is whole."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no valid `kind`, with the nearest valid name and all the others."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"unknown {kind} '{name}'.{hint} Choose from: {', '.join(names)}."


def damaged(file: object, error: Exception) -> InputError:
    """For a file of a study."""
    return InputError(
        f"{file} is damaged ({type(error).__name__}: {str(error).splitlines()[0][:150]}). Restore it from a copy, or "
        "search again with another --study: stages that are in the cache won't be trained again."
    )
