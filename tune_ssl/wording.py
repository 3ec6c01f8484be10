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


def metric_name(metric: str) -> str:
    return metric.replace("_f1", "-F1")


def with_interval(value: float, low: float, high: float, form: str = "{:+.3f}", unit: str = "") -> str:
    ends = "" if math.isnan(low) else f" (95% interval {form.format(low)} to {form.format(high)})"
    return form.format(value) + unit + ends


def score_text(metric: str, value: float, low: float = math.nan, high: float = math.nan) -> str:
    return with_interval(value, low, high, "{:.3f}" if metric == "loss" else "{:.1%}")


def gain_text(metric: str, value: float, low: float = math.nan, high: float = math.nan) -> str:
    """Accuracy and macro-F1 differ by percentage points."""
    if metric == "loss":
        return with_interval(value, low, high)
    return with_interval(100 * value, 100 * low, 100 * high, "{:+.1f}", " points")
