"""Changing a global of this process."""

import contextlib
import gc
import os
from collections.abc import Iterator, Mapping
from typing import Any


@contextlib.contextmanager
def replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextlib.contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables. Afterwards, those that libraries set meanwhile are undone too."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def collect_less_often() -> None:
    """For a process of tune-ssl's own. At its usual pace, the garbage collector takes a tenth of the imports' time."""
    gc.set_threshold(50_000)
