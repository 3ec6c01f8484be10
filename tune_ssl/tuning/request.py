"""What a user asks of a search, checked and resolved before anything starts."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from tune_ssl.catalog import PRESETS
from tune_ssl.corpus.options import DataOptions
from tune_ssl.errors import InputError, unknown
from tune_ssl.hashing import digest
from tune_ssl.places import Place, is_path, local_path, without_secrets
from tune_ssl.results.schema import OBJECTIVES, SPACE_IN_MEMORY
from tune_ssl.space.axis import Axis, parse_axis, parse_count
from tune_ssl.space.files import MAX_SEEDS, built_in_spaces, load_space
from tune_ssl.space.space import ALGORITHMS, MAX_TRIALS, Space

STUDIES_VARIABLE = "TUNE_SSL_STUDIES"
CACHE_NAME = ".cache"
PRECISIONS = ("auto", "fp32", "bf16")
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
    search_seed: int = 0
    time_budget: str | float | None = None
    seeds: int | None = None
    study: str | Path | Place | None = None
    cache: str | Path | Place | None = None
    address: str | None = None
    precision: str = "auto"
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None

    @classmethod
    def of(cls, space: str | Path | Mapping[str, Any], options: Mapping[str, Any]) -> "Request":
        names = [*(option.name for option in fields(cls)[2:]), *DataOptions.names()]
        if stray := [name for name in options if name not in names]:
            raise InputError(f"{unknown('option', stray[0], names)} Settings go in set={{...}}.")
        own = {name: value for name, value in options.items() if name not in DataOptions.names() and value is not None}
        return cls(space, DataOptions.of(options), **own)

    def __post_init__(self) -> None:
        for kind, valid in ("algorithm", ALGORITHMS), ("objective", tuple(OBJECTIVES)), ("precision", PRECISIONS):
            if getattr(self, kind) not in (None, *valid):
                raise InputError(unknown(kind, getattr(self, kind), valid))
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
        """Of what the space says, before any option. A built-in one is the same in every release."""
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
        return self.algorithm or self.resolved_space.algorithm

    @property
    def sample_count(self) -> int:
        return int(self.samples or self.resolved_space.samples)

    @cached_property
    def study_folder(self) -> Place:
        return Place.of(self.study) if self.study else studies_root() / self.resolved_space.name

    @cached_property
    def cache_folder(self) -> Place:
        return Place.of(self.cache) if self.cache else self.study_folder.parent / CACHE_NAME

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
            if option.name not in ("space", "data", "set") and (value := values[option.name]) != option.default:
                words += [_flag(option.name)] if value is True else [_flag(option.name), without_secrets(str(value))]
        return words

    def command(self) -> str:
        return shlex.join(["tune-ssl", *self.words()])


def studies_root() -> Place:
    return Place.of(os.environ.get(STUDIES_VARIABLE) or "studies")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
