"""Everything that a search knows before it starts: its data, its study so far, and what is left to run."""

import importlib.metadata
import itertools
import platform
import time
from functools import cached_property
from typing import Any

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError
from tune_ssl.places import without_secrets
from tune_ssl.results.reader import Results, caption
from tune_ssl.results.writer import existing_study
from tune_ssl.space.space import MAX_TRIALS, Configuration
from tune_ssl.tuning.domain import Domain
from tune_ssl.tuning.fitting import fitted
from tune_ssl.tuning.ledger import Ledger
from tune_ssl.tuning.request import Request

RECORDED_PACKAGES = ("tune-ssl", "torch", "ray", "optuna", "numpy")


class Agenda:
    def __init__(self, request: Request, datasets: Datasets | None = None, confirms: Results | None = None):
        """A search that `confirms` a study keeps its classifiers, and carries on that study's mark of `--quick`."""
        self.began = time.monotonic()
        self.request, self.space, self.keep_classifiers = request, request.resolved_space, confirms is not None
        self.quick = bool(confirms.description["quick"] if confirms else request.quick)
        # Before the data is read, so that a search that is too large is refused at once.
        self._grid = self.space.grid() if request.chosen_algorithm == "grid" else None
        trials = request.sample_count * max(len(design.seeds) for design in self.space.designs)
        if self._grid is None and trials > MAX_TRIALS:
            raise InputError(f"That is {trials:,} trials, and a study holds at most {MAX_TRIALS:,}. Lower --samples.")
        self._datasets = datasets or Datasets(load_corpus(request.data))
        self.corpus = self._datasets.corpus
        if self.space.fit:
            self.space = fitted(self.space, self._datasets, request.quick)
            self._grid = self._grid and self.space.grid()
        if self._grid is None:
            self.domain = Domain(self.space)
        self.caption = caption(self.corpus.name, self.quick)
        self.read_study()

    def read_study(self) -> None:
        """Work out what the study's folder lacks."""
        request = self.request
        self.study = existing_study(request.study_folder, self.description)
        self.ledger = Ledger(self.study, request.objective, request.asha)
        self.tried: list[Configuration] = []
        """For random and Optuna search, the configurations of the space that the study has rows of."""
        self.drawn: list[Configuration] = []
        """Random ones that bring those up to `--samples`. Optuna runs others in their place once it has learned."""
        if self._grid is None:
            points = (self.domain.locate(settings) for settings in self.ledger.configurations())
            self.tried = [self.domain.at(point) for point in points if point is not None]
            known = {configuration.id for configuration in self.tried}
            fresh = (new for new in self.domain.random_walk(request.search_seed) if new.id not in known)
            self.drawn = list(itertools.islice(fresh, max(0, request.sample_count - len(self.tried))))
        self.configurations = self._grid or self.tried + self.drawn
        self.unfinished = [planned for planned in self.configurations if self.ledger.missing_seeds(planned)]

    @property
    def trials(self) -> int:
        return sum(len(configuration.seeds) for configuration in self.configurations)

    @property
    def trials_to_run(self) -> int:
        return sum(len(self.ledger.missing_seeds(configuration)) for configuration in self.unfinished)

    @cached_property
    def datasets(self) -> Datasets:
        """Handed out once it is known that the corpus has enough windows for any configuration that may come."""
        datasets = self._datasets
        for design in self.space.designs:
            for base in design.bases:
                choices = {name: design.varied[name].extremes for name in Datasets.SETTINGS if name in design.varied}
                for values in itertools.product(*choices.values()):
                    datasets.for_settings(design.settings_at(base, dict(zip(choices, values, strict=True))))
        return datasets

    @cached_property
    def description(self) -> dict[str, Any]:
        """What `study.yaml` says."""
        request, corpus = self.request, self.corpus
        versions = {package: importlib.metadata.version(package) for package in RECORDED_PACKAGES}
        return {
            "name": self.space.name,
            "commands": [request.command()],
            "quick": self.quick,
            "algorithm": request.chosen_algorithm,
            "objective": request.objective,
            "space": self.space.as_written(),
            "data": {
                "name": corpus.name,
                "origin": corpus.origin,
                "options": request.data.stored(),
                "fingerprints": corpus.fingerprints,
            },
            "cache": request.cache and without_secrets(str(request.cache_folder.local or request.cache)),
            "versions": {"python": platform.python_version(), **versions},
        }
