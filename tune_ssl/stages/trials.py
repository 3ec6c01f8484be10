"""A trial: its seeds, its rungs and its results. Nothing here needs torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.arms import arms_of
from tune_ssl.stages.stage import PREDICTIONS, Stage, code_version
from tune_ssl.storage.schema import STAGES
from tune_ssl.storage.writer import Rows
from tune_ssl.training.config import Hardware, History

RUNG_FACTOR, RUNG_LEVELS, FULL_LEVEL = 3, (1, 3, 9), 27
"""A level says how many 27ths of the pretraining a trial gets. At the rungs' levels, a scheduler may stop it."""


def rung_epochs(settings: Settings) -> dict[int, int]:
    """For each rung's level that a pretraining is long enough to have, its epochs."""
    total = settings.resolved()["pretrain_epochs"]
    return {level: epochs for level in RUNG_LEVELS if (epochs := round(total * level / FULL_LEVEL))}


@dataclass(frozen=True)
class TrialGroup:
    """One configuration, with the seeds that the study lacks. Ray Tune runs it as one of its trials."""

    settings: Settings
    seeds: tuple[int, ...]
    hardware: Hardware
    rungs: dict[int, int] = field(default_factory=dict)
    """As `rung_epochs` gives them; none if it can't be pruned."""
    artifacts: tuple[str, ...] = (PREDICTIONS,)
    """What each arm's last stage has to leave in the cache."""

    @property
    def id(self) -> str:
        return self.settings.configuration_id

    @property
    def levels(self) -> list[int]:
        return [*self.rungs, FULL_LEVEL]

    def arms(self, seed: int, dataset: Dataset, level: int = FULL_LEVEL) -> dict[str, Stage]:
        """Each arm's last stage, with the pretraining shortened to that level."""
        epochs = self.rungs.get(level, self.settings.pretrain_epochs)
        return arms_of(self.settings.replace(seed=seed, pretrain_epochs=epochs), dataset, self.hardware)


@dataclass
class TrialResult:
    """What one seed gave at one level."""

    seed: int
    level: int
    histories: dict[str, History] = field(default_factory=dict)
    """By stage."""
    arms: dict[str, str] = field(default_factory=dict)
    """The name of each arm's last stage."""
    parameters: int | None = None
    seconds: float = 0.0
    """Spent training for it. A stage from the cache adds nothing."""
    precisions: dict[str, str] = field(default_factory=dict)
    """By stage. On a CPU, small steps stay in fp32."""
    error: str | None = None
    traceback: str = ""
    out_of_memory: bool = False
    predictions: dict[str, Predictions] = field(default_factory=dict)
    """By stage, for the validation texts at its best epoch."""

    def scores(self) -> dict[str, float]:
        """The scores of each arm that finished, and the gain if both did."""
        scores: dict[str, float] = {}
        for arm, stage in self.arms.items():
            if (history := self.histories.get(stage)) and not history.diverged:
                best = history.epochs[history.best_epoch - 1]
                scores |= {f"{arm}_loss": best.validation_loss, f"{arm}_accuracy": best.validation_accuracy}
            if made := self.predictions.get(stage):
                scores[f"{arm}_macro_f1"] = made.score("macro_f1")
        if {"supervised_loss", "ssl_loss"} <= scores.keys():
            scores["ssl_performance"] = scores["supervised_loss"] - scores["ssl_loss"]
        return scores


def rows_of(group: TrialGroup, results: Sequence[TrialResult]) -> Rows:
    """One seed's results, level by level, as rows of the study's tables. One that stops at a rung was pruned."""
    last = results[-1]
    settings = group.settings.replace(seed=last.seed)
    ids = {"trial_id": settings.trial_id, "configuration_id": settings.configuration_id}
    status, error, scores = "completed" if last.level == FULL_LEVEL else "pruned", last.error, last.scores()
    histories = {stage: last.histories[stage] for stage in (*STAGES, *last.histories) if stage in last.histories}
    if error:
        status = "failed"
    elif stage := next((stage for stage, history in histories.items() if history.diverged), None):
        rate = "pretrain_lr" if stage.startswith("pretrain") else "lr"
        status, error = "diverged", f"The {stage} stage diverged in epoch {len(histories[stage].epochs)}. Lower {rate}."
    if last.level != FULL_LEVEL:
        # The others belong to a shorter pretraining than the row's settings name. `rungs` has them.
        scores = {name: value for name, value in scores.items() if name.startswith("supervised")}
    predictions = {
        arm: last.predictions[stage]
        for arm, stage in last.arms.items()
        if stage in last.predictions and f"{arm}_loss" in scores
    }

    labeled = [precision for stage, precision in last.precisions.items() if not stage.startswith("pretrain")]
    trial = {
        **ids,
        "status": status,
        "error": error,
        **settings.resolved(),
        **scores,
        **{f"{arm}_temperature": each.temperature for arm, each in predictions.items()},
        **_by_stage_column(histories),
        "parameters": last.parameters,
        "seconds": sum(result.seconds for result in results),
        "finished_at": datetime.now(UTC),
        "device": group.hardware.device,
        "precision": "bf16" if "bf16" in labeled else "fp32" if labeled else group.hardware.precision,
        "pretrain_precision": last.precisions.get("pretrain"),
        "gpu_paths": " ".join(sorted({path for each in histories.values() for path in each.gpu_paths})) or None,
        "code_version": code_version(settings.model),
    }
    epochs = [
        {"trial_id": ids["trial_id"], "stage": stage, "epoch": number, **epoch._asdict()}
        for stage, history in histories.items()
        for number, epoch in enumerate(history.epochs, start=1)
    ]
    rungs = [
        {**ids, "pretrain_epochs": group.rungs.get(result.level, trial["pretrain_epochs"]), **result.scores()}
        for result in results
        if group.rungs and not result.error
    ]
    made = [{"arm": arm, "predictions": each} for arm, each in predictions.items()]
    return {"trials": [trial], "epochs": epochs, "rungs": rungs, "predictions": made}


def _by_stage_column(histories: Mapping[str, History]) -> dict[str, float]:
    """The seconds of a stage include those of the stages whose names start with its own, such as its features'."""
    columns: dict[str, float] = {}
    for column in STAGES:
        if parts := [history for name, history in histories.items() if name.startswith(column)]:
            columns[f"{column}_seconds"] = sum(each.seconds for each in parts)
        if (own := histories.get(column)) and not own.diverged:
            columns[f"{column}_best_epoch"] = own.best_epoch
    return columns


def ran_on(trial: Mapping[str, Any]) -> Hardware:
    """The hardware under which a row's stages get the precisions that they had."""
    precisions = str(trial["precision"]), str(trial["pretrain_precision"])
    return Hardware(trial["device"], "bf16" if "bf16" in precisions else "fp32")
