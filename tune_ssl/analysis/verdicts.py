"""What a gain and its noise allow one to say."""

from typing import Any

import numpy as np

from tune_ssl.scoring.intervals import Noise

HELPS, HURTS, MIXED, CANT_TELL = "helps", "hurts", "mixed", "can't tell"
ONE_SEED, CONTROL = "one seed", "no pretraining"
TOLERANCES = {"loss": 0.01, "accuracy": 0.005}


def counterpart(metric: str) -> str:
    """The score that has to agree with the metric."""
    return "accuracy" if metric == "loss" else "loss"


def verdict(metric: str, gain: Any, is_clear: Any, other_gain: Any, other_noise: Noise) -> np.ndarray:
    """`other_gain` is the counterpart's. It disagrees beyond its standard error, or beyond a small tolerance."""
    slack = np.fmin(np.sqrt(other_noise.variance), TOLERANCES[counterpart(metric)])
    disagrees = other_gain * np.sign(gain) < -slack
    return np.select([np.logical_not(is_clear), disagrees, gain > 0], [CANT_TELL, MIXED, HELPS], HURTS)
