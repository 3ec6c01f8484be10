"""Everything that a search knows before it starts: its data, its study so far, and what is left to run."""

import importlib.metadata
import itertools
import platform
import time
from functools import cached_property
from typing import Any

import tune_ssl
from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.equivalence import DataSize, Representatives
from tune_ssl.errors import InputError
from tune_ssl.places import without_secrets
from tune_ssl.results.reader import Results, caption
from tune_ssl.results.superseding import changed_imports, without
from tune_ssl.results.writer import existing_study
from tune_ssl.space.space import MAX_TRIALS, Configuration, merged
from tune_ssl.training.record import Hardware
from tune_ssl.trial.conflicts import conflict
from tune_ssl.tuning.domain import Domain
from tune_ssl.tuning.extending import check_code_version, check_same_space, hardware_for
from tune_ssl.tuning.fitting import fitted
from tune_ssl.tuning.ledger import Ledger
from tune_ssl.tuning.request import Request

RECORDED_PACKAGES = ("torch", "ray", "optuna", "numpy")
MAX_REASONS = 5


class Agenda:
    def __init__(
        self, request: Request, datasets: Datasets | None = None, confirms: Results | None = None, python: bool = False
    ):
        """A search that `confirms` a study keeps its classifiers, and carries on that study's mark of `--quick`."""
        self.began, self._python = time.monotonic(), python
        self.request, self.space, self.keep_classifiers = request, request.resolved_space, confirms is not None
        self.quick = bool(confirms.description["quick"] if confirms else request.quick)
        # Before the data is read, so that a search that is too large is refused at once.
        self._grid = self.space.grid() if request.chosen_algorithm == "grid" else None
        trials = request.sample_count * max(len(design.seeds) for design in self.space.designs)
        if self._grid is None and trials > MAX_TRIALS:
            raise InputError(f"That is {trials:,} trials, and a study holds at most {MAX_TRIALS:,}. Lower --samples.")
        folders = [self.space.folder] if self.space.folder else []
        self._datasets = datasets or Datasets(load_corpus(request.data), folders)
        self.corpus = self._datasets.corpus
        if any(design.fit for design in self.space.designs):
            self.space = fitted(self.space, self._datasets)
            self._grid = self._grid and self.space.grid()
        self.left_out: dict[str, set[str]] = {}
        """For each reason, the configurations that were met and make no sense."""
        self.representatives = Representatives(DataSize(len(self.corpus.train), self.corpus.largest_class))
        if self._grid is None:
            self.domain = Domain(self.space, self._makes_sense, self.representatives)
        else:
            self._grid = [each for each in self._grid if self._makes_sense(each.settings)]
        if not (self._grid if self._grid is not None else next(self.domain.random_walk(request.search_seed), None)):
            raise InputError(f"No trial can run: {'; '.join(itertools.islice(self.left_out, MAX_REASONS))}.")
        self.caption = caption(self.corpus.name, self.quick)
        self.read_study()

    def _makes_sense(self, settings: Settings) -> bool:
        if reason := conflict(settings, self._datasets):
            self.left_out.setdefault(reason, set()).add(settings.configuration_id)
        return not reason

    @cached_property
    def _foreseen(self) -> list[Settings]:
        """Between them, these read all the text and import all the parts that any trial may."""
        if listed := self._grid or self.domain.listed:
            return [configuration.settings for configuration in listed]
        corners = self.space.designs[0].corners([*Datasets.SETTINGS, "pretrain_epochs"])
        # The fewest masks fit any window.
        return [each for each in corners if not conflict(each.replace(masked_tokens=1), self._datasets)]

    def read_study(self) -> None:
        """Work out what the study's folder lacks."""
        request = self.request
        self.study = existing_study(request.study_folder, self.description)
        self.changed = changed_imports(self.study, self.description["imports"]) if self.study else []
        """What has changed under its name since trials of the study used it. Those trials don't count."""
        if self.study and self.changed:
            self.study = without(self.study, self.changed)
        self.ledger = Ledger(self.study, request.objective, request.asha)
        stored = [
            each for each in self.ledger.configurations() if self.study and each.configuration_id in self.study.distinct
        ]
        self.representatives.adopt(stored)
        self.tried: list[Configuration] = []
        """For random and Optuna search, the configurations of the space that the study has rows of."""
        self.drawn: list[Configuration] = []
        """Random ones that bring those up to `--samples`. Optuna runs others in their place once it has learned."""
        if self._grid is None:
            points = (self.domain.locate(settings) for settings in stored)
            located = (self.domain.at(point) for point in points if point is not None)
            self.tried = [configuration for configuration in located if self._makes_sense(configuration.settings)]
            known = {configuration.id for configuration in self.tried}
            fresh = (new for new in self.domain.random_walk(request.search_seed) if new.id not in known)
            self.drawn = list(itertools.islice(fresh, max(0, request.sample_count - len(self.tried))))
        listed = merged(Configuration(self.representatives.of(each.settings), each.seeds) for each in self._grid or ())
        self.configurations = listed or self.tried + self.drawn
        self.unfinished = [planned for planned in self.configurations if self.ledger.missing_seeds(planned)]
        if self.study:
            check_same_space(self.study, request, self.configurations)
            if self.unfinished:
                check_code_version(self.study)
            elif request.precision != "auto":  # Its results would pass for those of the precision that was asked for.
                self.hardware(Hardware(self.study.trials.device.iloc[0], request.precision))

    def hardware(self, offered: Hardware) -> Hardware:
        """The hardware to run on, in the precision of the seeds that the study has."""
        return hardware_for(self.study, self.configurations, self._datasets, offered, self.request.precision)

    @property
    def trials(self) -> int:
        return sum(len(configuration.seeds) for configuration in self.configurations)

    @property
    def trials_to_run(self) -> int:
        return sum(len(self.ledger.missing_seeds(configuration)) for configuration in self.unfinished)

    @cached_property
    def datasets(self) -> Datasets:
        """Handed out once it is known that the corpus has enough windows for any configuration that may come."""
        datasets, own = self._datasets, dict[object, Settings]()
        for settings in self._foreseen:
            parts = datasets.for_settings(settings).parts
            if (parts.encoder or parts.pretext) and not conflict(settings, datasets):
                own.setdefault((settings.model, settings.pretext, settings.pretrains), settings)
        if own:
            from tune_ssl.trial.rehearsal import rehearse

            for settings in own.values():
                rehearse(settings, datasets.for_settings(settings))
        return datasets

    @cached_property
    def description(self) -> dict[str, Any]:
        """What `study.yaml` says."""
        request, corpus = self.request, self.corpus
        versions = {package: importlib.metadata.version(package) for package in RECORDED_PACKAGES}
        imports = {name: mark for each in self._foreseen for name, mark in self._datasets.fingerprints(each).items()}
        names_files = any(map(self._datasets.imports.fingerprints, self._foreseen))
        return {
            "name": self.space.name,
            "commands": [request.command()],
            "python": self._python,
            "spaces": [request.space_digest],
            "space_file": request.space_file and str(request.space_file),
            "quick": self.quick,
            "algorithm": request.chosen_algorithm,
            "objective": request.objective,
            "space": self.space.as_written(),
            "data": {
                "name": corpus.name,
                "origin": corpus.origin,
                "options": request.data.stored(),
                "fingerprints": corpus.fingerprints,
                "largest_class": corpus.largest_class,
            },
            "imports": imports,
            "folders": list(map(str, self._datasets.imports.folders)) if names_files else [],
            "cache": request.cache and without_secrets(str(request.cache_folder.local or request.cache)),
            "versions": {"python": platform.python_version(), "tune-ssl": tune_ssl.__version__, **versions},
        }
