"""What a user asks of a search, checked and resolved before anything starts."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from tune_ssl.corpus.options import DataOptions, several
from tune_ssl.errors import InputError, unknown
from tune_ssl.hashing import digest
from tune_ssl.paths import StoragePath, is_path, local_path, studies_root, without_secrets
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.axis import Axis, parse_axis, parse_count
from tune_ssl.spec.catalog import PRESETS
from tune_ssl.spec.space import ALGORITHMS, MAX_TRIALS, Space
from tune_ssl.spec.space_files import MAX_SEEDS, built_in_spaces, load_space
from tune_ssl.storage.schema import OBJECT_IN_MEMORY, OBJECTIVES, SPACE_IN_MEMORY

CACHE_NAME = ".cache"
DEVICES = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "fp32", "bf16")
LOGGERS = ("tensorboard", "mlflow", "wandb")
HOOKS = ("callbacks", "sampler", "searcher", "scheduler")
"""The options that take objects of Tune or Optuna, and so exist in Python alone."""
_NO_OPTIONS = ("space", "data", "from_python")
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Request:
    """The options of `search` and `plan`, under the names that they have on the command line."""

    space: str | Path | Mapping[str, Any]
    data: DataOptions = field(default_factory=DataOptions)
    set: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False
    algorithm: str | None = None
    samples: int | None = None
    asha: bool = False
    objective: str = "ssl_performance"
    metric: str | None = None
    search_seed: int = 0
    time_budget: str | float | None = None
    seeds: int | None = None
    study: str | Path | StoragePath | None = None
    cache: str | Path | StoragePath | None = None
    address: str | None = None
    device: str = "auto"
    precision: str = "auto"
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    log_to: tuple[str, ...] = ()
    callbacks: tuple[Any, ...] = ()
    sampler: Any = None
    searcher: Any = None
    scheduler: Any = None
    from_python: bool = False
    """No option: whether `search` was called from Python, and should advise in Python."""

    @classmethod
    def of(
        cls, space: str | Path | Mapping[str, Any], options: Mapping[str, Any], from_python: bool = False
    ) -> "Request":
        names = [*(option.name for option in fields(cls) if option.name not in _NO_OPTIONS), *DataOptions.names()]
        if stray := [name for name in options if name not in names]:
            raise InputError(f"{unknown('option', stray[0], names)} Settings go in set={{...}}.")
        own = {name: value for name, value in options.items() if name not in DataOptions.names() and value is not None}
        own |= {name: several(own.get(name)) for name in ("log_to", "callbacks")}
        return cls(space, DataOptions.of(options), **own, from_python=from_python)

    def __post_init__(self) -> None:
        choices = {
            "algorithm": ALGORITHMS,
            "objective": OBJECTIVES,
            "metric": (*METRIC_SIGNS,),
            "device": DEVICES,
            "precision": PRECISIONS,
        }
        for kind, valid in choices.items():
            if getattr(self, kind) not in (None, *valid):
                raise InputError(unknown(kind, getattr(self, kind), valid))
        if stray := [name for name in self.log_to if name not in LOGGERS]:
            raise InputError(unknown("logger", stray[0], LOGGERS))
        if self.asha and self.scheduler:
            raise InputError("asha and scheduler both choose a scheduler. Give one of them.")
        algorithm = None if self.sampler and self.algorithm == "optuna" else self.algorithm
        if sum(map(bool, (algorithm, self.sampler, self.searcher))) > 1:
            raise InputError("algorithm, sampler and searcher each choose how to search. Give one of them.")
        for name, most in ("samples", MAX_TRIALS), ("seeds", MAX_SEEDS), ("cpus_per_trial", 4096):
            if getattr(self, name) is not None:
                parse_count(_flag(name), getattr(self, name), most)
        if self.gpus_per_trial is not None and not 0.01 <= self.gpus_per_trial <= 1:
            raise InputError("--gpus-per-trial takes a share of one GPU, from 0.01 to 1. No trial uses two.")
        if self.seeds is not None and "seed" in self.set:
            raise InputError("--seeds and --set seed both choose the seeds. Give one of them.")
        if self.samples is not None and self.chosen_algorithm == "grid":
            raise InputError(
                "A grid runs every configuration. To run --samples of them, add --algorithm random or optuna."
            )
        _ = self.resolved_space, self.budget_seconds

    @cached_property
    def _given_space(self) -> Space:
        return load_space(self.space, Path(str(self.study or "custom").partition("?")[0]).name)

    @property
    def space_file(self) -> Path | None:
        """The space's absolute path, if it is a file of the user's."""
        is_own = is_path(self.space) and self.space not in built_in_spaces()
        return local_path(str(self.space)).resolve() if is_own else None

    @property
    def space_digest(self) -> str:
        """A hash of what the space says, before any option. A built-in one is the same in every release."""
        is_built_in = isinstance(self.space, str) and self.space in built_in_spaces()
        return str(self.space) if is_built_in else digest(self._given_space.as_written()["include"])[:12]

    @cached_property
    def resolved_space(self) -> Space:
        """The space after `--quick`, and then `--set` and `--seeds`, whose values stand as given."""
        space = self._given_space.shrunk() if self.quick else self._given_space
        if "preset" in self.set:  # Or the space's own model would run under the preset's name.
            presets = parse_axis("preset", self.set["preset"]).values
            space = space.without({name for preset in presets for name in PRESETS.get(str(preset), {})})
        for name, given in self.set.items():
            space = space.with_axis(name, parse_axis(name, given))
        return space if self.seeds is None else space.with_axis("seed", Axis(tuple(range(int(self.seeds)))))

    @property
    def chosen_algorithm(self) -> str:
        if self.searcher or self.sampler:
            return "searcher" if self.searcher else "optuna"
        return self.algorithm or self.resolved_space.algorithm

    @property
    def hooks(self) -> list[str]:
        """The names of the `HOOKS` that are given."""
        return [name for name in HOOKS if getattr(self, name)]

    @property
    def prunes(self) -> bool:
        return bool(self.asha or self.scheduler)

    @property
    def sample_count(self) -> int:
        return int(self.samples or self.resolved_space.samples)

    @cached_property
    def study_folder(self) -> StoragePath:
        return StoragePath.of(self.study) if self.study else studies_root() / self.resolved_space.name

    @cached_property
    def cache_folder(self) -> StoragePath:
        return StoragePath.of(self.cache) if self.cache else self.study_folder.parent / CACHE_NAME

    @cached_property
    def budget_seconds(self) -> float | None:
        if self.time_budget is None:
            return None
        text = re.sub(r"(\d)$", r"\1s", str(self.time_budget).replace(" ", "").lower())
        parts = re.findall(r"(\d+(?:\.\d+)?)([dhms])", text)
        seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts)
        # In 1h30, the 30 could be minutes.
        unitless_end = len(parts) > 1 and str(self.time_budget)[-1].isdigit()
        if "".join(map("".join, parts)) != text or seconds <= 0 or unitless_end:
            raise InputError(f"--time-budget takes a time such as 90s, 30m or 1h30m, not '{self.time_budget}'.")
        return seconds

    def words(self, **changes: Any) -> list[str]:
        """The arguments that make this request. A space given as a mapping is in `study.yaml`, under `space`."""
        values = {option.name: getattr(self, option.name) for option in fields(self)} | changes
        space = SPACE_IN_MEMORY if isinstance(values["space"], Mapping) else str(values["space"])
        words = ["search", "--space", space, *values["data"].words()]
        for name, given in self.set.items():
            words += ["--set", f"{name}={parse_axis(name, given).as_option()}"]
        for option in fields(self):
            if option.name not in ("set", *_NO_OPTIONS) and (value := values[option.name]) != option.default:
                for each in [OBJECT_IN_MEMORY] if option.name in HOOKS else several(value):
                    words += [_flag(option.name)] if each is True else [_flag(option.name), without_secrets(str(each))]
        return words

    def command(self) -> str:
        return shlex.join(["tune-ssl", *self.words()])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
