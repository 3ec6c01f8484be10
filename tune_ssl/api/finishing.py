"""The verbs that turn a study into a classifier."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from tune_ssl.analysis.confirmation import ARMS, better_arm, confirmation_sentence, winners
from tune_ssl.api.reading import report
from tune_ssl.api.searching import displayed
from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError, unknown
from tune_ssl.inference.card import CARD_FILE, model_card
from tune_ssl.inference.model import is_model
from tune_ssl.inference.trained import arm_alone, trained_model
from tune_ssl.places import Place
from tune_ssl.results.locking import locked
from tune_ssl.results.reader import Results
from tune_ssl.results.schema import CONFIRMATION_FOLDER, EARLIER_FOLDER, settings_of, table_of
from tune_ssl.results.superseding import changed_imports
from tune_ssl.results.writer import data_differences, write_table
from tune_ssl.space.axis import parse_count
from tune_ssl.space.files import MAX_SEEDS
from tune_ssl.study import Study
from tune_ssl.training.record import Hardware
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.conflicts import conflict
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.request import CACHE_NAME, Request
from tune_ssl.tuning.search import run_search
from tune_ssl.wording import printable

FIRST_NEW_SEED = 1_000_000


def confirm(
    study: str | Path | Study,
    *,
    seeds: int = 5,
    cache: str | Path | None = None,
    address: str | None = None,
    quiet: bool = False,
    **data: Any,
) -> Study:
    """Run the best SSL and the best supervised configuration on new seeds, and score the test split.

    The result is `Study.confirmation`, and goes into the report. The data is read from where the search read it; if it
    has moved or came from memory, pass `search`'s data options again.
    """
    source = _open(study)
    options, datasets = _data_of(source, data)
    first = max(FIRST_NEW_SEED, source.trials.seed.max() + 1)
    new_seeds = list(range(first, first + parse_count("--seeds", seeds, MAX_SEEDS)))
    chosen = {arm: (name, arm_alone(_settings(source, name, datasets), arm)) for arm, name in winners(source).items()}
    bases = [{name: value for name, value in settings if name != "seed"} for _, settings in chosen.values()]
    stages = _cache_of(source, cache)
    request = Request(
        {"base": bases},
        options,
        {"seed": new_seeds},
        study=source.place / CONFIRMATION_FOLDER,
        cache=stages.folder,
        address=address,
    )
    with locked(source.place), displayed(quiet) as (display, out):
        agenda = Agenda(request, datasets, confirms=source)
        run_search(agenda, display)
        reruns, rows = Results.open(request.study_folder).trials.set_index("trial_id"), []
        for arm, (name, settings) in chosen.items():
            for trial in (settings.replace(seed=seed) for seed in new_seeds):
                rerun = reruns.loc[trial.trial_id]
                if rerun.status == "failed":
                    raise InputError(
                        f"Seed {trial.seed} of the {arm} arm failed: {rerun.error} Run the same command to try again."
                    )
                row = {
                    "arm": arm,
                    "configuration_id": name,
                    "seed": trial.seed,
                    "validation_loss": rerun[f"{arm}_loss"],
                    "validation_accuracy": rerun[f"{arm}_accuracy"],
                }
                if len(test := datasets.corpus.test) and pd.notna(row["validation_loss"]):
                    model = trained_model(
                        trial, arm, Hardware(rerun.device, rerun.precision), datasets, stages, display.note
                    )
                    row["test_loss"], row["test_accuracy"] = model.score(test.texts, test.labels)
                rows.append(row)
        write_table(source.place, "confirmation", table_of("confirmation", rows), source.description)
    confirmed = Study.open(source.place)
    out.print(printable(f"{confirmation_sentence(confirmed)} ({confirmed.caption})\nReport: {report(confirmed)}"))
    return confirmed


def export(
    study: str | Path | Study,
    folder: str | Path,
    *,
    arm: str | None = None,
    cache: str | Path | None = None,
    quiet: bool = False,
    **data: Any,
) -> Path:
    """Save the better arm's best classifier in `folder`, or that of the given `arm`, `ssl` or `supervised`."""
    source, target = _open(study), Path(folder).expanduser()
    if arm not in (None, *ARMS):
        raise InputError(unknown("arm", arm, ARMS))
    if target.is_file() or (target.is_dir() and any(target.iterdir()) and not is_model(target)):
        raise InputError(f"{target} holds other files, which an export could overwrite. Name a new or empty folder.")
    _, datasets = _data_of(source, data)
    arm = arm or better_arm(source)
    name, confirmed = winners(source)[arm], source.confirmed
    settings = arm_alone(_settings(source, name, datasets), arm)
    if len(confirmed):
        reruns = Results.open(source.place / CONFIRMATION_FOLDER).trials
        candidates = reruns[(reruns.configuration_id == settings.configuration_id) & reruns.seed.isin(confirmed.seed)]
    else:
        candidates = source.trials[source.trials.configuration_id == name]
    losses = candidates[f"{arm}_loss"]
    if losses.isna().all():
        raise InputError(f"The {arm} arm diverged on every new seed. Export the other one with --arm.")
    best = candidates.loc[losses.idxmin()]
    settings = settings.replace(seed=int(best.seed))

    with displayed(quiet) as (display, out):
        model = trained_model(
            settings, arm, Hardware(best.device, best.precision), datasets, _cache_of(source, cache), display.note
        )
    scores, corpus = {}, datasets.corpus
    # Only a confirmed study has looked at its test split.
    for split, part in (
        ("validation", corpus.validation),
        *[("test", corpus.test)] * bool(len(confirmed) and len(corpus.test)),
    ):
        scores[f"{split}_loss"], scores[f"{split}_accuracy"] = model.score(part.texts, part.labels)
    card = model_card(settings, arm, f"{source.place.name} ({source.caption})", model, scores, bool(len(confirmed)))
    for file, content in ({CARD_FILE: card.encode()} | model.files()).items():
        (Place.of(target) / file).write(content)
    out.print(
        printable(
            f"Saved the {arm.replace('ssl', 'SSL')} arm of {source.comparisons.configuration[name]}, "
            f"seed {settings.seed}, in {target} ({source.caption}).\n"
            f"Its validation loss is {scores['validation_loss']:.4f}, where its trial recorded "
            f"{losses.min():.4f}, and its accuracy {scores['validation_accuracy']:.1%}."
        )
    )
    return target


def _open(study: str | Path | Study) -> Study:
    opened = Study.open(study.place if isinstance(study, Study) else study)
    if opened.comparisons.empty:
        raise InputError(f"{opened.place} has no completed trial. Run its search first.")
    return opened


def _data_of(study: Study, given: Mapping[str, Any]) -> tuple[DataOptions, Datasets]:
    options = DataOptions.only(given)
    try:
        if set(options.given()) <= {"parallel"}:
            options = DataOptions.of(study.description["data"]["options"] | options.given())
        corpus = load_corpus(options)
    except InputError as error:
        raise InputError(
            f"{error}\nThis needs the study's data. If it has moved, pass the search's data options again."
        ) from error
    if differences := data_differences(study.description["data"]["fingerprints"], corpus.fingerprints):
        raise InputError(
            f"This is not the data that {study.place} ran on: {'; '.join(differences)}. Pass the search's data options."
        )
    return options, Datasets(corpus, list(map(Path, study.description.get("folders", []))))


def _settings(study: Study, configuration: str, datasets: Datasets) -> Settings:
    rows: pd.DataFrame = study.trials[study.trials.configuration_id == configuration]
    settings = settings_of(rows.head(1).to_dict("records")[0])
    if reason := conflict(settings, datasets):
        raise InputError(f"The best trial of {study.place} can't run here: {reason}.")
    if changed := changed_imports(study, datasets.fingerprints(settings)):
        raise InputError(f"{changed[0]} has changed since {study.place} used it. Put it back, or run the search again.")
    return settings


def _cache_of(study: Study, given: str | Path | None) -> StageCache:
    beside = study.place.parent
    beside = beside.parent.parent if beside.name == EARLIER_FOLDER else beside
    return StageCache(given or study.description["cache"] or beside / CACHE_NAME)
