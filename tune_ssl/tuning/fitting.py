"""Values that a space takes from the size of the data."""

import math

from tune_ssl.config import DEFAULTS
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.space.axis import Axis
from tune_ssl.space.space import Space, shrink

STEPS_AN_EPOCH = 30
BATCH_SIZES = 16, 512
MOST_WINDOWS, FEWEST_WINDOWS = 50_000, 10


def fitted(space: Space, datasets: Datasets, quick: bool) -> Space:
    def values_of(name: str) -> set[int | None]:
        listed = (
            design.varied[name].extremes
            if name in design.varied
            else [base.get(name, DEFAULTS[name]) for base in design.bases]
            for design in space.designs
        )
        return {value for values in listed for value in values}  # type: ignore[misc]

    if "batch_size" in space.fit:
        rows = min(len(datasets.corpus.train.rows_within(budget)) for budget in values_of("labels_per_class"))
        size = min(max(2 ** round(math.log2(rows / STEPS_AN_EPOCH)), BATCH_SIZES[0]), BATCH_SIZES[1])
        space = space.with_axis("batch_size", Axis((size,)))
    if "pretext_size" in space.fit:
        most = int(shrink("pretext_size", MOST_WINDOWS) or 0) if quick else MOST_WINDOWS
        windows = min(datasets.tokenized(subwords).windows.available(most) for subwords in values_of("subwords"))
        if windows < FEWEST_WINDOWS:
            raise InputError(
                f"The unlabeled text makes only {windows} windows, too few to pretrain on. Add some with --unlabeled."
            )
        space = space.with_axis("pretext_size", Axis((windows,)))
    return space
