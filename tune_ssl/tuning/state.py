"""What a search has to do: its data, its study so far, and the configurations that the study lacks."""

import importlib.metadata
import itertools
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

import tune_ssl
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.splits import splits_table
from tune_ssl.corpus.summary import notes_on
from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath, without_secrets
from tune_ssl.scoring.metrics import are_unequal
from tune_ssl.spec.equivalence import DataSize, Representatives
from tune_ssl.spec.settings import Settings
from tune_ssl.spec.space import MAX_TRIALS, Configuration, merged
from tune_ssl.stages.conflicts import conflict
from tune_ssl.stages.stage import PREDICTIONS, WEIGHTS
from tune_ssl.stages.trials import TrialGroup, rung_epochs
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import DESCRIPTION_FILE, settings_of
from tune_ssl.storage.superseding import changed_imports, without
from tune_ssl.storage.writer import StudyWriter, existing_study
from tune_ssl.training.config import Hardware
from tune_ssl.tuning.domain import Domain
from tune_ssl.tuning.extending import check_code_version, check_has_scores, check_same_space, hardware_for
from tune_ssl.tuning.fitting import fitted
from tune_ssl.tuning.request import Request
from tune_ssl.wording import count

RECORDED_PACKAGES = ("torch", "ray", "optuna", "numpy")
MAX_REASONS = 5


Row = Mapping[str, Any]


class TrialIndex:
    """A study's trials by configuration and seed, to tell what is missing and how a configuration ended."""

    def __init__(self, rows: Iterable[Row], objective: str, prunes: bool):
        """`prunes` says whether this search has a scheduler."""
        self._objective, self._prunes = objective, prunes
        self._rows: dict[str, dict[int, Row]] = defaultdict(dict)
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        self._rows[row["configuration_id"]][row["seed"]] = row

    def settings(self) -> Iterator[Settings]:
        """The settings of each configuration that has a row, oldest first."""
        return (settings_of(next(iter(rows.values()))).replace(seed=0) for rows in self._rows.values())

    def rows(self, configuration: Configuration) -> list[Row]:
        """The rows of a configuration, of any seed."""
        return list(self._rows.get(configuration.id, {}).values())

    def has_completed(self, configuration: Configuration) -> bool:
        """Whether one of its trials completed. Its further seeds are then not pruned."""
        return any(row["status"] == "completed" for row in self.rows(configuration))

    def missing_seeds(self, configuration: Configuration) -> tuple[int, ...]:
        """The seeds to run. Failed trials are missing, and so are pruned ones to a search that doesn't prune."""
        statuses = {row["seed"]: row["status"] for row in self.rows(configuration)}
        was_pruned = set(statuses.values()) - {"diverged"} == {"pruned"}
        if was_pruned and self._prunes:
            return ()
        return tuple(seed for seed in configuration.seeds if statuses.get(seed) not in ("completed", "diverged"))

    def outcome(self, configuration: Configuration) -> tuple[str, float | None]:
        """A configuration's worst status, and the objective's mean if all its seeds completed."""
        known = self.rows(configuration)
        rows = [row for row in known if row["seed"] in configuration.seeds]
        for status in "failed", "diverged", "pruned":
            if any(row["status"] == status for row in rows):
                return status, None
        if len(rows) < len(configuration.seeds):
            return "pruned" if any(row["status"] == "pruned" for row in known) else "failed", None
        return "completed", statistics.fmean(row[self._objective] for row in rows)


class SearchState:
    study: Results | None
    """As its folder has it, without the trials that `changed` has outdated."""
    changed: list[str]
    """Each `setting=value` whose class or file has changed since trials of the study used it."""
    index: TrialIndex
    configurations: list[Configuration]
    """Those that the search is for. Of a sampled space: the study's own, then random ones up to `--samples`."""
    unfinished: list[Configuration]
    """Those that lack a seed. Optuna or another searcher runs its own choices in place of the random ones."""

    def __init__(self, request: Request, datasets: Datasets | None = None, study_to_confirm: Results | None = None):
        """Read the data and the study. With a `study_to_confirm`, it keeps the weights that the test split needs."""
        self.began, self.request, self.study_to_confirm = time.monotonic(), request, study_to_confirm
        space, is_grid = request.resolved_space, request.chosen_algorithm == "grid"
        # Before the data is read, so that a search that is too large is refused at once.
        grid = space.grid() if is_grid else []
        trials = request.sample_count * max(len(design.seeds) for design in space.designs)
        if not is_grid and trials > MAX_TRIALS:
            raise InputError(f"That is {trials:,} trials, and a study holds at most {MAX_TRIALS:,}. Lower --samples.")
        earlier = _description_so_far(request.study_folder)
        self._data = request.data.split_like(earlier["data"]) if earlier else request.data
        self.datasets = datasets or Datasets(load_corpus(self._data), [space.folder] if space.folder else [])
        self.corpus = self.datasets.corpus
        self.metric = request.metric or (earlier.get("metric", "loss") if earlier else self._default_metric())
        self.fitting_notes: list[str] = []
        if any(design.fit for design in space.designs):
            space = fitted(space, self.datasets, self.fitting_notes.append)
            grid = grid and space.grid()

        self.space, self.left_out = space, dict[str, set[str]]()
        """For each reason, the ids of the configurations that were met and can't run."""
        self._representatives = Representatives(DataSize(len(self.corpus.train), self.corpus.largest_class))
        self._grid = [each for each in grid if self._is_valid(each.settings)]
        if not is_grid:
            self.domain = Domain(space, self._is_valid, self._representatives)
        if not (self._grid if is_grid else next(self.domain.shuffled(request.search_seed), None)):
            raise InputError(f"No trial can run: {'; '.join(itertools.islice(self.left_out, MAX_REASONS))}.")
        self._covering = self._covering_settings()
        self.description = self._describe()
        """What `study.yaml` is to say."""
        self.read_study()

    def read_study(self) -> None:
        """Work out what the study's folder lacks, and refuse a study that this search may not add to."""
        request, study = self.request, existing_study(self.request.study_folder, self.description)
        self.changed = changed_imports(study, self.description["imports"]) if study else []
        self.study = study = without(study, self.changed) if study and self.changed else study
        self.index = TrialIndex(study.trials.to_dict("records") if study else [], request.objective, request.prunes)
        stored = [each for each in self.index.settings() if study and each.configuration_id in study.distinct]
        self._representatives.adopt(stored)
        if self._grid:
            self.configurations = merged(map(self._representatives.of, self._grid))
        else:
            self.configurations = self.domain.sample(request.sample_count, request.search_seed, stored)
        self.unfinished = [each for each in self.configurations if self.index.missing_seeds(each)]
        if study:
            check_same_space(study, request, self.configurations)
            check_has_scores(study, request)
            if self.unfinished:
                check_code_version(study)
            elif request.precision != "auto":  # Its results would pass for those of the precision that was asked for.
                self.hardware(Hardware(study.trials.device.iloc[0], request.precision))

    def check_runnable(self) -> None:
        """Prepare every dataset that a trial may need, and run one small step with each class of the user's."""
        own: dict[object, Settings] = {}
        for settings in self._covering:
            parts = self.datasets.for_settings(settings).parts
            if (parts.encoder or parts.pretext) and not conflict(settings, self.datasets):
                own.setdefault((settings.model, settings.pretext, settings.pretrains), settings)
        for settings in own.values():
            from tune_ssl.stages.dry_run import dry_run

            dry_run(settings, self.datasets.for_settings(settings))

    def hardware(self, offered: Hardware) -> Hardware:
        """The hardware to run on, in the precision of the seeds that the study has."""
        return hardware_for(self.study, self.configurations, self.datasets, offered, self.request.precision)

    def group(self, configuration: Configuration, hardware: Hardware) -> TrialGroup:
        """The trials of a configuration that the study lacks."""
        settings, seeds = configuration.settings, self.index.missing_seeds(configuration)
        rungs = rung_epochs(settings) if self.request.prunes and not self.index.has_completed(configuration) else {}
        scores_test_split = self.study_to_confirm and len(self.corpus.test) and not self.corpus.fold_sizes
        return TrialGroup(settings, seeds, hardware, rungs, (PREDICTIONS, *[WEIGHTS] * bool(scores_test_split)))

    @cached_property
    def splits(self) -> pd.DataFrame:
        return splits_table(self.corpus)

    def open_writer(self, check_lock: Callable[[], None]) -> StudyWriter:
        """It writes `study.yaml` at once."""
        trials = sum(len(self.index.missing_seeds(each)) for each in self.unfinished)
        return StudyWriter(self.request.study_folder, self.description, self.study, self.splits, trials, check_lock)

    def notes(self) -> list[str]:
        """What to tell the user before the trials start."""
        datasets, settings = self.datasets, [each.settings for each in self.unfinished]
        notes = notes_on(self.corpus, datasets.for_settings(settings[0])) + self.fitting_notes
        if self.study and (others := len(self.study.distinct - {each.id for each in self.configurations})):
            notes.append(f"The study also holds {count(others, 'configuration')} of earlier searches, which count too.")
        return notes

    def _default_metric(self) -> str:
        if self._data.labeled is None:
            return "loss"  # As in the thesis.
        return "macro_f1" if are_unequal(self.corpus.train.labels) else "accuracy"

    def _is_valid(self, settings: Settings) -> bool:
        if reason := conflict(settings, self.datasets):
            self.left_out.setdefault(reason, set()).add(settings.configuration_id)
        return not reason

    def _covering_settings(self) -> list[Settings]:
        """Settings that together cover every dataset and import of this search."""
        if listed := self._grid or self.domain.listed:
            return [configuration.settings for configuration in listed]
        corners = self.space.designs[0].corners([*Datasets.SETTINGS, "pretrain_epochs"])
        # One masked token fits any window.
        return [each for each in corners if not conflict(each.replace(masked_tokens=1), self.datasets)]

    def _describe(self) -> dict[str, Any]:
        request, corpus, datasets = self.request, self.corpus, self.datasets
        versions = {package: importlib.metadata.version(package) for package in RECORDED_PACKAGES}
        names_files = any(map(datasets.imports.fingerprints, self._covering))
        return {
            "name": self.space.name,
            "commands": [request.command()],
            "python": request.from_python,
            "spaces": [request.space_digest],
            "space_file": request.space_file and str(request.space_file),
            "quick": bool(self.study_to_confirm.description["quick"] if self.study_to_confirm else request.quick),
            "algorithm": request.chosen_algorithm,
            "objective": request.objective,
            "metric": self.metric,
            "space": self.space.as_written(),
            "data": {
                "name": corpus.name,
                "origin": corpus.origin,
                "options": self._data.stored(),
                "fingerprints": corpus.fingerprints,
                "largest_class": corpus.largest_class,
                "folds": len(corpus.fold_sizes),
            },
            "imports": {name: mark for each in self._covering for name, mark in datasets.fingerprints(each).items()},
            "folders": list(map(str, datasets.imports.folders)) if names_files else [],
            "cache": request.cache and without_secrets(str(request.cache_folder.local or request.cache)),
            "versions": {"python": platform.python_version(), "tune-ssl": tune_ssl.__version__, **versions},
        }


def _description_so_far(folder: StoragePath) -> dict[str, Any]:
    """That of the study in the folder, if it has trials. A search takes over its folds and its metric."""
    study = Results.open(folder) if (folder / DESCRIPTION_FILE).exists() else None
    return study.description if study and len(study.trials) else {}
