"""The verb that saves a study's best classifier."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tune_ssl.analysis.confirmation import Confirmation
from tune_ssl.analysis.winner_sentences import winner_name
from tune_ssl.analysis.winners import Winner
from tune_ssl.api.reopening import (
    best_epochs,
    binding,
    cache_of,
    data_of,
    fit_reference,
    open_reruns,
    open_searched,
    reference_row,
    reruns_of,
    winner_settings,
)
from tune_ssl.api.searching import displayed
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError, unknown
from tune_ssl.inference.card import TFIDF_WORDS, model_card, network_words
from tune_ssl.inference.formats import CARD_FILE, FILES, OWN, USAGE, check_format, files_in, is_export
from tune_ssl.inference.loading import is_model
from tune_ssl.inference.model import Model
from tune_ssl.inference.trained import TrainedArm, arm_alone
from tune_ssl.paths import StoragePath, local_path
from tune_ssl.scoring.details import thresholds
from tune_ssl.scoring.intervals import Estimate
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.trials import ran_on
from tune_ssl.storage.schema import ARMS, REFERENCE
from tune_ssl.study import Study
from tune_ssl.wording import count, printable, score_text


class _Fitted(NamedTuple):
    model: Model
    words: tuple[str, str]
    settings: dict[str, Any]
    temperature: float
    validated: pd.DataFrame
    """The predictions that the search made with these settings."""


def export(
    study: str | Path | Study,
    folder: str | Path,
    *,
    arm: str | None = None,
    exact: bool = False,
    format: str = OWN,
    trust_code: str | Sequence[str] = (),
    cache: str | Path | None = None,
    quiet: bool = False,
    **data: Any,
) -> Path:
    """Save the best classifier in `folder`, or that of the given `arm`: `ssl`, `supervised` or `reference`.

    It is trained on all the labels, also those that the search held out. With `exact`, it is the one that was scored.
    `format` may also be `transformers` or `onnx`, which need no tune-ssl to be opened.
    """
    source, target = open_searched(study), local_path(folder)
    if arm not in (None, *ARMS, REFERENCE):
        raise InputError(unknown("arm", arm, (*ARMS, REFERENCE)))
    if target.is_file() or (
        target.is_dir() and any(target.iterdir()) and not is_model(target) and not is_export(target)
    ):
        raise InputError(f"{target} holds other files, which an export could overwrite. Name a new or empty folder.")
    replaces = target.is_dir() and any(target.iterdir())
    if not (winner := source.best_by_arm.get(arm) if arm else source.best):
        raise InputError(f"{source.location} has no predictions of a reference. Search again with a new --study.")
    if exact and source.description["data"].get("folds"):
        raise InputError(
            f"{source.location} scored a classifier for each fold, so there is no one exact model. Leave out --exact, "
            "or search with --folds none and a new --study."
        )
    is_published = source.trials.pretrained[source.trials.configuration_id == winner.id].notna().any()
    if winner.arm == REFERENCE and (format := format.lower()) in USAGE.keys() - {OWN}:
        raise InputError(f"TF-IDF is saved only as {OWN}. Leave out --format, or add --arm {source.best_network.arm}.")
    check_format(format := format.lower(), is_published)
    _, datasets = data_of(source, data)
    searched = datasets.corpus
    budget = binding(int(min(winner.condition.labels, searched.largest_class)), searched)
    refits = bool(searched.fold_sizes or (searched.held_out and not exact and not budget))
    corpus = searched.with_all_labels() if refits else searched

    with displayed(quiet) as (display, out):
        if winner.arm == REFERENCE:
            fitted = _reference(source, winner, searched, corpus)
        else:
            settings = arm_alone(winner_settings(source, winner.id, datasets, trust_code), winner.arm)
            fitted = _network(source, winner, settings, datasets, corpus, cache_of(source, cache), display.note)
    (model := fitted.model).config = replace(fitted.model.config, temperature=fitted.temperature)
    trained_on = count(len(corpus.train.rows_within(budget)), "labeled text")
    learned = ("validation",) if searched.fold_sizes else searched.held_out
    grounds = f"It was trained on {trained_on}. {_grounds(source, winner, learned if refits else ())}"
    origin = {"source": f"{source.location.name} ({source.caption})", "settings": fitted.settings}
    card = model_card(
        model, format, fitted.words, grounds, _scores(source, winner), thresholds(fitted.validated), origin
    )
    StoragePath.of(target).write_files(files := {CARD_FILE: card.encode()} | files_in(format, model))
    for name in set(FILES) - set(files) if replaces else ():
        (StoragePath.of(target) / name).delete()
    out.print(
        printable(
            f"Saved {winner_name(source, winner)} in {target}, trained on {trained_on} ({source.caption}).\n"
            f"{'On new texts, expect' if source.has_predictions else 'The search measured'} an accuracy of "
            f"{score_text('accuracy', *winner.scores['accuracy'])}. {target / CARD_FILE} says what that rests on."
        )
    )
    return target


def _reference(study: Study, winner: Winner, searched: Corpus, corpus: Corpus) -> _Fitted:
    row = reference_row(study, winner.id)
    settings = {name: row[name] for name in ("labels_per_class", "class_weight")}
    settings["inverse_penalty"] = row["inverse_penalty"] if np.isfinite(row["inverse_penalty"]) else None
    model = fit_reference(row, searched, corpus)
    return _Fitted(model, TFIDF_WORDS, settings, row["temperature"], study.predictions_of(winner))


def _network(
    study: Study,
    winner: Winner,
    settings: Settings,
    datasets: Datasets,
    corpus: Corpus,
    cache: StageCache,
    note: Callable[[str], None],
) -> _Fitted:
    """With its best seed. On more labels than the search's, it runs for the median of its seeds' best epochs."""
    arm, metric = winner.arm, study.metric
    results = open_reruns(study) if _is_confirmed(study, winner) else study
    if _is_confirmed(study, winner):
        trials = reruns_of(results, settings, study.confirmed.seed.tolist())
    else:
        trials = study.trials[study.trials.configuration_id == winner.id]
    if (trials := trials.dropna(subset=f"{arm}_loss")).empty:
        raise InputError(f"The {arm} arm diverged on every new seed. Export the other one with --arm.")
    best = trials.sort_values([f"{arm}_{metric}", f"{arm}_loss"], ascending=[metric == "loss", True]).iloc[0]
    trained = TrainedArm(settings := settings.replace(seed=int(best.seed)), arm, ran_on(best), cache, note)
    ran = settings.resolved()
    if corpus is datasets.corpus:
        model, temperatures = trained.model(datasets), trials.loc[[best.name], f"{arm}_temperature"]
    else:
        epochs, temperatures = best_epochs(results, trials.trial_id), trials[f"{arm}_temperature"]
        settings = settings.replace(labels_per_class=binding(settings.labels_per_class, datasets.corpus))
        model = replace(trained, settings=settings).model(datasets.of(corpus), epochs)
        ran |= {"labels_per_class": settings.labels_per_class, "patience": None}
        ran["epochs_by_stage"] = {
            name: each for name, each in epochs.items() if (name == "supervised") == (arm != "ssl")
        }
    if study.has_predictions and temperatures.notna().any():
        temperature, validated = temperatures.median(), study.predictions_of(winner)
    else:
        made = trained.predictions(datasets)
        columns = {"label": made.label, "predicted": made.predicted, "probability": made.probability}
        temperature, validated = made.temperature, pd.DataFrame(columns).reset_index(names="text_id")
    words = network_words(settings, arm, model.tokens_read)
    return _Fitted(model, words, ran, float(temperature), validated)


def _is_confirmed(study: Study, winner: Winner) -> bool:
    return not study.confirmed.empty and bool(Confirmation(study).name_of(winner))


def _scores(study: Study, winner: Winner) -> dict[str, dict[str, Estimate]]:
    scores = {study.scored_texts_in_words: winner.scores}
    # Only a confirmed study has looked at its test split.
    if _is_confirmed(study, winner) and (found := Confirmation(study)).split == "test" and len(found.seeds):
        name = found.name_of(winner) or winner.arm
        scores[count(found.texts, "test text")] = {metric: found.score(name, metric) for metric in METRIC_SIGNS}
    return scores


def _grounds(study: Study, winner: Winner, learned: Sequence[str]) -> str:
    """`learned` are the splits that it was trained on beside the training texts."""
    seeds = "" if winner.arm == REFERENCE else f", as a mean of {count(len(winner.by_seed), 'seed')}"
    sentences = [
        f"Those include the search's {' and '.join(learned)} texts, so the scores are not its own: they are those of "
        f"its settings, trained without the texts that were scored{seeds}."
        if learned
        else f"It has not learned from the texts above. The scores are those of its settings{seeds}.",
        f"The first row is corrected for its having been picked from {count(winner.candidates, 'candidate')}."
        if study.has_predictions
        else "It was picked on the validation texts, which flatters that row, and its intervals are seed-only.",
        "It was confirmed on new seeds."
        if _is_confirmed(study, winner)
        else "It was not confirmed on new seeds; `tune-ssl confirm` does that.",
        "`tune-ssl evaluate` scores this very model on new labeled texts.",
    ]
    return " ".join(sentences)
