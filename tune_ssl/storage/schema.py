"""The files of a study, and the columns of its tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from tune_ssl.spec.settings import FIRST_DEFAULTS, FOLLOWS, SETTING_NAMES, Settings, schema_of

FORMAT = 3

DESCRIPTION_FILE = "study.yaml"
CONFIRMATION_FOLDER = "confirmation"
EARLIER_FOLDER = "earlier"
PROGRESS_FILE = "progress.json"
REPORT_FILE = "report.html"
JOURNAL_FILE = "optuna.journal"
LOG_FILE = "ray.log"
LOCK_FILE = ".lock"
COMPARISON_FILE = "comparison.html"
TUNE_FOLDER, MLFLOW_FILE = "tune", "mlflow.db"
SPACE_IN_MEMORY, TABLE_IN_MEMORY, OBJECT_IN_MEMORY = "SPACE_FILE", "TABLE_IN_MEMORY", "OBJECT_IN_MEMORY"
"""What a recorded command has in place of a path, where Python gave the thing itself."""

STATUSES = ("completed", "pruned", "diverged", "failed")
STAGES = ("supervised", "pretrain", "finetune")
SCORE_SIGNS = {"supervised_loss": -1, "ssl_loss": -1, "ssl_performance": 1, "supervised_accuracy": 1, "ssl_accuracy": 1}
"""The sign that makes each score one to maximize."""
SCORES = dict.fromkeys(SCORE_SIGNS, "float64")
OBJECTIVES = ("ssl_performance", "ssl_loss", "ssl_accuracy")


def _setting_type(name: str) -> str:
    schema = schema_of(name)
    if schema["type"] == "integer":
        return "Int64" if schema["optional"] and name not in FOLLOWS else "int64"
    return {"number": "float64", "string": "string", "boolean": "boolean"}[schema["type"]]


TRIAL_TABLES = ("epochs", "rungs", "trials")
"""In the order of writing: once a trial's row can be read, so can its epochs and rungs."""

TABLES: dict[str, dict[str, str]] = {
    "epochs": {
        "trial_id": "string",
        "stage": "string",
        "epoch": "int32",
        "train_loss": "float64",
        "validation_loss": "float64",
        "validation_accuracy": "float64",
    },
    "rungs": {"trial_id": "string", "configuration_id": "string", "pretrain_epochs": "int64", **SCORES},
    "trials": {
        "trial_id": "string",
        "configuration_id": "string",
        "status": "string",
        "error": "string",
        **{name: _setting_type(name) for name in SETTING_NAMES},
        **SCORES,
        **{f"{stage}_best_epoch": "Int64" for stage in STAGES},
        "parameters": "Int64",
        **{f"{stage}_seconds": "float64" for stage in STAGES},
        "seconds": "float64",
        "finished_at": "datetime64[us, UTC]",
        "device": "string",
        "precision": "string",
        "pretrain_precision": "string",
        "code_version": "int64",
        "command": "Int64",
        "data": "string",
        "quick": "bool",
    },
    "reference": {"labels_per_class": "Int64", "loss": "float64", "accuracy": "float64", "seconds": "float64"},
    "confirmation": {
        "arm": "string",
        "configuration_id": "string",
        "seed": "int64",
        **dict.fromkeys(("validation_loss", "validation_accuracy", "test_loss", "test_accuracy"), "float64"),
    },
}


WHERE_ABSENT = FIRST_DEFAULTS | {"pretrain_precision": None, "code_version": 1, "command": None}
"""For each column of `trials` that an older study may lack, the value that holds for its trials."""
OWN_NAMES = (
    *(f"{name}.parquet" for name in TABLES),
    *(CONFIRMATION_FOLDER, EARLIER_FOLDER, PROGRESS_FILE, REPORT_FILE, COMPARISON_FILE, JOURNAL_FILE, LOG_FILE),
)
"""What a study may write in its folder, beside its description."""


def table_of(name: str, rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
    """Rows as one of `TABLES`, with its columns and types. What a row lacks is missing."""
    return pd.DataFrame(list(rows), columns=list(TABLES[name]), dtype=object).astype(TABLES[name])


def settings_of(row: Mapping[str, Any]) -> Settings:
    """The settings of a row of `trials`."""
    return Settings.model_validate({name: None if pd.isna(row[name]) else row[name] for name in SETTING_NAMES})
