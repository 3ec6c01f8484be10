"""A study's data, winners and cache, found again for `confirm` and `export`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError
from tune_ssl.imported.code import check_trusted
from tune_ssl.inference.tfidf_model import TfidfModel
from tune_ssl.spec.settings import Settings, is_import_path
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.conflicts import conflict
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import CONFIRMATION_FOLDER, EARLIER_FOLDER, settings_of
from tune_ssl.storage.superseding import changed_imports
from tune_ssl.storage.writer import data_differences
from tune_ssl.study import Study
from tune_ssl.tuning.extending import check_code_version
from tune_ssl.tuning.request import CACHE_NAME


def open_searched(study: str | Path | Study) -> Study:
    opened = Study.open(study.location if isinstance(study, Study) else study)
    if opened.comparisons.empty:
        raise InputError(f"{opened.location} has no completed trial. Run its search first.")
    check_code_version(opened)
    return opened


def data_of(study: Study, given: Mapping[str, Any]) -> tuple[DataOptions, Datasets]:
    options = DataOptions.only(given)
    try:
        if set(options.given()) <= {"parallel"}:
            options = DataOptions.of(study.description["data"].get("options", {}) | options.given())
        corpus = load_corpus(options := options.split_like(study.description["data"]))
    except InputError as error:
        raise InputError(
            f"{error}\nThis needs the study's data. If it has moved, pass the search's data options again."
        ) from error
    if differences := data_differences(study, corpus.fingerprints):
        raise InputError(
            f"This is not the data that {study.location} ran on: {'; '.join(differences)}. "
            "Pass the search's data options."
        )
    return options, Datasets(corpus, list(map(Path, study.description.get("folders", []))))


def best_epochs(study: Results, trial_ids: Iterable[str]) -> dict[str, int]:
    """For each labeled stage, the median of these trials' best epochs."""
    rows = study.epochs[study.epochs.trial_id.isin(list(trial_ids)) & ~study.epochs.stage.str.startswith("pretrain")]
    best = rows.sort_values(["validation_loss", "epoch"]).drop_duplicates(["trial_id", "stage"])
    return {str(stage): round(epochs.median()) for stage, epochs in best.groupby("stage").epoch}


def open_reruns(study: Study) -> Results:
    return Results.open(study.location / CONFIRMATION_FOLDER)


def reruns_of(reruns: Results, settings: Settings, seeds: list[int]) -> pd.DataFrame:
    """The trials of `confirm` that train what these settings do."""
    alike = reruns.trials.configuration_id.map(reruns.training_ids) == reruns.data_size.training_id(settings)
    return reruns.trials[alike & reruns.trials.seed.isin(seeds)].drop_duplicates("seed").sort_values("seed")


def winner_settings(study: Study, configuration: str, datasets: Datasets, trusted: str | Sequence[str]) -> Settings:
    rows: pd.DataFrame = study.trials[study.trials.configuration_id == configuration]
    settings = settings_of(rows.head(1).to_dict("records")[0])
    own = [datasets.imports.code(path) for path in (settings.model, settings.pretext) if is_import_path(path)]
    check_trusted(own, trusted, study.location)
    if reason := conflict(settings, datasets):
        raise InputError(f"The best trial of {study.location} can't run here: {reason}.")
    if changed := changed_imports(study, datasets.fingerprints(settings)):
        raise InputError(
            f"{changed[0]} has changed since {study.location} used it. Put it back, or run the search again."
        )
    return settings


def cache_of(study: Study, given: str | Path | None) -> StageCache:
    beside = study.location.parent
    beside = beside.parent.parent if beside.name == EARLIER_FOLDER else beside
    return StageCache(given or study.description.get("cache") or beside / CACHE_NAME)


def reference_row(study: Study, name: str) -> dict[str, Any]:
    (row,) = study.reference_candidates[study.reference_candidates.reference_id == name].to_dict("records")
    return row


def binding(budget: int | None, searched: Corpus) -> int | None:
    """A label budget, unless the search's training texts were all within it."""
    return budget if budget and budget < searched.largest_class else None


def fit_reference(row: Mapping[str, Any], searched: Corpus, corpus: Corpus) -> TfidfModel:
    return TfidfModel.fit(
        corpus, binding(row["labels_per_class"], searched), row["class_weight"], row["inverse_penalty"]
    )
