"""Values that a space takes from the size of the data."""

import math
from dataclasses import replace

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.space.axis import Axis
from tune_ssl.space.space import Design, Space, shrink
from tune_ssl.trial.conflicts import conflict

STEPS_AN_EPOCH = 30
BATCH_SIZES = 16, 512
MOST_WINDOWS, FEWEST_WINDOWS = 50_000, 10


def fitted(space: Space, datasets: Datasets, quick: bool) -> Space:
    return replace(space, designs=tuple(_fitted(design, datasets, quick) for design in space.designs))


def fitting_pretext_size(settings: Settings, datasets: Datasets, most: int) -> int:
    source = datasets.source(settings)
    if (size := source.available(most)) < FEWEST_WINDOWS:
        raise InputError(
            f"The unlabeled text makes only {size} {source.unit}, too few to pretrain on. Add some with --unlabeled."
        )
    return size


def _fitted(design: Design, datasets: Datasets, quick: bool) -> Design:
    if "batch_size" in design.fit:
        budgets = {settings.labels_per_class for settings in design.corners(["labels_per_class"])}
        rows = min(len(datasets.corpus.train.rows_within(budget)) for budget in budgets)
        size = min(max(2 ** round(math.log2(rows / STEPS_AN_EPOCH)), BATCH_SIZES[0]), BATCH_SIZES[1])
        design = design.with_axis("batch_size", Axis((size,)))
    if "pretext_size" in design.fit:
        most = int(shrink("pretext_size", MOST_WINDOWS) or 0) if quick else MOST_WINDOWS
        design, bases = design.with_axis("pretext_size", Axis((most,))), []
        for base in design.bases:  # One may read windows, and another sentences or pairs.
            corners = replace(design, bases=(base,)).corners([*Datasets.SOURCE_SETTINGS, "model"])
            sizes = [fitting_pretext_size(each, datasets, most) for each in corners if not conflict(each, datasets)]
            bases.append({**base, "pretext_size": min(sizes, default=most)})
        design = replace(design, bases=tuple(bases))
    return design
