"""Keeping a study's TF-IDF reference in step with the label budgets of its trials."""

import contextlib
import threading

import pandas as pd

from tune_ssl.errors import StorageError
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.reference import reference_scores
from tune_ssl.storage.reader import read_table
from tune_ssl.storage.schema import table_of
from tune_ssl.storage.writer import write_table
from tune_ssl.tuning.state import SearchState


def start_references(state: SearchState) -> threading.Thread:
    """Fit the references in a thread. It is a daemon, so that an interrupted search needn't wait for it."""

    def fit() -> None:
        with contextlib.suppress(StorageError):  # The search's own writes report it.
            update_references(state)

    (thread := threading.Thread(target=fit, daemon=True)).start()
    return thread


def update_references(state: SearchState) -> bool:
    """Fit the references that the study lacks, and say whether there were any."""
    study, cache = state.request.study_folder, StageCache(state.request.cache_folder)
    known = read_table(study, "reference")
    budgets = {configuration.settings.labels_per_class for configuration in state.configurations}
    missing = budgets - {None if pd.isna(budget) else budget for budget in known.labels_per_class}
    if not missing or state.study_to_confirm:
        return False
    rows = [
        {
            "labels_per_class": budget,
            **reference_scores(state.corpus.train.limited(budget), state.corpus.validation, cache),
        }
        for budget in missing
    ]
    table = pd.concat([known, table_of("reference", rows)]).sort_values("labels_per_class", ignore_index=True)
    write_table(study, "reference", table, state.description)
    return True
