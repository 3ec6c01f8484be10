"""The verb that runs a study's winners again, on new seeds and its test split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from tune_ssl.analysis.confirmation import BEST, to_confirm
from tune_ssl.analysis.winner_sentences import confirmation_sentence
from tune_ssl.analysis.winners import Winner
from tune_ssl.api.reading import report
from tune_ssl.api.reopening import (
    best_epochs,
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
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.inference.model import Model
from tune_ssl.inference.trained import TrainedArm, arm_alone
from tune_ssl.reporting.terminal.results import print_next_steps
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.spec.axis import parse_count
from tune_ssl.spec.space_files import MAX_SEEDS
from tune_ssl.stages.trials import ran_on
from tune_ssl.storage.locking import locked
from tune_ssl.storage.predictions import Blocks, PredictionFiles
from tune_ssl.storage.schema import CONFIRMATION_FOLDER, CONFIRMATION_PREDICTIONS, REFERENCE, table_of
from tune_ssl.storage.writer import write_table
from tune_ssl.study import Study
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.search import run_search
from tune_ssl.tuning.state import SearchState
from tune_ssl.wording import printable

FIRST_NEW_SEED = 1_000_000


def confirm(
    study: str | Path | Study,
    *,
    seeds: int = 5,
    device: str = "auto",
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
    source = open_searched(study)
    options, datasets = data_of(source, data)
    first = max(FIRST_NEW_SEED, source.trials.seed.max() + 1)
    new_seeds = list(range(first, first + parse_count("--seeds", seeds, MAX_SEEDS)))
    winners = to_confirm(source)
    chosen = {
        name: arm_alone(winner_settings(source, each.id, datasets, trust_code), each.arm)
        for name, each in winners.items()
    }
    bases = [{name: value for name, value in settings if name != "seed"} for settings in chosen.values()]
    ran = source.trials[source.trials.configuration_id.isin([each.id for each in winners.values()])].to_dict("records")
    precision = precision or ("auto" if any(ran_on(row).precision == "bf16" for row in ran) else "fp32")
    stages = cache_of(source, cache)
    request = Request(
        {"base": bases},
        options,
        {"seed": new_seeds},
        study=source.location / CONFIRMATION_FOLDER,
        cache=stages.folder,
        address=address,
        device=device,
        precision=precision,
    )
    with locked(source.location), displayed(quiet) as (display, out):
        state = SearchState(request, datasets, study_to_confirm=source)
        run_search(state, display)
        rows, scorer, reruns = [], _Scorer(source, datasets, state.splits), open_reruns(source)
        features: dict[str, Any] = {}
        for name, settings in chosen.items():
            arm = winners[name].arm
            for rerun in reruns_of(reruns, settings, new_seeds).to_dict("records"):
                if rerun["status"] == "failed":
                    raise InputError(
                        f"Seed {rerun['seed']} of the {arm} arm failed: {rerun['error']} "
                        "Run the same command to try again."
                    )
                row = {"arm": name, "configuration_id": winners[name].id, "seed": rerun["seed"]}
                row |= {f"validation_{metric}": rerun[f"{arm}_{metric}"] for metric in METRIC_SIGNS}
                if pd.notna(row["validation_loss"]):
                    seeded = settings.replace(seed=rerun["seed"])
                    trained = TrainedArm(seeded, arm, ran_on(rerun), stages, display.note, features)
                    row |= scorer.add_arm(name, trained, best_epochs(reruns, [rerun["trial_id"]]))
                rows.append(row)
        scorer.add_reference(winners.get(BEST, winners["ssl"]))
        scorer.save(rows)
    confirmed = Study.open(source.location)
    out.print(printable(f"{confirmation_sentence(confirmed)} ({confirmed.caption})\nReport: {report(confirmed)}"))
    print_next_steps(out, confirmed)
    return confirmed


class _Scorer:
    """Keeps the predictions that `confirm` is judged by: for the test texts, or without any, the validation texts."""

    def __init__(self, study: Study, datasets: Datasets, splits: pd.DataFrame):
        self._study, self._datasets, self._corpus = study, datasets, datasets.corpus
        self._split, self._splits = "test" if len(self._corpus.test) else "validation", splits
        self._files, self._blocks = PredictionFiles(study.location, splits), Blocks()
        # No one network has all of a cross-validation's labels, so the test texts get one that has.
        self._unfolded = datasets.of(self._corpus.with_all_labels()) if self._corpus.fold_sizes else None

    def add_arm(self, name: str, trained: TrainedArm, epochs: dict[str, int]) -> dict[str, float]:
        """Return its test scores, if there are test texts."""
        if self._split == "validation":
            made = trained.predictions(self._datasets)
        else:
            made = self._test(
                trained.model(self._unfolded, epochs) if self._unfolded else trained.model(self._datasets)
            )
        self._blocks[str(trained.settings.seed), name] = self._files.as_block(made, self._split)
        return {f"test_{metric}": made.score(metric) for metric in METRIC_SIGNS if self._split == "test"}

    def add_reference(self, network: Winner) -> None:
        if reference := self._study.reference_beside(network):
            key = reference.id, REFERENCE
            if self._split == "validation":
                self._blocks[key] = self._study.reference_blocks[key]
            else:
                model = fit_reference(reference_row(self._study, reference.id), self._corpus, self._corpus)
                self._blocks[key] = self._files.as_block(self._test(model), "test")

    def save(self, rows: list[dict[str, Any]]) -> None:
        folder, description = self._study.location, self._study.description
        # Until the new table is there, the old one would be read beside the new predictions.
        (folder / "confirmation.parquet").delete()
        (folder / CONFIRMATION_PREDICTIONS).delete()
        if self._study.splits.empty:
            write_table(folder, "splits", self._splits, description)
        if self._blocks:
            self._files.write(CONFIRMATION_PREDICTIONS, self._blocks, self._split)
        write_table(folder, "confirmation", table_of("confirmation", rows), description)

    def _test(self, model: Model) -> Predictions:
        return model.predictions(self._corpus.test.texts, self._corpus.class_numbers(self._corpus.test))
