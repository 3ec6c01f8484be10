"""Running a search's groups of trials on Ray Tune."""

from ray import tune

from tune_ssl.cluster.ray_internals import no_callback_tags
from tune_ssl.cluster.resources import Cluster, TrialResources
from tune_ssl.cluster.session import scratch_folder
from tune_ssl.cluster.survey import versions
from tune_ssl.tuning.hooks import user_callbacks
from tune_ssl.tuning.pruning import RungScheduler, asha_scheduler
from tune_ssl.tuning.searchers import ListSearcher
from tune_ssl.tuning.state import SearchState
from tune_ssl.tuning.tracker import Tracker
from tune_ssl.tuning.trainable import GroupTrainable

RETRIES, CLUSTER_RETRIES = 2, 10
"""Of a group whose worker dies, as spot workers do. A trial's own exception would happen again, and is not retried."""


def run_tuner(
    state: SearchState, cluster: Cluster, resources: TrialResources, tracker: Tracker, actor_name: str
) -> None:
    """Run the searcher's groups, and then once more those trials that ran out of GPU memory."""

    def fit(searcher: ListSearcher, resources: TrialResources, is_retry: bool) -> None:
        searcher.tracker = tracker
        tracker.begin_run(resources, versions() if cluster.is_remote else None, is_retry)
        # A subclass carries the actor's name to the workers, so that the config holds only settings.
        trainable = type("tune_ssl", (GroupTrainable,), {"actor_name": actor_name})
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": resources.cpus, "gpu": resources.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=None if is_retry else _scheduler(state),
                num_samples=-1,
                max_concurrent_trials=resources.concurrency,
                reuse_actors=True,
                trial_name_creator=lambda trial: tracker.running[trial.trial_id].id,
                trial_dirname_creator=lambda trial: f"{tracker.running[trial.trial_id].id}-{trial.trial_id}",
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
        with scratch_folder() as scratch, user_callbacks(state.request) as callbacks, no_callback_tags():
            tracker.publish()
            if not tracker.stop_all():
                fit(tracker.searcher, resources, is_retry=False)
            if tracker.to_retry and not tracker.stop_all():
                fit(ListSearcher(tracker.to_retry), cluster.whole_gpu(resources), is_retry=True)
    finally:
        tracker.publish(final=True)


def _scheduler(state: SearchState) -> RungScheduler | None:
    request = state.request
    if request.asha:
        rerun = {each.id for each in state.unfinished if not state.index.has_completed(each)}
        return asha_scheduler(state.study, request.objective, rerun)
    return request.scheduler and RungScheduler(request.scheduler, request.objective)
