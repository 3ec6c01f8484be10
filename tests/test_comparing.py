"""Which trials are compared with which, on studies with planted losses."""

from pathlib import Path

import pytest
from scipy import stats

import tune_ssl
from tests.helpers import call_cli
from tests.made_up import made_up_study, plausible
from tune_ssl.storage.schema import settings_of
from tune_ssl.tuning.request import Request

NOISE = [0.05, -0.04, 0.01, -0.03, 0.02]


def test_a_control_lends_no_significance_to_the_others():
    def losses(settings):
        gain = NOISE[settings.seed] if settings.pretrain_epochs else NOISE[settings.seed] / 10 - 0.3
        return 1, 1 - gain

    study = made_up_study({"fixed": {"freeze": "encoder"}, "axes": {"pretrain_epochs": [0, 5]}, "seeds": 5}, losses)
    found = study.comparisons.set_index("verdict").p_value
    assert found["can't tell"] == pytest.approx(stats.ttest_1samp(NOISE, 0).pvalue)


@pytest.mark.parametrize("status", ["pruned", "diverged"])
def test_the_tuned_gain_counts_a_supervised_arm_whose_twin_did_not_finish(status):
    study = made_up_study(
        {"axes": {"lr": [0.1, 0.2]}},
        lambda settings: (1, 0.9) if settings.lr == 0.1 else (0.5, 3),
        status=lambda settings: "completed" if settings.lr == 0.1 else status,
    )
    tuned = study.tuned_gain.iloc[0]
    assert (tuned.supervised_configuration, tuned.gain) == ("gru lr=0.2", pytest.approx(-0.4))


def test_a_stored_study_s_tuned_gain_has_the_best_supervised_loss_of_its_table():
    study = tune_ssl.Study.open(Path(__file__).parent / "stored" / "study-1")
    assert study.tuned_gain.supervised_loss[0] == pytest.approx(1.305, abs=1e-3) and study.tuned_gain.gain[0] < 0


@pytest.mark.parametrize("few", [{"labels_per_class": 5}, {"validation_score": "batch_means"}])
def test_the_tuned_gain_compares_on_equal_labels_and_scores(few):
    space = {"include": [{"fixed": few}, {"fixed": {"pretrain_epochs": 0}}]}
    study = made_up_study(space, lambda settings: (0.3, 0.3) if settings.pretrain_epochs == 0 else (2, 1.5))
    tuned = study.tuned_gain.iloc[0]
    assert tuned.supervised_id == tuned.ssl_id and tuned.gain == 0.5


def test_budgets_above_the_rows_that_exist_are_one_budget():
    def losses(settings):
        return (1, 0.5) if settings.labels_per_class == 5 else (0.5, 0.4)

    study = made_up_study({"axes": {"labels_per_class": [5, 20, 50]}}, losses, largest_class=8)
    assert len(study.comparisons) == 2
    assert study.views["label_worth"].labels_per_class.max() == 8


@pytest.mark.parametrize(
    "space",
    [
        {"fixed": {"model": "bag"}, "axes": {"hidden_size": [8, 16]}},
        {"fixed": {"freeze": "encoder"}, "axes": {"layer_lr_decay": [0.5, 1]}},
    ],
)
def test_stored_configurations_that_train_the_same_thing_count_once_in_holm_s_correction(space):
    study = made_up_study(space | {"seeds": 5}, lambda settings: (1, 0.95 - NOISE[settings.seed]))
    assert study.comparisons.p_value.tolist() == [pytest.approx(stats.ttest_1samp(NOISE, -0.05).pvalue)]


def test_a_name_can_be_copied():
    usual = {"model": "bag", "lr": 0.5, "dropout": 0.7, "embedding_size": 7, "batch_size": 9}
    changes = {"lr": [0.25], "dropout": [0.3], "embedding_size": [5], "batch_size": [3]}
    study = made_up_study({"base": usual, "axes": changes, "combine": "one_at_a_time"}, plausible())
    assert len(study.comparisons) == 5
    for row in study.trials.to_dict("records"):
        model, *words = study.comparisons.configuration[row["configuration_id"]].split()
        copied = Request.of({}, {"set": dict(word.split("=") for word in words) | {"model": model}})
        assert copied.resolved_space.grid()[0].id == settings_of(row).configuration_id


@pytest.mark.parametrize("setting", ["batch_size=1,024", "pretext_size=25,000", "lr=0,01"])
def test_a_number_with_a_comma_is_no_list(setting):
    done = call_cli("plan", "--space", "lr_dropout", "--data", "demo", "--quick", "--set", setting)
    assert done.returncode == 2 and "looks like one number" in done.stderr


def test_the_pareto_front_has_what_nothing_beats_in_loss_time_and_size():
    losses = {1: (0.9, 0.5), 2: (0.8, 0.6), 3: (0.85, 0.4), 4: (0.1, 0.1)}
    space = {"include": [{"axes": {"layers": [1, 2, 3]}}, {"fixed": {"layers": 4, "labels_per_class": 5}}]}
    study = made_up_study(space, lambda settings: losses[settings.layers])
    study.trials["parameters"] = study.trials.layers
    front = study.pareto_front
    assert list(zip(front.arm, front.parameters, front.seconds, strict=True)) == [
        ("supervised", 4, 1),
        ("ssl", 3, 4),
        ("ssl", 1, 4),
        ("supervised", 2, 1),
        ("supervised", 1, 1),
    ]
