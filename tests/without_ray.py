"""Stand-ins for Ray and Tune, for tests of all else in a search. A real one spends seconds on starting workers."""

import contextlib
import itertools
from types import SimpleNamespace

from tests.faults import instant_result
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.training.executors import restoring_threads
from tune_ssl.tuning.cache_actor import CacheActor
from tune_ssl.tuning.trainable import EVENT


def run_in_this_process(patch, instant=False):
    """Groups run one after another, and none is pruned."""

    def run_tuner(state, cluster, resources, tracker, cache):
        (searcher := tracker.searcher).tracker = tracker
        tracker.begin_run(resources, None, False)
        for trial in (SimpleNamespace(trial_id=str(number)) for number in itertools.count()):
            if not isinstance(searcher.suggest(trial.trial_id), dict):
                break
            group, dataset, *_ = cache.get(trial.trial_id)
            made_up = (instant_result(group.settings, seed, level) for level in group.levels for seed in group.seeds)
            with restoring_threads():
                for event in made_up if instant else TrialRunner(group, dataset, cache, trial.trial_id, 1).events():
                    tracker.on_trial_result(0, [], trial, {EVENT: [event]})
            tracker.on_trial_complete(0, [], trial)
        tracker.publish(final=True)

    patch.setattr("tune_ssl.tuning.search.ray_session", lambda *_: contextlib.nullcontext())
    patch.setattr("tune_ssl.tuning.search.connected_to_a_cluster", lambda _: False)
    patch.setattr("tune_ssl.tuning.cache_actor.running_cache_actor", lambda at: contextlib.nullcontext(CacheActor(at)))
    patch.setattr("tune_ssl.tuning.cache_actor.connect", lambda cache: cache)
    patch.setattr("tune_ssl.tuning.tracker.ray", SimpleNamespace(put=lambda dataset: dataset))
    patch.setattr("tune_ssl.tuning.tuner.run_tuner", run_tuner)
