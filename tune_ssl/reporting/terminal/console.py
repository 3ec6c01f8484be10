"""A console that leaves users' text as it is."""

from typing import IO

from rich.console import Console

PIPED_WIDTH = 200


def console(file: IO[str]) -> Console:
    """Bound to `file` itself, so that it stays put while Ray's output is redirected."""
    plain = Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not plain.is_terminal:
        plain.width = PIPED_WIDTH
    return plain
