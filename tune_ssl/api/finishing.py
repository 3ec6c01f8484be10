"""The verbs that turn a study into a classifier."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tune_ssl.analysis.arms import ARMS, best_of
from tune_ssl.analysis.confirmation import better_arm, confirmation_sentence, winners
from tune_ssl.analysis.labels import configuration_names
from tune_ssl.api.reading import report
from tune_ssl.api.searching import displayed
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError, unknown
from tune_ssl.imported.code import check_trusted
from tune_ssl.inference.card import CARD_FILE, model_card
from tune_ssl.inference.model import is_model
from tune_ssl.inference.own_encoder import SOURCE_FILE
from tune_ssl.inference.trained import arm_alone, trained_model
from tune_ssl.paths import StoragePath, local_path
from tune_ssl.spec.axis import parse_count
from tune_ssl.spec.settings import Settings, is_import_path
from tune_ssl.spec.space_files import MAX_SEEDS
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.conflicts import conflict
from tune_ssl.stages.trials import ran_on
from tune_ssl.storage.locking import locked
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import CONFIRMATION_FOLDER, EARLIER_FOLDER, settings_of, table_of
from tune_ssl.storage.superseding import changed_imports
from tune_ssl.storage.writer import data_differences, write_table
from tune_ssl.study import Study
from tune_ssl.tuning.extending import check_code_version
from tune_ssl.tuning.request import CACHE_NAME, Request
from tune_ssl.tuning.search import run_search
from tune_ssl.tuning.state import SearchState
from tune_ssl.wording import printable

FIRST_NEW_SEED = 1_000_000


def confirm(
    study: str | Path | Study,
    *,
    seeds: int = 5,
    precision: str | None = None,
    trust_code: str | Sequence[str] = (),
    cache: str | Path | None = None,
    address: str | None = None,
    quiet: bool = False,
    **data: Any,
) -> Study:
    """Run the best SSL and the best supervised configuration on new seeds, and score the test split.

    The result is `Study.confirmation`, and goes into the report. The data is read from where the search read it; if it
    has moved or came from memory, pass `search`'s data options again. A winner's own encoder or pretext runs only if
    `trust_code` names it.
    """
    source = _open(study)
    options, datasets = _data_of(source, data)
    first = max(FIRST_NEW_SEED, source.trials.seed.max() + 1)
    new_seeds = list(range(first, first + parse_count("--seeds", seeds, MAX_SEEDS)))
    names = winners(source)
    chosen = {arm: arm_alone(_settings(source, name, datasets, trust_code), arm) for arm, name in names.items()}
    bases = [{name: value for name, value in settings if name != "seed"} for settings in chosen.values()]
    ran = source.trials[source.trials.configuration_id.isin(names.values())].to_dict("records")
    precision = precision or ("auto" if any(ran_on(row).precision == "bf16" for row in ran) else "fp32")
    stages = _cache_of(source, cache)
    request = Request(
        {"base": bases},
        options,
        {"seed": new_seeds},
        study=source.location / CONFIRMATION_FOLDER,
        cache=stages.folder,
        address=address,
        precision=precision,
    )
    with locked(source.location), displayed(quiet) as (display, out):
        state = SearchState(request, datasets, study_to_confirm=source)
        run_search(state, display)
        rows = []
        for arm, settings in chosen.items():
            for rerun in _reruns(source, settings, new_seeds).to_dict("records"):
                if rerun["status"] == "failed":
                    raise InputError(
                        f"Seed {rerun['seed']} of the {arm} arm failed: {rerun['error']} "
                        "Run the same command to try again."
                    )
                row = {
                    "arm": arm,
                    "configuration_id": names[arm],
                    "seed": rerun["seed"],
                    "validation_loss": rerun[f"{arm}_loss"],
                    "validation_accuracy": rerun[f"{arm}_accuracy"],
                }
                if len(test := datasets.corpus.test) and pd.notna(row["validation_loss"]):
                    trial = settings.replace(seed=rerun["seed"])
                    model = trained_model(trial, arm, ran_on(rerun), datasets, stages, display.note)
                    row["test_loss"], row["test_accuracy"] = model.score(test.texts, test.labels)
                rows.append(row)
        write_table(source.location, "confirmation", table_of("confirmation", rows), source.description)
    confirmed = Study.open(source.location)
    out.print(printable(f"{confirmation_sentence(confirmed)} ({confirmed.caption})\nReport: {report(confirmed)}"))
    return confirmed


def export(
    study: str | Path | Study,
    folder: str | Path,
    *,
    arm: str | None = None,
    trust_code: str | Sequence[str] = (),
    cache: str | Path | None = None,
    quiet: bool = False,
    **data: Any,
) -> Path:
    """Save the better arm's best classifier in `folder`, or that of the given `arm`, `ssl` or `supervised`."""
    source, target = _open(study), local_path(folder)
    if arm not in (None, *ARMS):
        raise InputError(unknown("arm", arm, ARMS))
    if target.is_file() or (target.is_dir() and any(target.iterdir()) and not is_model(target)):
        raise InputError(f"{target} holds other files, which an export could overwrite. Name a new or empty folder.")
    _, datasets = _data_of(source, data)
    # The tuned gain's winners share a label budget, and the classifier to use may have had more labels.
    bests = {each: best_of(source, each) for each in ARMS}
    are_winners = {each: bests[each].name == name for each, name in winners(source).items()}
    arm = arm or (better_arm(source) if all(are_winners.values()) else min(bests, key=lambda each: bests[each].loss))
    name, confirmed = bests[arm].name, source.confirmed if are_winners[arm] else source.confirmed[:0]
    settings = arm_alone(_settings(source, name, datasets, trust_code), arm)
    if len(confirmed):
        candidates = _reruns(source, settings, confirmed.seed.tolist())
    else:
        candidates = source.trials[source.trials.configuration_id == name]
    losses = candidates[f"{arm}_loss"]
    if losses.isna().all():
        raise InputError(f"The {arm} arm diverged on every new seed. Export the other one with --arm.")
    best = candidates.loc[losses.idxmin()]
    settings = settings.replace(seed=int(best.seed))

    with displayed(quiet) as (display, out):
        model = trained_model(settings, arm, ran_on(best), datasets, _cache_of(source, cache), display.note)
    scores, corpus = {}, datasets.corpus
    # Only a confirmed study has looked at its test split.
    for split in ("validation", "test") if len(confirmed) and len(corpus.test) else ["validation"]:
        part = getattr(corpus, split)
        scores[f"{split}_loss"], scores[f"{split}_accuracy"] = model.score(part.texts, part.labels)
    card = model_card(settings, arm, f"{source.location.name} ({source.caption})", model, scores, bool(len(confirmed)))
    StoragePath.of(target).write_files(files := {CARD_FILE: card.encode()} | model.files())
    if SOURCE_FILE not in files:  # That of an earlier model in this folder.
        (StoragePath.of(target) / SOURCE_FILE).delete()
    out.print(
        printable(
            f"Saved the {arm.replace('ssl', 'SSL')} arm of {configuration_names(source)[name]}, "
            f"seed {settings.seed}, in {target} ({source.caption}).\n"
            f"Its validation loss is {scores['validation_loss']:.4f}, where its trial recorded "
            f"{losses.min():.4f}, and its accuracy {scores['validation_accuracy']:.1%}."
        )
    )
    return target


def _open(study: str | Path | Study) -> Study:
    opened = Study.open(study.location if isinstance(study, Study) else study)
    if opened.comparisons.empty:
        raise InputError(f"{opened.location} has no completed trial. Run its search first.")
    check_code_version(opened)
    return opened


def _data_of(study: Study, given: Mapping[str, Any]) -> tuple[DataOptions, Datasets]:
    options = DataOptions.only(given)
    try:
        if set(options.given()) <= {"parallel"}:
            options = DataOptions.of(study.description["data"].get("options", {}) | options.given())
        corpus = load_corpus(options)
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


def _reruns(study: Study, settings: Settings, seeds: list[int]) -> pd.DataFrame:
    """The trials of `confirm` that train what these settings do."""
    reruns = Results.open(study.location / CONFIRMATION_FOLDER)
    alike = reruns.trials.configuration_id.map(reruns.training_ids) == reruns.data_size.training_id(settings)
    return reruns.trials[alike & reruns.trials.seed.isin(seeds)].drop_duplicates("seed").sort_values("seed")


def _settings(study: Study, configuration: str, datasets: Datasets, trusted: str | Sequence[str]) -> Settings:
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


def _cache_of(study: Study, given: str | Path | None) -> StageCache:
    beside = study.location.parent
    beside = beside.parent.parent if beside.name == EARLIER_FOLDER else beside
    return StageCache(given or study.description.get("cache") or beside / CACHE_NAME)
