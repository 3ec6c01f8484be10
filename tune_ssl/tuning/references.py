"""Keeping a study's TF-IDF reference in step with the label budgets of its trials."""

import contextlib
import threading

import pandas as pd

from tune_ssl.errors import StorageError
from tune_ssl.results.reader import read_table
from tune_ssl.results.schema import table_of
from tune_ssl.results.writer import write_table
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.reference import reference_scores
from tune_ssl.tuning.agenda import Agenda


def start_on_references(agenda: Agenda) -> threading.Thread:
    """A daemon, so that an interrupted search needn't wait for it."""

    def fit() -> None:
        with contextlib.suppress(StorageError):  # The search's own writes report it.
            update_references(agenda)

    (thread := threading.Thread(target=fit, daemon=True)).start()
    return thread


def update_references(agenda: Agenda) -> bool:
    """Fit those that the study lacks, and say whether there were any."""
    study, cache = agenda.request.study_folder, StageCache(agenda.request.cache_folder)
    known = read_table(study, "reference")
    budgets = {configuration.settings.labels_per_class for configuration in agenda.configurations}
    missing = budgets - {None if pd.isna(budget) else budget for budget in known.labels_per_class}
    if not missing or agenda.keep_classifiers:
        return False
    rows = [
        {
            "labels_per_class": budget,
            **reference_scores(agenda.corpus.train.limited(budget), agenda.corpus.validation, cache),
        }
        for budget in missing
    ]
    table = pd.concat([known, table_of("reference", rows)]).sort_values("labels_per_class", ignore_index=True)
    write_table(study, "reference", table, agenda.description)
    return True
