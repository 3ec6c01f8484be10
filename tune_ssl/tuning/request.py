"""What a user asks of a search, checked and resolved before anything starts."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError, unknown
from tune_ssl.results.schema import OBJECTIVES
from tune_ssl.space.axis import Axis, parse_axis, parse_count
from tune_ssl.space.files import MAX_SEEDS, load_space
from tune_ssl.space.space import ALGORITHMS, MAX_TRIALS, Space

PRECISIONS = ("auto", "fp32", "bf16")
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Request:
    """The options of `search` and `plan`, under the names that they have on the command line."""

    space: str | Path | Mapping[str, Any]
    data: str | Path = "thesis"
    set: Mapping[str, Any] = field(default_factory=dict)
    quick: bool = False
    algorithm: str | None = None
    samples: int | None = None
    asha: bool = False
    objective: str = "ssl_performance"
    search_seed: int = 0
    time_budget: str | float | None = None
    seeds: int | None = None
    study: str | Path | None = None
    cache: str | Path | None = None
    precision: str = "auto"
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None

    @classmethod
    def of(cls, space: str | Path | Mapping[str, Any], options: Mapping[str, Any]) -> "Request":
        names = [option.name for option in fields(cls)]
        if stray := [name for name in options if name not in names]:
            raise InputError(f"{unknown('option', stray[0], names)} Settings go in set={{...}}.")
        return cls(space, **options)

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
        for place in self.study, self.cache:
            if "://" in str(place):
                raise InputError(f"{place} is a URI. --study and --cache take a folder on this machine.")
        _ = self.resolved_space, self.budget_seconds

    @cached_property
    def resolved_space(self) -> Space:
        """The space after `--quick`, and then `--set` and `--seeds`, whose values stand as given."""
        space = load_space(self.space)
        space = space.shrunk() if self.quick else space
        for name, given in self.set.items():
            space = space.with_axis(name, parse_axis(name, given))
        return space if self.seeds is None else space.with_axis("seed", Axis(tuple(range(int(self.seeds)))))

    @property
    def chosen_algorithm(self) -> str:
        return self.algorithm or self.resolved_space.algorithm

    @property
    def sample_count(self) -> int:
        return int(self.samples or self.resolved_space.samples)

    @property
    def study_folder(self) -> Path:
        return Path(self.study).expanduser() if self.study else Path("studies", self.resolved_space.name)

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache).expanduser() if self.cache else cache_beside(self.study_folder)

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

    def command(self) -> str:
        """The command line that makes this request. A space given as a mapping is in `study.yaml`, under `space`."""
        words = ["tune-ssl", "search", "--space", "SPACE_FILE" if isinstance(self.space, Mapping) else str(self.space)]
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name == "set":
                for name, given in value.items():
                    words += ["--set", f"{name}={parse_axis(name, given).as_option()}"]
            elif option.name != "space" and value != option.default:
                words += [_flag(option.name)] if value is True else [_flag(option.name), str(value)]
        return shlex.join(words)


def cache_beside(study: Path) -> Path:
    return study.resolve().parent / ".cache" if study.name in ("", "..") else study.parent / ".cache"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
