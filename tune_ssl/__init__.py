"""Does pretraining on unlabeled text help your classifier? Paired studies on Ray Tune.

Names load on first use, so that importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tune_ssl.api.inspecting import cache, data, spaces
    from tune_ssl.api.reading import report, status
    from tune_ssl.api.searching import plan, search
    from tune_ssl.config import Settings
    from tune_ssl.errors import InputError, StorageError
    from tune_ssl.study import Study

__all__ = [
    "InputError",
    "Settings",
    "StorageError",
    "Study",
    "cache",
    "data",
    "plan",
    "report",
    "search",
    "spaces",
    "status",
]

_HOMES = {
    "api.inspecting": ("cache", "data", "spaces"),
    "api.reading": ("report", "status"),
    "api.searching": ("plan", "search"),
    "config": ("Settings",),
    "errors": ("InputError", "StorageError"),
    "study": ("Study",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tune_ssl.{home}"), name)
    raise AttributeError(f"module 'tune_ssl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
