"""Does pretraining on unlabeled text help your classifier? Paired studies on Ray Tune.

Names load on first use, so that importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tune_ssl.api import cache, data, plan, search, spaces, status
    from tune_ssl.config import Settings
    from tune_ssl.errors import InputError, StorageError
    from tune_ssl.results.study import Study

__all__ = ["InputError", "Settings", "StorageError", "Study", "cache", "data", "plan", "search", "spaces", "status"]

_HOMES = {"InputError": "errors", "StorageError": "errors", "Settings": "config", "Study": "results.study"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tune_ssl' has no attribute '{name}'")
    return getattr(importlib.import_module(f"tune_ssl.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
