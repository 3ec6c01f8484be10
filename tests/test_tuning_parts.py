"""The tracker, the index of trials and the searchers, with no Ray running."""

from types import SimpleNamespace

import optuna
import pytest

from tests.faults import instant_result
from tests.helpers import CPU, SMALL, TINY
from tune_ssl import Study
from tune_ssl.cluster.resources import TrialResources
from tune_ssl.errors import StorageError
from tune_ssl.spec.space import Configuration
from tune_ssl.stages.trials import FULL_LEVEL, TrialResult, rows_of
from tune_ssl.tuning.optuna_searcher import OptunaSearcher
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.searchers import ForeignSearcher, ListSearcher
from tune_ssl.tuning.state import SearchState, TrialIndex
from tune_ssl.tuning.tracker import Tracker
from tune_ssl.tuning.trainable import EVENT


@pytest.mark.parametrize(
    ("statuses", "prunes", "missing", "outcome"),
    [
        ("completed completed", False, (), ("completed", 0.5)),
        ("completed", False, (1,), ("failed", None)),
        ("completed failed", False, (1,), ("failed", None)),
        ("diverged completed", False, (), ("diverged", None)),
        ("pruned pruned", False, (0, 1), ("pruned", None)),
        ("pruned", True, (), ("pruned", None)),
        ("pruned diverged", True, (), ("diverged", None)),
        ("pruned completed", True, (0,), ("pruned", None)),
    ],
)
def test_the_index_knows_what_is_missing_and_how_a_configuration_ended(statuses, prunes, missing, outcome):
    rows = (
        {"configuration_id": TINY.configuration_id, "seed": seed, "status": status, "ssl_loss": seed}
        for seed, status in enumerate(statuses.split())
    )
    index, configuration = TrialIndex(rows, "ssl_loss", prunes), Configuration(TINY, (0, 1))
    assert (index.missing_seeds(configuration), index.outcome(configuration)) == (missing, outcome)


def state_of(datasets, **options):
    state = SearchState(Request.of({"fixed": SMALL, "seeds": 2}, {"data": "demo", **options}), datasets)
    return state, [state.group(each, CPU) for each in state.unfinished]


@pytest.fixture
def tracked(datasets, monkeypatch):
    """A tracker with one running group of two seeds."""
    state, (group,) = state_of(datasets, asha=True, set={"pretrain_epochs": 3})
    writer = state.open_writer(lambda: None)
    plan, shown, released = SimpleNamespace(trials=2, trials_to_run=2, seconds=10), [], []
    cache = SimpleNamespace(put=(stored := {}).__setitem__, get=stored.get, release_all=released.append)
    tracker = Tracker(state, ListSearcher([]), cache, writer, plan, {group.id: 10}, shown.append, lambda: False)
    monkeypatch.setattr("ray.put", lambda value: value)
    tracker.begin_run(TrialResources(1, 0, 1, 1), None, is_retry=False)
    tracker.start("t", group)
    trial = SimpleNamespace(trial_id="t", max_failures=2, get_error=lambda: "killed")

    def report(*events):
        for result in ({EVENT: [event]} for event in events):
            tracker.on_trial_result(0, [], trial, result)
            assert not result

    def statuses():
        tracker.publish(final=True)
        return Study.open("studies/custom").trials.status.tolist()

    return SimpleNamespace(**locals())


def test_a_seed_is_recorded_when_it_ends_and_once_only(tracked):
    first, second = (instant_result(tracked.group.settings, seed, FULL_LEVEL) for seed in (0, 1))
    tracked.report(first)
    assert tracked.statuses() == ["completed"]
    tracked.tracker.on_trial_recover(0, [], tracked.trial)
    tracked.report(first, second)
    tracked.tracker.on_trial_complete(0, [], tracked.trial)
    assert tracked.statuses() == ["completed"] * 2 and tracked.shown[-1]["finished"] == 2 and tracked.released == ["t"]


def test_a_group_that_stops_at_a_rung_is_pruned(tracked):
    tracked.report(*(instant_result(tracked.group.settings, seed, 9) for seed in (0, 1)))
    tracked.tracker.on_trial_complete(0, [], tracked.trial)
    assert tracked.statuses() == ["pruned"] * 2


def test_a_dead_worker_fails_its_seeds_but_not_one_that_awaits_a_whole_gpu(tracked):
    tracked.report(TrialResult(1, FULL_LEVEL, error="no room", out_of_memory=True))
    tracked.tracker.on_trial_error(0, [], tracked.trial)
    assert tracked.statuses() == ["failed"]
    assert [(group.seeds, group.rungs) for group in tracked.tracker.to_retry] == [((1,), {})]


def test_progress_is_shown_and_a_storage_error_stops_the_search(tracked):
    tracked.report({"stages": [{"stage": "pretrain"}], "share_done": 0.5, "is_blocked": False})
    tracked.tracker.publish()
    assert tracked.shown[-1]["running"] == [{"configuration": "gru", "stage": "pretrain"}]
    assert not tracked.tracker.stop_all()
    tracked.report(StorageError("full"))
    assert tracked.tracker.stop_all()


def drawn(datasets, samples=30, **options):
    """The dropouts that an Optuna search tries, one after another."""
    options = {"set": {"dropout": {"range": [0, 0.44]}}, "algorithm": "optuna", "objective": "ssl_loss"} | options
    state, groups = state_of(datasets, samples=samples, **options)
    searcher, dropouts = OptunaSearcher(state, groups), []
    while group := searcher.ask():
        for seed in group.seeds:
            state.index.add(rows_of(group, [instant_result(group.settings, seed, FULL_LEVEL)])["trials"][0])
        searcher.tell(group)
        dropouts.append(group.settings.dropout)
    assert searcher.is_exhausted and len(searcher.known) == len(dropouts)
    return dropouts


def test_tpe_starts_at_random_search_s_points_learns_and_is_repeatable(datasets):
    dropouts = drawn(datasets)
    state, _ = state_of(datasets, set={"dropout": {"range": [0, 0.44]}}, algorithm="random", samples=10)
    assert dropouts[:10] == [each.settings.dropout for each in state.configurations]
    assert sum(abs(each - 0.1) for each in dropouts[-10:]) < 0.5 * sum(abs(each - 0.1) for each in dropouts[:10])
    assert drawn(datasets) == dropouts != drawn(datasets, search_seed=1)


def test_cma_es_gets_its_results_and_closes_in(datasets):
    space = {"dropout": {"range": [0, 0.44]}, "lr": {"log_range": [1e-4, 1e-2]}}
    dropouts = drawn(datasets, 70, set=space, sampler=optuna.samplers.CmaEsSampler(seed=0))
    misses = [abs(each - 0.1) for each in dropouts]
    assert len(misses) == 70 and sum(misses[-10:]) < 0.3 * sum(misses[:10])


def test_a_sampler_that_runs_out_ends_the_search(datasets):
    sampler = optuna.samplers.BruteForceSampler(seed=0)
    assert sorted(drawn(datasets, set={"dropout": [0, 0.1, 0.2]}, sampler=sampler)) == [0, 0.1, 0.2]


def test_a_searcher_is_waited_for_only_while_something_runs_and_the_search_goes_on(datasets):
    waiting = SimpleNamespace(set_search_properties=lambda *_: True, suggest=lambda _: None)
    searcher = ForeignSearcher(*state_of(datasets, searcher=waiting, set={"dropout": [0, 0.1]}))
    searcher.tracker = SimpleNamespace(running={"t": None}, stop_all=lambda: False, start=lambda *_: None)
    assert searcher.suggest("a") is None
    searcher.tracker.running.clear()
    assert searcher.suggest("b")["dropout"] in (0, 0.1)
    searcher.tracker.stop_all = lambda: True
    assert searcher.suggest("c") == searcher.FINISHED
