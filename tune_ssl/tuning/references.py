"""Keeping a study's TF-IDF reference in step with the label budgets and class weights of its trials."""

import contextlib
import threading

import pandas as pd

from tune_ssl.background import end_if_abandoned, in_background
from tune_ssl.errors import StorageError
from tune_ssl.hashing import digest
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.reference import reference_predictions
from tune_ssl.storage.predictions import PredictionFiles
from tune_ssl.storage.reader import read_table
from tune_ssl.storage.schema import REFERENCE, REFERENCE_PREDICTIONS, table_of
from tune_ssl.storage.writer import write_table
from tune_ssl.tuning.state import SearchState


def fitting_references(state: SearchState) -> contextlib.AbstractContextManager[threading.Thread]:
    """Fit the references in a thread, which an interrupted search doesn't wait for."""

    def fit() -> None:
        with contextlib.suppress(StorageError):  # The search's own writes report it.
            update_references(state)

    return in_background(fit)


def update_references(state: SearchState) -> bool:
    """Fit the references that the study lacks, and say whether there were any."""
    study, cache = state.request.study_folder, StageCache(state.request.cache_folder)
    known = read_table(study, "reference")
    wanted = {(each.settings.labels_per_class, each.settings.class_weight) for each in state.configurations}
    kinds = known[["labels_per_class", "class_weight"]].astype(object)
    missing = wanted - set(kinds.where(kinds.notna(), None).itertuples(index=False, name=None))
    if not missing or state.study_to_confirm:
        return False
    files, rows, blocks = PredictionFiles(study, state.splits), [], {}
    for budget, class_weight in sorted(missing, key=str):
        for inverse_penalty, made, seconds in reference_predictions(state.corpus, budget, class_weight, cache):
            row = {"labels_per_class": budget, "class_weight": class_weight, "inverse_penalty": inverse_penalty}
            blocks[name := digest(row)[:12]] = {REFERENCE: files.as_block(made)}
            scores = {metric: made.score(metric) for metric in METRIC_SIGNS}
            rows.append(row | scores | {"temperature": made.temperature, "seconds": seconds, "reference_id": name})
    end_if_abandoned()
    files.replace(REFERENCE_PREDICTIONS, blocks)
    table = pd.concat([known, table_of("reference", rows)]).sort_values("labels_per_class", kind="stable")
    write_table(study, "reference", table, state.description)
    return True
