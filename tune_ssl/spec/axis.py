"""The values that one setting takes in a search."""

import itertools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tune_ssl.errors import InputError, unknown
from tune_ssl.spec.settings import Value, parse_value, schema_of

MAX_VALUES = 10_000
_KEYS = ("values", "range", "log_range", "points")


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    log: bool


@dataclass(frozen=True)
class Axis:
    values: tuple[Value, ...] = ()
    """What a grid visits."""
    span: Span | None = None
    """What random and Optuna search draw from. Without it, they draw from `values`."""

    def __contains__(self, value: Any) -> bool:
        return value is not None and self.span.low <= value <= self.span.high if self.span else value in self.values

    @property
    def extremes(self) -> tuple[Value, ...]:
        """The listed values and the ends of the span."""
        return self.values + ((self.span.low, self.span.high) if self.span else ())

    def map(self, change: Callable[[Any], Any]) -> "Axis":
        span = self.span and replace(self.span, low=change(self.span.low), high=change(self.span.high))
        return Axis(tuple(dict.fromkeys(map(change, self.values))), span)

    def as_option(self) -> str:
        """This axis as `--set` would give it."""
        texts = ["none" if value is None else str(value) for value in self.values]
        plain = not self.span and not any(mark in text for text in texts for mark in ",[{")
        return ",".join(texts) if plain else json.dumps(self.as_written(), ensure_ascii=False)

    def as_written(self) -> Any:
        """This axis as a space file would give it."""
        if not self.span:
            return list(self.values)
        listed = {"values": list(self.values)} if self.values else {}
        return listed | {"log_range" if self.span.log else "range": [self.span.low, self.span.high]}


def parse_axis(name: str, given: Any) -> Axis:
    """Read one value, a list of values, or a mapping with `values`, `range` or `log_range`, and `points`."""
    schema_of(name)
    if not isinstance(given, Mapping):
        return Axis(_values(name, given))
    if stray := [key for key in given if key not in _KEYS]:
        raise InputError(unknown("key", stray[0], _KEYS))
    kinds = [key for key in ("range", "log_range") if key in given]
    if len(kinds) > 1 or not (kinds or "values" in given) or ("points" in given and "values" in given):
        raise InputError(f"{name} needs values, or one of range and log_range with either values or points.")
    span = _span(name, given[kinds[0]], log=kinds[0] == "log_range") if kinds else None
    if span and "points" in given:
        return Axis(_values(name, _spread(name, span, parse_count("points", given["points"], MAX_VALUES))), span)
    return Axis(_values(name, given["values"]) if "values" in given else (), span)


def parse_count(what: str, given: object, most: int) -> int:
    text = str(given)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and 1 <= int(text) <= most):
        raise InputError(f"{what} takes a whole number from 1 to {most:,}, not '{given}'.")
    return int(text)


def _values(name: str, given: Any) -> tuple[Value, ...]:
    listed = given if hasattr(given, "__len__") and not isinstance(given, str) else [given]
    if not 1 <= len(listed) <= MAX_VALUES:
        raise InputError(f"{name} has {len(listed):,} values. Give it from 1 to {MAX_VALUES:,}.")
    for before, value in itertools.pairwise(listed):
        if schema_of(name)["type"] != "string" and re.fullmatch(r"0\d+k?", str(value).strip().lower()):
            raise InputError(
                f"{name}={before},{value} looks like one number, but a comma separates values. Write a number without "
                "one, such as 1024 or 0.05, and the values of a list without leading zeros."
            )
    return tuple(dict.fromkeys(parse_value(name, value) for value in listed))


def _span(name: str, given: Any, log: bool) -> Span:
    if "enum" in schema_of(name) or schema_of(name)["type"] in ("string", "boolean") or name == "seed":
        raise InputError(f"{name} can't have a range. List its values.")
    ends: Any = _values(name, given)
    if len(ends) != 2 or None in ends or ends[0] > ends[1]:
        raise InputError(f"A range of {name} is two different numbers, [lowest, highest], not {given}.")
    if log and ends[0] <= 0:
        raise InputError(f"A log_range of {name} must start above 0. Use range to include 0.")
    return Span(ends[0], ends[1], log)


def _spread(name: str, span: Span, points: int) -> list[float]:
    shares = [step / max(points - 1, 1) for step in range(points)]
    if span.log:
        values = [span.low * (span.high / span.low) ** share for share in shares]
    else:
        values = [span.low + (span.high - span.low) * share for share in shares]
    # Rounded, so that the middle of 1e-4 and 1e-2 is the same configuration as a typed 1e-3.
    return [round(value) if schema_of(name)["type"] == "integer" else float(f"{value:.6g}") for value in values]
