"""A trial: its two arms, each a chain of stages, and its results. Nothing here needs torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.imported.parts import Parts, fingerprint_of
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.spec.catalog import PUBLISHED, PretextOptions, pretext_spec
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.costs import adapted_to_size
from tune_ssl.stages.stage import PREDICTIONS, Classification, Network, Pretraining, Stage, code_version
from tune_ssl.storage.schema import STAGES
from tune_ssl.storage.writer import Rows
from tune_ssl.training.config import Hardware, History, TrainConfig

RUNG_FACTOR, RUNG_LEVELS, FULL_LEVEL = 3, (1, 3, 9), 27
"""A level says how many 27ths of the pretraining a trial gets. At the rungs' levels, a scheduler may stop it."""


def rung_epochs(settings: Settings) -> dict[int, int]:
    """For each rung's level that a pretraining is long enough to have, its epochs."""
    total = settings.resolved()["pretrain_epochs"]
    return {level: epochs for level in RUNG_LEVELS if (epochs := round(total * level / FULL_LEVEL))}


def arms_of(settings: Settings, dataset: Dataset, hardware: Hardware) -> dict[str, Stage]:
    """Each arm's last stage. The longer arm comes first, so that the shorter one fills a core that falls free."""
    config = TrainConfig(
        settings.lr,
        settings.batch_size,
        settings.epochs,
        settings.patience,
        settings.validation_score,
        settings.seed,
        keep_best_weights=True,
    )
    network, published = _network(settings, dataset.parts), fingerprint_of(dataset.parts.weights)
    data, folds = dataset.fingerprint_of("labeled")
    supervised = adapted_to_size(
        dataset,
        Classification("supervised", network, config, data, hardware, folds=folds, class_weight=settings.class_weight),
    )
    by_layer = {name: getattr(settings, name) for name in ("freeze", "unfreeze_every", "layer_lr_decay")}
    finetune = replace(supervised, name="finetune", config=replace(supervised.config, **by_layer))
    if not settings.pretrains:
        return {"ssl": replace(finetune, published=published), "supervised": supervised}

    # The pretext's validation loss is a poor guide to the fine-tune, so it ends pretraining only on request.
    resolved, keep_best = settings.resolved(), settings.pretrain_weights == "best"
    config = replace(
        config,
        lr=resolved["pretrain_lr"],
        batch_size=resolved["pretrain_batch_size"],
        epochs=resolved["pretrain_epochs"],
        patience=settings.patience if keep_best else None,
        keep_best_weights=keep_best,
        fixed_validation_noise=settings.pretext_split == "documents",
    )
    if not pretext_spec(settings.pretext).runs_encoder:
        network = replace(network, dropout=0.0)
    pretext, (data, folds) = pretext_options(settings, dataset.parts), dataset.fingerprint_of("unlabeled")
    pretrain = Pretraining(
        "pretrain", network, config, data, hardware, published=published, folds=folds, pretext=pretext
    )
    return {"ssl": replace(finetune, parent=adapted_to_size(dataset, pretrain)), "supervised": supervised}


def stages_of(arms: dict[str, Stage]) -> dict[str, Stage]:
    """Every stage of these arms, by name."""
    return {stage.name: stage for last in arms.values() for stage in last.chain}


def _network(settings: Settings, parts: Parts) -> Network:
    if known := parts.architecture:
        return Network(PUBLISHED, known.hidden_size, known.hidden_size, settings.dropout, known.layers, str(known))
    is_bag = settings.model == "bag"
    hidden, layers = (settings.embedding_size, 1) if is_bag else (settings.hidden_size, settings.layers)
    sizes = settings.embedding_size, hidden, settings.dropout, layers
    return Network(settings.model, *sizes, code=fingerprint_of(parts.encoder))


def pretext_options(settings: Settings, parts: Parts) -> PretextOptions:
    values = {name: getattr(settings, name) for name in pretext_spec(settings.pretext).settings}
    values |= {"masked_tokens": None} if settings.mask_rate and settings.pretext == "masked" else {}
    return PretextOptions(settings.pretext, **values, code=fingerprint_of(parts.pretext))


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
        rate = "pretrain_lr" if stage == "pretrain" else "lr"
        status, error = "diverged", f"The {stage} stage diverged in epoch {len(histories[stage].epochs)}. Lower {rate}."
    if last.level != FULL_LEVEL:
        # The others belong to a shorter pretraining than the row's settings name. `rungs` has them.
        scores = {name: value for name, value in scores.items() if name.startswith("supervised")}
    predictions = {
        arm: last.predictions[stage]
        for arm, stage in last.arms.items()
        if stage in last.predictions and f"{arm}_loss" in scores
    }

    trial = {
        **ids,
        "status": status,
        "error": error,
        **settings.resolved(),
        **scores,
        **{f"{arm}_temperature": each.temperature for arm, each in predictions.items()},
        **{f"{stage}_best_epoch": history.best_epoch for stage, history in histories.items() if not history.diverged},
        **{f"{stage}_seconds": history.seconds for stage, history in histories.items()},
        "parameters": last.parameters,
        "seconds": sum(result.seconds for result in results),
        "finished_at": datetime.now(UTC),
        "device": group.hardware.device,
        "precision": last.precisions.get("supervised", group.hardware.precision),
        "pretrain_precision": last.precisions.get("pretrain"),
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


def ran_on(trial: Mapping[str, Any]) -> Hardware:
    """The hardware under which a row's stages get the precisions that they had."""
    precisions = str(trial["precision"]), str(trial["pretrain_precision"])
    return Hardware(trial["device"], "bf16" if "bf16" in precisions else "fp32")
