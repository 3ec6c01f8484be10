"""Values that a space takes from the size of the data."""

import functools
import math
from dataclasses import replace

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.pretext_text import TooLittleText
from tune_ssl.scoring.metrics import are_unequal
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.settings import Settings
from tune_ssl.spec.space import Design, Space
from tune_ssl.stages.conflicts import conflict

STEPS_AN_EPOCH = 30
BATCH_SIZES = 16, 512
FEWEST_WINDOWS = 10


def fitted(space: Space, datasets: Datasets) -> Space:
    return replace(space, designs=tuple(_fitted(design, datasets) for design in space.designs))


def within_the_text(settings: Settings, datasets: Datasets) -> Settings:
    """The settings with `pretext_size` lowered to the windows, sentences or pairs that there are."""
    if not settings.pretext_size or (settings.pretrained and not settings.pretrains) or conflict(settings, datasets):
        return settings
    size, unit = datasets.available(settings, settings.pretext_size)
    if size < FEWEST_WINDOWS:
        raise TooLittleText(
            f"The unlabeled text makes only {size} {unit}, too few to pretrain on. Add some with --unlabeled."
        )
    return settings.replace(pretext_size=size)


def _fitted(design: Design, datasets: Datasets) -> Design:
    if "batch_size" in design.fit:
        budgets = {settings.labels_per_class for settings in design.corners(["labels_per_class"])}
        rows = min(len(datasets.corpus.folds[0].train.rows_within(budget)) for budget in budgets)
        size = min(max(2 ** round(math.log2(rows / STEPS_AN_EPOCH)), BATCH_SIZES[0]), BATCH_SIZES[1])
        design = design.with_axis("batch_size", Axis((size,)))
    if "class_weight" in design.fit:
        budgets = {settings.labels_per_class for settings in design.corners(["labels_per_class"])}
        if any(are_unequal(datasets.corpus.train.limited(budget).labels) for budget in budgets):
            design = design.with_axis("class_weight", Axis((None, "balanced")))
    if "pretext_size" in design.fit:
        design = replace(design, adjust=functools.partial(within_the_text, datasets=datasets))
    return design
