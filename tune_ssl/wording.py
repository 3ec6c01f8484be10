"""Numbers and users' text as words for people to read."""

import math
import re


def printable(text: object) -> str:
    """Text from a file, without the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.{int(seconds < 10 * size and unit != 'min')}f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


def size(number: float) -> str:
    for unit, factor in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if number >= factor:
            return f"{number / factor:.1f} {unit}"
    return f"{number:.0f} bytes"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    return f"{value:+.{digits}f}" + (
        "" if math.isnan(low) else f" (95% interval {low:+.{digits}f} to {high:+.{digits}f})"
    )
