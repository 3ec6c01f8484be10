"""A job as a Ray Tune trial. This is what runs in a worker."""

import contextlib
import statistics
from collections.abc import Generator
from typing import Any, cast

import ray
from ray import tune

from tune_ssl.errors import InputError, StorageError
from tune_ssl.results.schema import OBJECTIVES
from tune_ssl.trial.claims import Claims
from tune_ssl.trial.events import Event, Progress, RungReached
from tune_ssl.tuning.desk import DeskClient
from tune_ssl.tuning.site import check_versions, versions

WORST_SCORE = -1e9
"""For a rung with a diverged or failed seed. ASHA never stops a NaN."""


class Sealed:
    """Carries a value through Tune, which would otherwise flatten, copy and keep every part of it."""

    def __init__(self, value: Any):
        self.value = value

    def take(self) -> Any:
        value, self.value = self.value, None
        return value


class JobTrainable(tune.Trainable):
    """Each of Tune's steps is one event of the job. Tune reuses the process for the next job."""

    def setup(self, config: dict[str, Any]) -> None:
        self._events = self.events(config)

    def events(self, config: dict[str, Any]) -> Generator[Event, None, None]:
        from tune_ssl.trial.runner import JobRunner  # Only a worker needs torch.

        desk = DeskClient(config["desk"])
        if expected := desk.look_up("versions"):
            check_versions(expected, versions(), ray.util.get_node_ip_address())
        # Wrapped in a list, or Ray would send the dataset itself to the desk.
        (dataset,) = desk.look_up(config["dataset"])
        runner = JobRunner(
            config["job"].value, ray.get(dataset), cast(Claims, desk), self.trial_id, desk.look_up("lanes")
        )
        with contextlib.closing(runner.events()) as events:
            for event in events:
                yield event
                if isinstance(event, Progress) and config["may_widen"]:
                    runner.lanes = desk.look_up("lanes")

    def step(self) -> dict[str, Any]:
        try:
            event = next(self._events)
        except StopIteration:
            return {"done": True}
        except (InputError, StorageError) as error:
            return {"event": Sealed(error), "done": True}
        result: dict[str, Any] = {"event": Sealed(event)}
        # A seed that ran out of memory is tried again later, and says nothing of its configuration.
        if isinstance(event, RungReached) and not all(outcome.out_of_memory for outcome in event.outcomes):
            objective = self.config["objective"]
            values = [outcome.scores().get(objective) for outcome in event.outcomes if not outcome.out_of_memory]
            score = (
                WORST_SCORE if None in values else OBJECTIVES[objective] * statistics.fmean(cast(list[float], values))
            )
            result |= {"level": event.level, "score": score}
        return result

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self._events.close()
