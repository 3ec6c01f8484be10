"""A space as the named dimensions that a sampler draws from."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tune_ssl.config import Settings, schema_of
from tune_ssl.equivalence import DataSize, Representatives
from tune_ssl.hashing import derive_seed
from tune_ssl.space.axis import Axis
from tune_ssl.space.space import Configuration, Space, merged

Point = dict[str, Any]

LISTING_LIMIT = 10_000
"""A space without ranges and with at most this many points is shuffled whole, so that it is known to run out."""
MAX_REPEATS = 1000


class Domain:
    """A full design has a dimension for each axis and one for its base. Any other space is one list to draw from."""

    def __init__(
        self,
        space: Space,
        makes_sense: Callable[[Settings], bool] = lambda settings: True,
        representatives: Representatives | None = None,
    ):
        self.makes_sense, self._drawn = makes_sense, dict[str, Point]()
        self._representatives = representatives or Representatives(DataSize())
        self._training_id = self._representatives.size.training_id
        self._design = design = space.designs[0]
        self.listed: list[Configuration] = []
        if len(space.designs) == 1 and design.combine == "full":
            bases = {"base": Axis(tuple(range(len(design.bases))))} if len(design.bases) > 1 else {}
            self.dimensions = bases | design.varied
        else:
            self.listed = merged(self._standing_for(each) for each in space.grid() if makes_sense(each.settings))
            self._places = {self._training_id(each.settings): place for place, each in enumerate(self.listed)}
            self.dimensions = {"configuration": Axis(tuple(range(len(self.listed))))}

    def at(self, point: Mapping[str, Any]) -> Configuration:
        if self.listed:
            return self._standing_for(self.listed[point["configuration"]])
        values = {name: self._tidy(name, point[name]) for name in self._design.varied}
        settings = self._design.settings_at(self._design.bases[point.get("base", 0)], values)
        configuration = self._standing_for(Configuration(settings, self._design.seeds))
        self._drawn.setdefault(configuration.id, {**point, **values})
        return configuration

    def _standing_for(self, configuration: Configuration) -> Configuration:
        return Configuration(self._representatives.of(configuration.settings), configuration.seeds)

    def locate(self, settings: Settings) -> Point | None:
        """The point that has these settings, if the space has one."""
        if self.listed:
            place = self._places.get(self._training_id(settings))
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

    def random_walk(self, seed: int) -> Iterator[Configuration]:
        """Distinct configurations in a random order that depends on the seed alone, until they run out."""
        rng, seen, repeats = random.Random(derive_seed("random search", seed)), set(), 0
        axes = self.dimensions.values()
        points: Iterator[Any]
        if not any(axis.span for axis in axes) and math.prod(len(axis.values) for axis in axes) <= LISTING_LIMIT:
            every = list(itertools.product(*(axis.values for axis in axes)))
            points = iter(rng.sample(every, len(every)))
        else:
            points = ([_draw(name, axis, rng) for name, axis in self.dimensions.items()] for _ in itertools.count())
        for values in points:
            configuration = self.at(dict(zip(self.dimensions, values, strict=True)))
            repeats = repeats + 1 if configuration.id in seen or not self.makes_sense(configuration.settings) else 0
            if repeats > MAX_REPEATS:
                return
            if not repeats:
                seen.add(configuration.id)
                yield configuration

    def _tidy(self, name: str, value: Any) -> Any:
        """A drawn number is cut to three digits, so that the value in a table is the value that ran."""
        span = self.dimensions[name].span
        if not span or schema_of(name)["type"] == "integer":
            return value
        digits = 3 + max(0, round(math.log10(span.high / (span.high - span.low)))) if span.high > span.low else 17
        return min(max(float(f"{value:.{digits}g}"), span.low), span.high)


def _draw(name: str, axis: Axis, rng: random.Random) -> Any:
    if not (span := axis.span):
        return rng.choice(axis.values)
    whole = schema_of(name)["type"] == "integer"
    # Half a step more at each end gives the end values their full share.
    low, high = (span.low - 0.5, span.high + 0.5) if whole else (span.low, span.high)
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if span.log else rng.uniform(low, high)
    return min(max(round(value), span.low), span.high) if whole else value
