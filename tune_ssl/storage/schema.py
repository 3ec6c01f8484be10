"""The files of a study, and the columns of its tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.settings import FIRST_DEFAULTS, FOLLOWS, SETTING_NAMES, Settings, schema_of

FORMAT = 4

DESCRIPTION_FILE = "study.yaml"
CONFIRMATION_FOLDER = "confirmation"
EARLIER_FOLDER = "earlier"
PROGRESS_FILE = "progress.json"
REPORT_FILE = "report.html"
JOURNAL_FILE = "optuna.journal"
LOG_FILE = "ray.log"
LOCK_FILE = ".lock"
COMPARISON_FILE = "comparison.html"
PREDICTIONS_FOLDER = "predictions.parquet"
REFERENCE_PREDICTIONS, CONFIRMATION_PREDICTIONS = "reference_predictions.parquet", "confirmation_predictions.parquet"
TUNE_FOLDER, MLFLOW_FILE = "tune", "mlflow.db"
SPACE_IN_MEMORY, TABLE_IN_MEMORY, OBJECT_IN_MEMORY = "SPACE_FILE", "TABLE_IN_MEMORY", "OBJECT_IN_MEMORY"
"""What a recorded command has in place of a path, where Python gave the thing itself."""

STATUSES = ("completed", "pruned", "diverged", "failed")
STAGES = ("supervised", "pretrain", "finetune", "self_training")
ARMS, REFERENCE = ("ssl", "supervised"), "reference"
SCORE_SIGNS = {f"{arm}_{metric}": sign for metric, sign in METRIC_SIGNS.items() for arm in reversed(ARMS)}
SCORE_SIGNS["ssl_performance"] = 1
"""The sign that makes each score one to maximize."""
SCORES = dict.fromkeys(SCORE_SIGNS, "float64")
OBJECTIVES = ("ssl_performance", *(f"ssl_{metric}" for metric in METRIC_SIGNS))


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
        **{f"{arm}_temperature": "float64" for arm in reversed(ARMS)},
        **{f"{stage}_best_epoch": "Int64" for stage in STAGES},
        "parameters": "Int64",
        **{f"{stage}_seconds": "float64" for stage in STAGES},
        "seconds": "float64",
        "finished_at": "datetime64[us, UTC]",
        "device": "string",
        "precision": "string",
        "pretrain_precision": "string",
        "gpu_paths": "string",
        "code_version": "int64",
        "command": "Int64",
        "data": "string",
        "quick": "bool",
    },
    "splits": {
        "text_id": "int32",
        "split": "string",
        "fold": "Int32",
        "label": "string",
        "copy_of": "int32",
        "text_hash": "uint64",
    },
    "reference": {
        "labels_per_class": "Int64",
        "class_weight": "string",
        "inverse_penalty": "float64",
        **dict.fromkeys((*METRIC_SIGNS, "temperature", "seconds"), "float64"),
        "reference_id": "string",
    },
    "confirmation": {
        "arm": "string",
        "configuration_id": "string",
        "seed": "int64",
        **{f"{split}_{metric}": "float64" for split in ("validation", "test") for metric in METRIC_SIGNS},
    },
}


_MACRO_F1 = dict.fromkeys(f"{arm}_macro_f1" for arm in ARMS)
WHERE_ABSENT: dict[str, dict[str, Any]] = {
    "trials": FIRST_DEFAULTS
    | _MACRO_F1
    | dict.fromkeys(("self_training_best_epoch", "self_training_seconds"))
    | dict.fromkeys(("pretrain_precision", "gpu_paths", "command", *(f"{arm}_temperature" for arm in ARMS)))
    | {"code_version": 1},
    "rungs": _MACRO_F1,
    "reference": dict.fromkeys(("class_weight", "inverse_penalty", "macro_f1", "temperature", "reference_id")),
    "confirmation": dict.fromkeys(("validation_macro_f1", "test_macro_f1")),
}
"""For each column that an older study may lack, the value that holds for its rows."""
OWN_NAMES = (
    *(f"{name}.parquet" for name in TABLES),
    *(PREDICTIONS_FOLDER, REFERENCE_PREDICTIONS, CONFIRMATION_PREDICTIONS),
    *(CONFIRMATION_FOLDER, EARLIER_FOLDER, PROGRESS_FILE, REPORT_FILE, COMPARISON_FILE, JOURNAL_FILE, LOG_FILE),
)
"""What a study may write in its folder, beside its description."""


def table_of(name: str, rows: Iterable[Mapping[str, Any]] = ()) -> pd.DataFrame:
    """Rows as one of `TABLES`, with its columns and types. What a row lacks is missing."""
    return pd.DataFrame(list(rows), columns=list(TABLES[name]), dtype=object).astype(TABLES[name])


def settings_of(row: Mapping[str, Any]) -> Settings:
    """The settings of a row of `trials`."""
    return Settings.model_validate({name: None if pd.isna(row[name]) else row[name] for name in SETTING_NAMES})
