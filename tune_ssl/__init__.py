"""Does pretraining on unlabeled text help your classifier? Paired studies on Ray Tune.

Names load on first use, so that importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tune_ssl.api.cloud import cluster_check, cluster_setup, cluster_teardown
    from tune_ssl.api.confirming import confirm
    from tune_ssl.api.evaluating import evaluate
    from tune_ssl.api.exporting import export
    from tune_ssl.api.inspecting import cache, data, spaces
    from tune_ssl.api.predicting import predict
    from tune_ssl.api.reading import dashboard, report
    from tune_ssl.api.remote import fetch, logs, status, stop, studies, submit
    from tune_ssl.api.searching import plan, search
    from tune_ssl.errors import InputError, StorageError
    from tune_ssl.inference.loading import load
    from tune_ssl.models.base import Encoder, Scores, Shape
    from tune_ssl.models.batch import Batch
    from tune_ssl.models.vectors import dropout
    from tune_ssl.pretexts.base import Brief, Pretext
    from tune_ssl.spec.settings import Settings
    from tune_ssl.study import Study

__version__ = "0.4.0"

_HOMES = {
    "api.cloud": ("cluster_check", "cluster_setup", "cluster_teardown"),
    "api.confirming": ("confirm",),
    "api.evaluating": ("evaluate",),
    "api.exporting": ("export",),
    "api.inspecting": ("cache", "data", "spaces"),
    "api.predicting": ("predict",),
    "api.reading": ("dashboard", "report"),
    "api.remote": ("fetch", "logs", "status", "stop", "studies", "submit"),
    "api.searching": ("plan", "search"),
    "spec.settings": ("Settings",),
    "errors": ("InputError", "StorageError"),
    "inference.loading": ("load",),
    "models.base": ("Encoder", "Scores", "Shape"),
    "models.batch": ("Batch",),
    "models.vectors": ("dropout",),
    "pretexts.base": ("Brief", "Pretext"),
    "study": ("Study",),
}

__all__ = [
    "Batch", "Brief", "Encoder", "InputError", "Pretext", "Scores", "Settings", "Shape", "StorageError", "Study",
    "cache", "cluster_check", "cluster_setup", "cluster_teardown", "confirm", "dashboard", "data", "dropout",
    "evaluate", "export", "fetch", "load", "logs", "plan", "predict", "report", "search", "spaces", "status", "stop",
    "studies", "submit",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tune_ssl.{home}"), name)
    raise AttributeError(f"module 'tune_ssl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
