"""Scores with a known truth: a mean, an effect of each seed and of each text, and their interaction."""

import numpy as np

from tune_ssl.scoring.intervals import estimate, text_deviations
from tune_ssl.scoring.predictions import Predictions

TEXTS, SEEDS = (40, 150, 500), (3, 5, 20)


def loss_gains(rng, seeds, texts, seed_spread=0.03):
    """With a mean of zero. As in real losses, a few texts move far."""
    by_text = 0.3 * rng.standard_t(5, texts)
    return seed_spread * rng.normal(size=(seeds, 1)) + by_text + 0.25 * rng.normal(size=(seeds, texts))


def accuracy_gains(rng, seeds, texts, seed_spread=0.1):
    """With a mean of zero. Both arms find the same texts hard, and each has its own likings."""
    own = 0.6 * rng.normal(size=(2, 1, texts)) + 0.5 * rng.normal(size=(2, seeds, texts))
    first, second = rng.normal(0.7, 1, texts) + own + seed_spread * rng.normal(size=(2, seeds, 1)) > 0
    return first.astype(float) - second


def coverage(gains_of, seeds, texts, draws):
    rng, covered = np.random.RandomState(seeds * texts), 0
    for _ in range(draws):
        gains = gains_of(rng, seeds, texts)
        found = estimate(gains.mean(1), text_deviations(gains - gains.mean(1, keepdims=True), np.arange(texts)))
        covered += found.low <= 0 <= found.high
    return covered / draws


def predictions_of(margins):
    """Of two classes that take turns, from how far each text is on the right side."""
    label = np.arange(len(margins)) % 2
    return Predictions(
        label, np.where(margins > 0, label, 1 - label), np.logaddexp(0, -margins), 1 / (1 + np.exp(-abs(margins)))
    )


def equally_good(rng, texts):
    """Predictions by settings and arm, where all are equally good on new texts. Related ones share their luck."""
    parts = {}

    def part(*name):
        return parts[name] if name in parts else parts.setdefault(name, rng.normal(size=texts))

    def predictions(settings, arm):
        liking = 0.4 * part(arm) + 0.45 * part(arm, settings.hidden_size)
        luck = 0.5 * rng.normal(size=texts) + 0.07 * (part(arm, "seed", settings.seed)[0] + rng.normal())
        return predictions_of(0.7 + part() + liking + luck)

    return predictions


EQUALLY_GOOD_ACCURACY = 0.7087
"""The normal distribution's share below 0.7 / sqrt(1 + 0.4^2 + 0.45^2 + 0.5^2 + 2 * 0.07^2)."""
