"""A search space, and the configurations that it names."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.catalog import PRESETS
from tune_ssl.spec.settings import DEFAULTS, Settings, Value

MAX_TRIALS = 100_000
ALGORITHMS = ("grid", "random", "optuna")
CHANGED_AT_ONCE = {"one_at_a_time": 1, "two_at_a_time": 2}
FITTABLE = ("batch_size", "pretext_size", "class_weight", "pretrained", "max_length", "self_training_size")
MOST_FITTED_WINDOWS = 50_000
COMBINATIONS = ("full", *CHANGED_AT_ONCE)

QUICK = {
    "embedding_size": (4, 16),
    "hidden_size": (8, 16),
    "batch_size": (16, 16),
    "pretrain_batch_size": (16, 16),
    "pretext_size": (20, 1000),
    "epochs": (20, 2),
    "pretrain_epochs": (20, 2),
}
"""What `--quick` divides each setting by, and the value that it won't shrink it below."""
QUICK_WHOLE_CORPUS = 5000


def shrink(name: str, value: Any) -> Value:
    if name == "pretext_size" and value is None:
        return QUICK_WHOLE_CORPUS
    if name not in QUICK or value is None:
        return value
    factor, floor = QUICK[name]
    return max(value // factor, min(value, floor))


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    seeds: tuple[int, ...]

    @property
    def id(self) -> str:
        return self.settings.configuration_id


def merged(configurations: Iterable[Configuration]) -> list[Configuration]:
    """Each distinct configuration, with every seed that it is given anywhere."""
    found: dict[str, Configuration] = {}
    for each in configurations:
        earlier = found.get(name := each.id, each)
        found[name] = Configuration(each.settings, tuple(sorted({*each.seeds, *earlier.seeds})))
    return list(found.values())


@dataclass(frozen=True)
class Design:
    """For each base and each combination of `for_each`, the `axes` are varied as `combine` says."""

    bases: tuple[Mapping[str, Value], ...]
    for_each: Mapping[str, Axis]
    axes: Mapping[str, Axis]
    combine: str
    seeds: tuple[int, ...]
    fit: tuple[str, ...] = ()
    """Settings that take their value from the size of the data."""
    adjust: Callable[[Settings], Settings] | None = None
    """Fits each configuration, once the data is known."""

    @property
    def varied(self) -> dict[str, Axis]:
        return {**self.for_each, **self.axes}

    def size(self) -> int:
        """The configurations in its grid, counted without listing them."""
        if lacking := [name for name, axis in self.varied.items() if not axis.values]:
            raise InputError(
                f"{lacking[0]} has a range but no values for a grid to visit. Give it `values` or `points`, "
                "or search with --algorithm random or optuna."
            )
        per_base = (sum(math.prod(map(len, group.values())) for group in self._groups(base)) for base in self.bases)
        return sum(per_base) * math.prod(len(axis.values) for axis in self.for_each.values())

    def grid(self) -> Iterator[Settings]:
        return (self.settings_at(base, point) for base in self.bases for point in self.points(base))

    def points(self, base: Mapping[str, Value]) -> Iterator[dict[str, Value]]:
        """What each configuration of the grid sets over this base."""
        crossed = {name: axis.values for name, axis in self.for_each.items()}
        for group in self._groups(base):
            choices = crossed | group
            for values in itertools.product(*choices.values()):
                yield dict(zip(choices, values, strict=True))

    def corners(self, names: Iterable[str]) -> Iterator[Settings]:
        """Each base with every combination of these settings' listed values and ends of ranges."""
        choices = {name: self.varied[name].extremes for name in names if name in self.varied}
        if math.prod(map(len, choices.values())) > MAX_TRIALS:
            raise InputError(f"The values of {', '.join(choices)} have over {MAX_TRIALS:,} combinations. List fewer.")
        for base, values in itertools.product(self.bases, itertools.product(*choices.values())):
            yield self.settings_at(base, dict(zip(choices, values, strict=True)))

    def _groups(self, base: Mapping[str, Value]) -> list[dict[str, tuple[Value, ...]]]:
        """The sets of axes that change together, with the values that they take."""
        if self.combine == "full":
            return [{name: axis.values for name, axis in self.axes.items()}]
        start = DEFAULTS | PRESETS.get(str(base.get("preset")), {}) | dict(base)
        others = {
            name: tuple(value for value in axis.values if value != start[name]) for name, axis in self.axes.items()
        }
        return [{}, *map(dict, itertools.combinations(others.items(), CHANGED_AT_ONCE[self.combine]))]

    def settings_at(self, base: Mapping[str, Value], point: Mapping[str, Value]) -> Settings:
        settings = Settings.model_validate({**base, **point})
        return self.adjust(settings) if self.adjust else settings

    def values_of(self, name: str) -> set[Value]:
        """The values that its bases and axes give a setting."""
        return (
            set(self.varied[name].extremes)
            if name in self.varied
            else {base[name] for base in self.bases if name in base}
        )

    def without(self, names: Collection[str]) -> "Design":
        bases, (for_each, axes) = (
            [{name: value for name, value in part.items() if name not in names} for part in parts]
            for parts in (self.bases, (self.for_each, self.axes))
        )
        return replace(self, bases=tuple(bases), for_each=for_each, axes=axes)  # type: ignore[arg-type]

    def fitting(self, names: tuple[str, ...], given: Collection[str]) -> "Design":
        """A given `pretext_size` is the most that fitting may take. Any other given value stands."""
        names = tuple(name for name in names if name == "pretext_size" or name not in given)
        most = {"pretext_size": MOST_FITTED_WINDOWS} if "pretext_size" in names else {}
        return replace(
            self, fit=tuple(sorted({*self.fit, *names})), bases=tuple({**most, **base} for base in self.bases)
        )

    def with_axis(self, name: str, axis: Axis) -> "Design":
        """Replace a setting's axis or value. A single value fixes it; a new axis is crossed with everything else."""
        if name == "seed":
            return replace(self, seeds=tuple(int(str(seed)) for seed in axis.values))
        if name in self.fit:
            return replace(self, fit=tuple(other for other in self.fit if other != name)).with_axis(name, axis)
        if len(axis.values) == 1 and not axis.span:
            return replace(self.without([name]), bases=tuple({**base, name: axis.values[0]} for base in self.bases))
        if name in self.axes:
            return replace(self, axes={**self.axes, name: axis})
        return replace(self, for_each={**self.for_each, name: axis})

    def shrunk(self) -> "Design":
        def smaller(name: str, value: Any) -> Value:
            return value if name == "embedding_size" and any(self.values_of("vectors")) else shrink(name, value)

        def shrink_all(axes: Mapping[str, Axis]) -> dict[str, Axis]:
            return {name: axis.map(functools.partial(smaller, name)) for name, axis in axes.items()}

        shrinking = {name: DEFAULTS[name] for name in QUICK if DEFAULTS[name] is not None}
        bases = (
            {name: smaller(name, value) for name, value in (shrinking | dict(base)).items()} for base in self.bases
        )
        # "All of the text" becomes a number, which a small corpus may not have.
        fit = self.fit + ("pretext_size",) * (None in self.values_of("pretext_size"))
        return replace(
            self, bases=tuple(bases), for_each=shrink_all(self.for_each), axes=shrink_all(self.axes), fit=fit
        )

    def as_written(self) -> dict[str, Any]:
        return {
            "base": [dict(base) for base in self.bases],
            "for_each": {name: axis.as_written() for name, axis in self.for_each.items()} | {"seed": list(self.seeds)},
            "axes": {name: axis.as_written() for name, axis in self.axes.items()},
            "combine": self.combine,
            **({"fit": sorted(set(self.fit))} if self.fit else {}),
        }


@dataclass(frozen=True)
class Space:
    name: str
    description: str
    designs: tuple[Design, ...]
    algorithm: str = "grid"
    samples: int = 20
    folder: Path | None = None
    """That of its file, where the modules and files that it names are looked for first."""

    def with_axis(self, name: str, axis: Axis) -> "Space":
        return replace(self, designs=tuple(design.with_axis(name, axis) for design in self.designs))

    def without(self, names: Collection[str]) -> "Space":
        return replace(self, designs=tuple(design.without(names) for design in self.designs))

    def shrunk(self) -> "Space":
        return replace(self, designs=tuple(design.shrunk() for design in self.designs))

    def named_trials(self) -> int:
        """The trials of the grid, counting one that two designs name twice."""
        return sum(design.size() * len(design.seeds) for design in self.designs)

    def grid(self) -> list[Configuration]:
        """Each distinct configuration, with every seed that any design gives it."""
        if (trials := self.named_trials()) > MAX_TRIALS:
            raise InputError(
                f"The grid of {self.name} has {trials:,} trials, and a study holds at most {MAX_TRIALS:,}. "
                "List fewer values, or sample it with --algorithm random --samples 100."
            )
        return merged(Configuration(settings, design.seeds) for design in self.designs for settings in design.grid())

    def as_written(self) -> dict[str, Any]:
        return {"description": self.description, "include": [design.as_written() for design in self.designs]}
