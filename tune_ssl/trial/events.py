"""What a configuration's trials are asked to do, and what they tell while they run. Nothing here needs torch."""

from dataclasses import dataclass, field
from typing import Any

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.training.record import Hardware, History
from tune_ssl.trial.stages import Pair, pair_of

RUNG_FACTOR = 3
RUNG_LEVELS = (1, 3, 9)
FULL_LEVEL = 27
"""ASHA scores a configuration after 1, 3 and 9 27ths of its pretraining."""


def rung_epochs(settings: Settings) -> dict[int, int]:
    """For each level that a pretraining is long enough to have, its epochs."""
    total = settings.resolved()["pretrain_epochs"]
    return {level: epochs for level in RUNG_LEVELS if (epochs := round(total * level / FULL_LEVEL))}


@dataclass(frozen=True)
class Job:
    """One configuration, with the seeds that the study lacks."""

    settings: Settings
    seeds: tuple[int, ...]
    hardware: Hardware
    rungs: dict[int, int] = field(default_factory=dict)
    keep_classifiers: bool = False

    def pair(self, settings: Settings, seed: int, dataset: Dataset) -> Pair:
        return pair_of(settings.replace(seed=seed), dataset, self.hardware, self.keep_classifiers)

    @property
    def levels(self) -> dict[int, Settings]:
        """The settings to run, level by level."""
        shortened = {level: self.settings.replace(pretrain_epochs=epochs) for level, epochs in self.rungs.items()}
        return shortened | {FULL_LEVEL: self.settings}


@dataclass(frozen=True)
class Activity:
    seed: int
    stage: str
    epoch: int
    epochs: int


@dataclass(frozen=True)
class Progress:
    activities: list[Activity]
    share_done: float
    blocked: bool = False
    """Whether all that is left waits for stages of other trials."""


@dataclass
class Outcome:
    """One seed at one level."""

    seed: int
    level: int
    histories: dict[str, History] = field(default_factory=dict)
    """By stage."""
    parameters: int | None = None
    seconds: float = 0.0
    """Spent training for it. A stage from the cache adds nothing."""
    error: str | None = None
    trace: str = ""
    out_of_memory: bool = False
    precisions: dict[str, str] = field(default_factory=dict)
    """Of the `labeled` stages, and of `pretrain`. On a CPU, small steps stay in fp32."""

    @property
    def diverged(self) -> list[str]:
        return [stage for stage, history in self.histories.items() if history.diverged]

    def scores(self) -> dict[str, Any]:
        """The scores of each arm that has some."""
        scores: dict[str, float] = {}
        for arm, stage in ("supervised", "supervised"), ("ssl", "finetune"):
            history = self.histories.get(stage)
            if history and not history.diverged:
                best = history.epochs[history.best_epoch - 1]
                scores |= {f"{arm}_loss": best.validation_loss, f"{arm}_accuracy": best.validation_accuracy}
        if {"supervised_loss", "ssl_loss"} <= scores.keys():
            scores["ssl_performance"] = scores["supervised_loss"] - scores["ssl_loss"]
        return scores


@dataclass(frozen=True)
class RungReached:
    """Every seed has its outcome at this level, and a scheduler may now end the job."""

    level: int
    outcomes: list[Outcome]


Event = Progress | Outcome | RungReached
