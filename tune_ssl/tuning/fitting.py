"""Values that a space takes from the size of the data."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tune_ssl.corpus.dataset import Datasets, on_labeled_text
from tune_ssl.corpus.language import encoders_for
from tune_ssl.corpus.pretext_text import TooLittleText
from tune_ssl.errors import InputError
from tune_ssl.imported.checkpoint import Unreachable
from tune_ssl.scoring.metrics import are_unequal
from tune_ssl.spec.axis import Axis
from tune_ssl.spec.settings import Settings
from tune_ssl.spec.space import Design, Space
from tune_ssl.stages.conflicts import MOST_GUESSED_SCORES, conflict

STEPS_AN_EPOCH = 30
BATCH_SIZES = 16, 512
FEWEST_WINDOWS = 10
LENGTHS = 128, 256
GUESSED_TOKENS, GUESSED_TEXTS = 300_000, (2000, 20_000)


def fitted(space: Space, datasets: Datasets, note: Callable[[str], None]) -> Space:
    """A design that lacks its fitted encoder or the text for its windows is left out, as long as another remains."""
    designs, obstacles = [], list[InputError]()
    for design in space.designs:
        try:
            design = _fitted(_with_encoder(design, datasets), datasets)
            if design.adjust and len(space.designs) > 1:
                next(design.corners([]))
            designs.append(design)
        except (Unreachable, TooLittleText) as error:
            obstacles.append(error)
    if not designs:
        raise obstacles[-1]
    for each in obstacles:
        what = "a published encoder, which usually does best" if isinstance(each, Unreachable) else "pretraining"
        note(f"Searching without {what}. {each}")
    return replace(space, designs=tuple(designs))


def _with_encoder(design: Design, datasets: Datasets) -> Design:
    if "pretrained" not in design.fit:
        return design
    names, obstacles = [], []
    for name in encoders_for(datasets.corpus.train.texts):
        try:
            names.append(datasets.imports.checkpoint(name).name)
        except Unreachable as error:
            obstacles.append(error)
    if not names:
        raise obstacles[0]
    return design.with_axis("pretrained", Axis(tuple(names)))


def _with_lengths(design: Design, datasets: Datasets) -> Design:
    """`max_length` holds most texts whole, and `self_training_size` makes about as many tokens for any length."""
    first = next(design.corners(["pretrained"]))
    lengths = np.array([len(tokens) for tokens in datasets.tokenized(on_labeled_text(first)).train])
    if "max_length" in design.fit:
        most = min(
            [
                LENGTHS[1],
                *(
                    datasets.imports.checkpoint(str(name)).architecture.most_tokens
                    for name in design.values_of("pretrained")
                    if name
                ),
            ]
        )
        first = first.replace(max_length=min(max(16 * math.ceil(np.quantile(lengths, 0.95) / 16), LENGTHS[0]), most))
        design = design.with_axis("max_length", Axis((first.max_length,)))
    if "self_training_size" in design.fit:
        texts = round(GUESSED_TOKENS / max(1, lengths.clip(max=first.max_length).mean()), -3)
        most = min(GUESSED_TEXTS[1], MOST_GUESSED_SCORES // len(datasets.corpus.classes))
        design = design.with_axis("self_training_size", Axis((int(min(max(texts, GUESSED_TEXTS[0]), most)),)))
    return design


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
    if {"max_length", "self_training_size"} & set(design.fit):
        design = _with_lengths(design, datasets)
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
