"""Running a search's groups of trials on Ray Tune."""

import functools
import time
from typing import Any

import ray
from ray import tune

from tune_ssl.cluster.resources import Cluster, TrialResources
from tune_ssl.cluster.session import scratch_folder
from tune_ssl.cluster.survey import describe_cluster, versions
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.tuning.cache_actor import connect
from tune_ssl.tuning.hooks import user_callbacks
from tune_ssl.tuning.pruning import RungScheduler, asha_scheduler
from tune_ssl.tuning.searchers import ForeignSearcher, ListSearcher
from tune_ssl.tuning.state import SearchState
from tune_ssl.tuning.tracker import Tracker
from tune_ssl.tuning.trainable import GroupTrainable

RETRIES, CLUSTER_RETRIES = 2, 10
"""Of a group whose worker dies, as spot workers do. A trial's own exception would happen again, and is not retried."""
SHORTAGE_SECONDS = 5


def run_tuner(
    state: SearchState,
    groups: list[TrialGroup],
    cluster: Cluster,
    resources: TrialResources,
    tracker: Tracker,
    actor_name: str,
) -> None:
    """Run the groups, and then once more those trials that ran out of GPU memory."""
    request, cache = state.request, connect(actor_name)
    tracker.searcher, tracker.release_locks = _searcher(state, groups, tracker.group_seconds), cache.release_all
    shared = {"versions": cluster.is_remote and versions(), "reports_epochs": bool(request.callbacks or request.log_to)}
    datasets: dict[str, Any] = {}

    def fit(searcher: ListSearcher, resources: TrialResources, scheduler: RungScheduler | None) -> None:
        stages = resources.parallel_stages

        def assign(trial_id: str, group: TrialGroup) -> None:
            dataset = state.datasets.for_settings(group.settings)
            if (name := dataset.name) not in datasets:
                datasets[name] = ray.put(dataset)
            own = {"group": group, "dataset": datasets[name], "may_get_more_cores": bool(resources.spare_stages)}
            cache.put(trial_id, shared | own)
            tracker.add(trial_id, group)

        def hand_out_idle_cores() -> None:
            nonlocal stages
            if searcher.is_exhausted and tracker.running and resources.spare_stages // len(tracker.running) > stages:
                cache.put("parallel_stages", stages := resources.spare_stages // len(tracker.running))

        cache.put("parallel_stages", stages)
        searcher.on_suggest, tracker.after_step = assign, hand_out_idle_cores
        tracker.describe_shortage = lambda: _describe_shortage(resources, time.monotonic() // SHORTAGE_SECONDS)
        trainable = type("tune_ssl", (GroupTrainable,), {"actor_name": actor_name})
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                max_concurrent_trials=resources.concurrency,
                reuse_actors=True,
                trial_name_creator=_configuration_id,
                trial_dirname_creator=lambda trial: f"{_configuration_id(trial)}-{trial.trial_id}",
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                verbose=0,
                callbacks=[tracker, *callbacks],
                stop=tracker,
                failure_config=tune.FailureConfig(max_failures=CLUSTER_RETRIES if cluster.is_remote else RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        if tracker.error:
            raise tracker.error

    try:
        with scratch_folder() as scratch, user_callbacks(request) as callbacks:
            tracker.publish()
            if not tracker.stop_all():
                fit(tracker.searcher, resources, _scheduler(state, groups))
            to_retry, tracker.out_of_memory = tracker.out_of_memory, None
            if to_retry and not tracker.stop_all():
                fit(ListSearcher(to_retry), cluster.whole_gpu(resources), None)
    finally:
        tracker.publish(final=True)


def _searcher(state: SearchState, groups: list[TrialGroup], seconds: dict[str, float]) -> ListSearcher:
    request = state.request
    if request.searcher:
        return ForeignSearcher(state, groups)
    if request.chosen_algorithm == "optuna":
        from tune_ssl.tuning.optuna_searcher import OptunaSearcher

        return OptunaSearcher(state, groups)
    if request.chosen_algorithm == "random" or request.time_budget:
        return ListSearcher(groups)
    # The longest first, so that no long one is left to run alone at the end.
    return ListSearcher(sorted(groups, key=lambda group: -seconds[group.id]))


def _scheduler(state: SearchState, groups: list[TrialGroup]) -> RungScheduler | None:
    request = state.request
    if request.asha:
        return asha_scheduler(state.study, request.objective, {group.id for group in groups if group.rungs})
    return request.scheduler and RungScheduler(request.scheduler, request.objective)


def _configuration_id(trial: Any) -> str:
    return Settings.model_validate(trial.config).configuration_id


@functools.lru_cache(1)
def _describe_shortage(resources: TrialResources, period: float) -> str:
    """What a configuration without a worker waits for. The cluster is asked once for each `period`."""
    needs = f"{resources.gpus:g} of a GPU" if resources.gpus else f"{resources.cpus:g} CPU"
    return f"a worker with {needs} free. {describe_cluster()}"
