"""Searching over how to pretrain."""

import pytest

import tune_ssl
from tests.helpers import SMALL
from tune_ssl.errors import InputError
from tune_ssl.reporting.terminal.summaries import plan_text
from tune_ssl.spec.catalog import MODELS, PRETEXTS
from tune_ssl.storage.schema import settings_of
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState

BRIEF = {"epochs": 1, "pretrain_epochs": 1, "embedding_size": 8, "hidden_size": 8}
MIXED = {
    "fixed": SMALL,
    "axes": {"model": ["gpt", "bert", "bag"], "pretext": ["causal", "reorder"], "freeze": ["none", "encoder"]},
}


def test_the_built_in_spaces_run_and_cover_every_new_model_and_pretext(no_ray):
    studies = [
        tune_ssl.search(space, data="demo", quick=True, seeds=1, set=BRIEF, quiet=True)
        for space in ("pretexts", "methods", "future_work")
    ]
    for study in studies:
        assert set(study.trials.status) == {"completed"} and study.comparisons.configuration.is_unique
        assert [settings_of(row).trial_id for row in study.trials.to_dict("records")] == study.trials.trial_id.tolist()
    pretexts, methods, future = (study.trials for study in studies)
    assert set(pretexts.pretext) == set(PRETEXTS)
    assert set(methods.model) == set(MODELS) - {"feedforward", "gru", "seq2seq", "bag"}
    assert studies[1].comparisons.configuration.str.startswith("lstm preset=ulmfit").sum() == 1
    assert {"gru", "gru layers=2", "gru window=none"} <= set(studies[2].comparisons.configuration)
    assert set(future.pretrain_on) == {"unlabeled", "labeled", "both"}
    assert len(studies[2].views["flips"]) == len(future)


def configurations(space, **options):
    return [each.settings for each in SearchState(Request.of(space, {"data": "demo", **options})).configurations]


def test_each_configuration_is_fitted_to_its_own_text():
    sizes = {
        (each.pretext, each.pretrain_on): each.pretext_size
        for each in configurations("pretexts", set={"pretrain_on": ["unlabeled", "labeled"]})
    }
    assert (sizes["glove", "unlabeled"], sizes["glove", "labeled"], sizes["translate", "unlabeled"]) == (
        20_000,
        253,
        25_000,
    )


def test_a_preset_replaces_the_space_s_own_parts_and_unread_settings_make_no_trials():
    chosen = configurations(
        "lr_dropout", set={"layers": 4, "preset": ["bert", "gpt"], "masked_tokens": [1, 2], "lr": 0.1, "dropout": 0}
    )
    assert [(each.model, each.layers) for each in chosen] == [("bert", 4), ("gpt", 4)]


def test_a_grid_leaves_out_what_makes_no_sense_and_says_why():
    plan = tune_ssl.plan(MIXED, data="demo", seeds=1)
    assert plan.trials == 6 and sum(plan.left_out.values()) == 6
    assert "Left out 2 configurations: pretext=causal needs an encoder that reads from left" in plan_text(plan)
    with pytest.raises(InputError, match="No trial can run: pretext=causal needs"):
        tune_ssl.search(MIXED, data="demo", set={"model": "bert", "pretext": "causal"})


@pytest.mark.parametrize("algorithm", ["random", "optuna"])
def test_a_sampler_draws_only_what_makes_sense(no_ray, algorithm):
    ranged = {"masked_tokens": [1, 2], "lr": {"log_range": [1e-3, 1e-2]}, "epochs": 1}
    study = tune_ssl.search(MIXED, data="demo", seeds=1, algorithm=algorithm, samples=14, set=ranged, quiet=True)
    assert study.trials.status.tolist() == ["completed"] * 14
    assert set(zip(study.trials.model, study.trials.pretext, strict=True)) <= {
        ("gpt", "causal"),
        ("gpt", "reorder"),
        ("bert", "reorder"),
    }
    assert "freeze" in study.importance.index
