"""Stopping poor configurations at the rungs of their pretraining, by ASHA or by a user's own Tune scheduler."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler

from tune_ssl.stages.trials import FULL_LEVEL, RUNG_FACTOR, rung_epochs
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import SCORE_SIGNS, settings_of

WORST_SCORE = -1e9
"""Stands in for the score of a rung with a diverged or failed seed, since Tune's schedulers never stop a NaN."""


class RungScheduler(FIFOScheduler):
    """Shows a scheduler only the results at rungs, with the level as their `training_iteration`. It never pauses."""

    def __init__(self, scheduler: Any, objective: str):
        super().__init__()
        self._scheduler = scheduler
        # Each call is ignored by a scheduler that has that value already.
        scheduler.set_search_properties(objective, None)
        scheduler.set_search_properties(None, "max" if SCORE_SIGNS[scheduler.metric] > 0 else "min")

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._scheduler.on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        stops = "level" in result and self._scheduler.on_trial_result(tune_controller, trial, _rung(result))
        return TrialScheduler.STOP if stops == TrialScheduler.STOP else TrialScheduler.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        # ASHA would file a final score under a rung that the trial skipped, and judge others by it there.
        if "level" in result and not isinstance(self._scheduler, ASHAScheduler):
            self._scheduler.on_trial_complete(tune_controller, trial, _rung(result))

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self._scheduler.on_trial_error(tune_controller, trial)


def _rung(result: dict[str, Any]) -> dict[str, Any]:
    worst = {name: sign * WORST_SCORE for name, sign in SCORE_SIGNS.items()}
    numbers = {name: value for name, value in result.items() if isinstance(value, int | float)}
    return worst | numbers | {"training_iteration": result["level"]}


def asha_scheduler(study: Results | None, objective: str, rerun: set[str]) -> RungScheduler:
    """ASHA, told of the study's rungs. The configurations in `rerun` will report theirs again, and are left out."""
    scheduler = RungScheduler(ASHAScheduler(max_t=FULL_LEVEL, grace_period=1, reduction_factor=RUNG_FACTOR), objective)
    if study is None:
        return scheduler
    scores = study.rungs.groupby(["configuration_id", "pretrain_epochs"])[objective].mean().dropna()
    for row in study.trials.drop_duplicates("configuration_id").to_dict("records"):
        if (name := row["configuration_id"]) not in rerun:
            scheduler.on_trial_add(None, earlier := SimpleNamespace(trial_id=name))
            for level, epochs in rung_epochs(settings_of(row)).items():
                if (name, epochs) in scores.index:
                    scheduler.on_trial_result(None, earlier, {"level": level, objective: scores[name, epochs]})
    return scheduler
