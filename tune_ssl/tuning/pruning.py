"""Ray's ASHA over the levels of pretraining, knowing the rungs that earlier searches recorded."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from tune_ssl.results.reader import Results
from tune_ssl.results.schema import OBJECTIVES, settings_of
from tune_ssl.trial.events import FULL_LEVEL, RUNG_FACTOR, rung_epochs


def asha_scheduler(study: Results | None, objective: str, rerun: set[str]) -> ASHAScheduler:
    """The configurations in `rerun` will report their rungs again, so they are not counted twice."""
    scheduler = ASHAScheduler("level", "score", "max", max_t=FULL_LEVEL, grace_period=1, reduction_factor=RUNG_FACTOR)
    if study is None:
        return scheduler
    scores = study.rungs.groupby(["configuration_id", "pretrain_epochs"])[objective].mean().dropna()
    controller: Any = None
    for row in study.trials.drop_duplicates("configuration_id").to_dict("records"):
        name = row["configuration_id"]
        if name in rerun:
            continue
        earlier: Any = SimpleNamespace(trial_id=name)
        scheduler.on_trial_add(controller, earlier)
        for level, epochs in rung_epochs(settings_of(row)).items():
            if (name, epochs) in scores.index:
                score = OBJECTIVES[objective] * scores[name, epochs]
                scheduler.on_trial_result(controller, earlier, {"level": level, "score": score})
    return scheduler
