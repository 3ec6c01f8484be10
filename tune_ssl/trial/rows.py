"""A trial's outcomes as rows of the study's tables."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from tune_ssl.results.schema import STAGES
from tune_ssl.results.writer import Rows
from tune_ssl.training.record import Hardware
from tune_ssl.trial.events import FULL_LEVEL, Job, Outcome
from tune_ssl.trial.stages import code_version


def rows_of(job: Job, outcomes: Sequence[Outcome]) -> Rows:
    """`outcomes` are one seed's, level by level. A trial that stops short of the full level was pruned."""
    last = outcomes[-1]
    settings = job.settings.replace(seed=last.seed)
    names = {"trial_id": settings.trial_id, "configuration_id": settings.configuration_id}
    histories = {stage: last.histories[stage] for stage in STAGES if stage in last.histories}
    scores, error = last.scores(), last.error
    if error:
        status = "failed"
    elif last.diverged:
        stage = last.diverged[0]
        rate = "pretrain_lr" if stage == "pretrain" else "lr"
        status, error = "diverged", f"The {stage} stage diverged in epoch {len(histories[stage].epochs)}. Lower {rate}."
    else:
        status = "completed" if last.level == FULL_LEVEL else "pruned"
    if last.level != FULL_LEVEL:
        # These belong to a shorter pretraining than the row's settings name. `rungs` has them.
        scores = {name: value for name, value in scores.items() if name.startswith("supervised")}

    trial = {
        **names,
        "status": status,
        "error": error,
        **settings.resolved(),
        **scores,
        **{f"{stage}_best_epoch": history.best_epoch for stage, history in histories.items() if not history.diverged},
        **{f"{stage}_seconds": history.seconds for stage, history in histories.items()},
        "parameters": last.parameters,
        "seconds": sum(outcome.seconds for outcome in outcomes),
        "finished_at": datetime.now(UTC),
        "device": job.hardware.device,
        "precision": last.precisions.get("labeled", job.hardware.precision),
        "pretrain_precision": last.precisions.get("pretrain"),
        "code_version": code_version(settings.model),
    }
    epochs = [
        {"trial_id": names["trial_id"], "stage": stage, "epoch": number, **epoch._asdict()}
        for stage, history in histories.items()
        for number, epoch in enumerate(history.epochs, start=1)
    ]
    rungs = [
        {**names, "pretrain_epochs": job.levels[outcome.level].resolved()["pretrain_epochs"], **outcome.scores()}
        for outcome in outcomes
        if job.rungs and not outcome.error
    ]
    return {"trials": [trial], "epochs": epochs, "rungs": rungs}


def ran_on(trial: Mapping[str, Any]) -> Hardware:
    """The hardware under which a row's stages get the precisions that they had."""
    precisions = str(trial["precision"]), str(trial["pretrain_precision"])
    return Hardware(trial["device"], "bf16" if "bf16" in precisions else "fp32")
