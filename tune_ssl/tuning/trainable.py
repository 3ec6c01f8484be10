"""A group of trials as a Ray Tune trainable. This is what runs in a worker."""

import contextlib
import functools
import math
import os
import statistics
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import ray
from ray import tune

from tune_ssl.cluster.survey import check_versions, versions
from tune_ssl.errors import InputError, StorageError
from tune_ssl.patching import collect_less_often
from tune_ssl.stages.trials import FULL_LEVEL, TrialResult
from tune_ssl.storage.schema import SCORES
from tune_ssl.training.config import History
from tune_ssl.tuning.cache_actor import Assignment, CacheActor, connect

EVENT = "tune_ssl_event"
"""The key of a result that is for the `Tracker` alone. All other keys hold numbers."""


class GroupTrainable(tune.Trainable):
    """Each of Tune's steps gives one result: an epoch, or an event of the runner, with the means after a last seed.

    Tune's config is for loggers and schedulers. The worker gets its group and dataset from the cache actor.
    """

    actor_name: str
    curves: dict[tuple[str, int], History]

    def setup(self, config: dict[str, Any]) -> None:
        collect_less_often()
        self.curves, self._results = {}, self._each_result()

    def step(self) -> dict[str, Any]:
        try:
            return next(self._results)
        except (InputError, StorageError) as error:
            return {EVENT: [error], "done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Let Tune reuse this process for the next group."""
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self._results.close()

    def events(self, assignment: Assignment, cache: CacheActor) -> Generator[Any, None, None]:
        if assignment.expected_versions:  # A worker that joined later has not been surveyed.
            check_versions(assignment.expected_versions, versions(), ray.util.get_node_ip_address())
        yield from (self._passed_on if assignment.shares_process else self._trained_here)(assignment, cache)

    def _passed_on(self, assignment: Assignment, cache: CacheActor) -> Generator[Any, None, None]:
        actor, owner = _gpu_actor(self.actor_name), self.trial_id
        ray.get(actor.start.remote(owner, assignment.group, [assignment.dataset], cache.get("parallel_stages")))
        try:
            while True:
                event, self.curves = ray.get(actor.next_event.remote(owner, assignment.reports_epochs))
                if isinstance(event, Exception):
                    raise event
                if event is None:
                    return
                yield event
        finally:
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(actor.stop.remote(owner))

    def _trained_here(self, assignment: Assignment, cache: CacheActor) -> Generator[Any, None, None]:
        from tune_ssl.stages.runner import TrialRunner  # Only a process that trains needs torch.

        dataset = ray.get(assignment.dataset)
        runner = TrialRunner(assignment.group, dataset, cache, self.trial_id, cache.get("parallel_stages"))
        self.curves = runner.curves
        with contextlib.closing(runner.events()) as events:
            for event in events:
                yield event
                if assignment.may_get_more_cores and not isinstance(event, TrialResult):
                    runner.parallel_stages = cache.get("parallel_stages")

    def _each_result(self) -> Generator[dict[str, Any], None, None]:
        cache = connect(self.actor_name)
        assignment, results, reported = cache.get(self.trial_id), list[TrialResult](), Counter[tuple[str, int]]()
        with contextlib.closing(self.events(assignment, cache)) as events:
            for event in events:
                if assignment.reports_epochs:
                    yield from _new_epochs(self.curves, reported)
                # In a list, which Tune doesn't flatten.
                result: dict[str, Any] = {EVENT: [event]}
                results += [event] if isinstance(event, TrialResult) else []
                if len(results) == len(assignment.group.seeds):
                    result |= _mean_scores(results) | {"done": event.level == FULL_LEVEL}
                    results = []
                yield result


@functools.lru_cache(1)
def _gpu_actor(cache_name: str) -> Any:
    node = ray.get_runtime_context().get_node_id()
    return connect(cache_name).gpu_actor(node, os.environ["CUDA_VISIBLE_DEVICES"])


def _new_epochs(curves: dict[tuple[str, int], History], reported: Counter[tuple[str, int]]) -> Iterator[dict[str, Any]]:
    for (stage, seed), history in curves.items():
        for epoch in history.epochs[reported[stage, seed] :]:
            reported[stage, seed] += 1
            scores = {f"{stage}/seed_{seed}/{name}": value for name, value in epoch._asdict().items()}
            # Tune's loggers take `timesteps_total` for their x-axis.
            numbers = dict.fromkeys(("epoch", "timesteps_total"), reported[stage, seed])
            yield {name: value for name, value in scores.items() if not math.isnan(value)} | numbers


def _mean_scores(results: list[TrialResult]) -> dict[str, float]:
    """The level, and each score that all seeds have. One that ran out of memory is tried again, and doesn't count."""
    if not (scores := [result.scores() for result in results if not result.out_of_memory]):
        return {}
    complete = (name for name in SCORES if all(name in each for each in scores))
    means = {name: statistics.fmean(each[name] for each in scores) for name in complete}
    return means | dict.fromkeys(("level", "timesteps_total"), results[0].level)
