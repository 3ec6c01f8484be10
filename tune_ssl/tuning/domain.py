"""A space as the named dimensions that a sampler draws from."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tune_ssl.hashing import derive_seed
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.equivalence import DataSize, Representatives
from tune_ssl.spec.settings import Settings, schema_of
from tune_ssl.spec.space import Configuration, Space, merged

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

Point = dict[str, Any]

LISTING_LIMIT = 10_000
"""A space without ranges and with at most this many points is shuffled whole, so that it is known to run out."""
MAX_REPEATS = 1000


class Domain:
    """A full design has a dimension for each axis and one for its base. Any other space is one list to draw from."""

    def __init__(
        self,
        space: Space,
        is_valid: Callable[[Settings], bool] = lambda settings: True,
        representatives: Representatives | None = None,
    ):
        self.is_valid, self._drawn = is_valid, dict[str, Point]()
        self._representatives = representatives or Representatives(DataSize())
        self._training_id = self._representatives.size.training_id
        self._design = design = space.designs[0]
        self.listed: list[Configuration] = []
        if len(space.designs) == 1 and design.combine == "full":
            bases = {"base": Axis(tuple(range(len(design.bases))))} if len(design.bases) > 1 else {}
            self.dimensions = bases | design.varied
        else:
            self.listed = merged(self._representatives.of(each) for each in space.grid() if is_valid(each.settings))
            self._positions = {self._training_id(each.settings): place for place, each in enumerate(self.listed)}
            self.dimensions = {"configuration": Axis(tuple(range(len(self.listed))))}

    def at(self, point: Mapping[str, Any]) -> Configuration:
        """The configuration at a point, which has a value for each dimension."""
        if self.listed:
            return self._representatives.of(self.listed[point["configuration"]])
        values = {name: self._rounded(name, point[name]) for name in self._design.varied}
        settings = self._design.settings_at(self._design.bases[point.get("base", 0)], values)
        configuration = self._representatives.of(Configuration(settings, self._design.seeds))
        self._drawn.setdefault(configuration.id, {**point, **values})
        return configuration

    def locate(self, settings: Settings) -> Point | None:
        """The point that has these settings, if the space has one."""
        if self.listed:
            place = self._positions.get(self._training_id(settings))
            return None if place is None else {"configuration": place}
        resolved, choices = settings.resolved(), dict[str, Sequence[Any]]()
        for name, axis in self.dimensions.items():
            if name == "base":
                choices[name] = axis.values
            elif resolved[name] in axis:
                choices[name] = [resolved[name]]
            else:  # It may follow another setting, have been fitted to the data, or go unread in this trial.
                given = [value for value in axis.extremes if value is not None]
                choices[name] = [*[None] * (None in axis), *([max(given)] if given else [])]
        candidates = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
        return self._drawn.get(wanted := settings.configuration_id) or next(
            (point for point in candidates if self.at(point).id == wanted), None
        )

    def distributions(self) -> dict[str, "BaseDistribution"]:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        def of(name: str, axis: Axis) -> "BaseDistribution":
            if not (span := axis.span):
                return CategoricalDistribution(axis.values)
            if schema_of(name)["type"] == "integer":
                return IntDistribution(int(span.low), int(span.high), log=span.log)
            return FloatDistribution(span.low, span.high, log=span.log)

        return {name: of(name, axis) for name, axis in self.dimensions.items()}

    def sample(self, size: int, seed: int, stored: Iterable[Settings]) -> list[Configuration]:
        """Those of the `stored` settings that are in this space, and random others to make `size` configurations."""
        located = (self.at(point) for point in map(self.locate, stored) if point is not None)
        tried = {each.id: each for each in located if self.is_valid(each.settings)}
        fresh = (new for new in self.shuffled(seed) if new.id not in tried)
        return [*tried.values(), *itertools.islice(fresh, max(0, size - len(tried)))]

    def shuffled(self, seed: int) -> Iterator[Configuration]:
        """Distinct configurations in a random order that depends on the seed alone, until they run out."""
        seed, seen, repeats, axes = derive_seed("random search", seed), set(), 0, self.dimensions.values()
        points: Iterator[Any]
        if not any(axis.span for axis in axes) and math.prod(len(axis.values) for axis in axes) <= LISTING_LIMIT:
            every = list(itertools.product(*(axis.values for axis in axes)))
            points = iter(random.Random(seed).sample(every, len(every)))
        else:
            from optuna.samplers import RandomSampler

            draw: Any = RandomSampler(seed).sample_independent  # It reads neither its study nor its trial.
            distributions = self.distributions().items()
            points = ([draw(None, None, *each) for each in distributions] for _ in itertools.count())
        for values in points:
            configuration = self.at(dict(zip(self.dimensions, values, strict=True)))
            repeats = repeats + 1 if configuration.id in seen or not self.is_valid(configuration.settings) else 0
            if repeats > MAX_REPEATS:
                return
            if not repeats:
                seen.add(configuration.id)
                yield configuration

    def _rounded(self, name: str, value: Any) -> Any:
        """Cut a drawn number to three digits, so that the value in a table is the value that ran."""
        span = self.dimensions[name].span
        if not span or schema_of(name)["type"] == "integer":
            return value
        digits = 3 + max(0, round(math.log10(span.high / (span.high - span.low)))) if span.high > span.low else 17
        return min(max(float(f"{value:.{digits}g}"), span.low), span.high)
