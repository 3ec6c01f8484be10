import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.made_up import made_up_study, plausible
from tune_ssl import Study
from tune_ssl.analysis import importance as methods
from tune_ssl.scoring.intervals import Noise, holm, needed

MODELS = {"model": ["feedforward", "gru", "seq2seq"]}


def with_gains(study, gains):
    """The same study with other gains, for simulations that needn't touch the disk."""
    tables = {"trials": study.trials.assign(ssl_performance=gains), "epochs": study.epochs, "rungs": study.rungs}
    other = Study(study.location, study.description, tables)
    for name in "has_predictions", "distinct", "data_size", "varied":
        setattr(other, name, getattr(study, name))
    return other


def test_the_published_runs_give_the_thesis_s_table(real_data):
    runs = pd.read_csv(real_data / "thesis_experiment1.csv")
    runs = runs.assign(seed=runs.groupby(["configuration", "model"]).cumcount()).set_index(
        ["configuration", "model", "seed"]
    )

    def published(settings):
        return runs.loc["sota" if settings.lr == 1e-3 else "vanilla", settings.model, settings.seed][
            ["supervised_loss", "ssl_loss"]
        ]

    study = made_up_study("as_published", published)
    expected = {
        "feedforward sota": (0.7096, 0.7907, -0.081, 0.020, "hurts"),
        "gru sota": (0.3848, 0.4092, -0.024, 0.019, "hurts"),
        "seq2seq sota": (0.3227, 0.2918, 0.031, 0.007, "helps"),
        "feedforward vanilla": (0.7802, 0.9372, -0.157, 0.029, "hurts"),
        "gru vanilla": (0.4802, 0.5936, -0.113, 0.028, "hurts"),
        "seq2seq vanilla": (0.4180, 0.4236, -0.006, 0.012, "can't tell"),
    }
    found = {
        row.configuration: (
            round(row.supervised_loss, 4),
            round(row.ssl_loss, 4),
            round(row.ssl_performance, 3),
            round(row.gain_sd, 3),
            row.verdict,
        )
        for row in study.comparisons.itertuples()
    }
    assert found == expected
    assert study.hypotheses.verdict.tolist() == [
        "supported",
        "not tested by this study",
        "not tested by this study",
        "supported",
    ]


@pytest.mark.parametrize("seeds", [3, 10])
def test_intervals_cover_the_true_gain(seeds):
    study = made_up_study({"axes": {"hidden_size": list(range(1, 101))}, "seeds": seeds}, lambda _: (1, 1), epochs=1)
    rng = np.random.RandomState(0)
    runs = pd.concat(with_gains(study, rng.normal(0.02, 0.05, len(study.trials))).comparisons for _ in range(30))
    assert 0.93 <= ((runs.gain_low < 0.02) & (runs.gain_high > 0.02)).mean() <= 0.97


def test_without_an_effect_a_large_study_rarely_says_helps():
    study = made_up_study({"axes": {"hidden_size": list(range(1, 51))}, "seeds": 3}, lambda _: (1, 1), epochs=1)
    rng = np.random.RandomState(0)
    # Configurations share their seeds, and so part of their noise.
    noises = (0.7 * rng.normal(size=3)[study.trials.seed] + rng.normal(size=150) for _ in range(100))
    assert np.mean([(with_gains(study, noise).comparisons.verdict == "helps").any() for noise in noises]) <= 0.05


def test_intervals_and_tests_equal_scipy_s():
    study = made_up_study({"seeds": 6}, plausible())
    test, row = stats.ttest_rel(study.trials.supervised_loss, study.trials.ssl_loss), study.comparisons.iloc[0]
    assert (row.gain_low, row.gain_high, row.p_value) == pytest.approx((*test.confidence_interval(), test.pvalue))
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.011]), 4), [0.08, np.nan, 0.04, 0.04])


def test_the_seeds_needed_give_a_verdict_four_times_in_five():
    (seeds,), _ = needed(np.array([0.5]), Noise.stacked([Noise.of([-(0.5**0.5), 0.5**0.5])]), 6)
    draws = np.random.RandomState(0).normal(0.5, 1, (4000, int(seeds)))
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05 / 6).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("space", "samples", "method"),
    [
        ("lr_dropout", None, methods.VARIANCE_SHARES),
        ("one_at_a_time", None, methods.PLAIN_EFFECTS),
        ("two_at_a_time", None, methods.FANOVA),
        ("wide", 60, methods.FANOVA),
    ],
)
def test_a_planted_hyperparameter_ranks_first_every_time(space, samples, method):
    study = made_up_study(space, plausible(), samples=samples)
    assert study.importance.index[0] == "lr" and set(study.importance.method) == {method}
    assert Study.open(study.path).importance.equals(study.importance)
    if space in ("lr_dropout", "wide"):
        assert study.importance.low["lr"] < study.importance.importance["lr"] < study.importance.high["lr"]
        assert study.hypotheses.verdict[3] == "supported"


def test_importance_is_exact_on_a_grid_and_plain_one_at_a_time():
    def losses(settings):
        return 9, 9 - 2 * (settings.lr == 1e-3) - (settings.dropout == 0)

    assert made_up_study("lr_dropout", losses).importance.importance.to_dict() == pytest.approx(
        {"lr": 0.8, "dropout": 0.2, "model": 0, "interactions": 0}
    )
    effects = made_up_study("one_at_a_time", losses, "other").importance.importance
    assert effects[["lr", "dropout", "hidden_size"]].tolist() == pytest.approx([2, 1, 0])


@pytest.mark.parametrize(("sign", "verdicts"), [(1, ["supported"] * 4), (-1, ["supported"] + ["contradicted"] * 3)])
def test_hypotheses_follow_planted_effects(sign, verdicts):
    rng = np.random.RandomState(0)

    def losses(settings):
        gain = sign * (0.05 * MODELS["model"].index(settings.model) + 0.02 * np.log2(settings.pretext_size))
        gain += 0.1 * ((settings.lr == 1e-3) * (sign > 0) + (settings.dropout == 0) * (sign < 0))
        return 1, 1 - gain + rng.normal(0, 0.01)

    axes = MODELS | {"lr": [1e-3, 1e-4], "dropout": [0, 0.2], "pretext_size": ["25k", "100k"]}
    found = made_up_study({"axes": axes, "seeds": 6}, losses).hypotheses
    assert found.verdict.tolist() == verdicts
    assert found.effect[2] == pytest.approx(sign * 0.02, abs=0.002)


def test_without_an_effect_hypotheses_are_rarely_decided():
    axes = MODELS | {"lr": [1e-3, 1e-4], "dropout": [0, 0.2], "pretext_size": ["25k", "100k"]}
    study, rng = made_up_study({"axes": axes, "seeds": 4}, lambda _: (1, 1), epochs=1), np.random.RandomState(0)
    verdicts = pd.concat(with_gains(study, rng.normal(size=96)).hypotheses.verdict for _ in range(250))
    assert (verdicts != "can't tell").mean() <= 0.05


def test_one_seed_has_no_verdict_and_gets_the_command_for_more():
    study = made_up_study("data_size", plausible())
    assert set(study.comparisons.verdict) == {"one seed"} and study.comparisons.gain_low.isna().all()
    assert not {"supported", "contradicted"} & set(study.hypotheses.verdict)
    assert "no verdict" in study.findings[0]
    assert "run: tune-ssl search --space data_size --set lr=1 --seeds 5 --study study" in " ".join(study.findings)


@pytest.mark.parametrize(("supervised", "leads"), [(2.0, True), (0.52, False)])
def test_the_tuned_gain_leads_when_the_top_gain_comes_from_a_poor_supervised_arm(supervised, leads):
    study = made_up_study(
        {"axes": {"lr": [0.1, 0.2]}}, lambda s: (0.5, 0.45) if s.lr == 0.1 else (supervised, supervised - 0.3)
    )
    assert ("tuned gain" in study.findings[0]) == leads
    assert study.tuned_gain.gain[0] == pytest.approx(0.05 if leads else 0.28)
    assert "picked on validation data" in " ".join(study.findings)


def test_unfinished_trials_are_counted_and_never_compared():
    statuses = ["completed", "completed", "pruned", "diverged", "failed"]
    study = made_up_study(
        {"seeds": 5}, lambda s: (1, 0.9) if s.seed < 2 else (50, 1), status=lambda s: statuses[s.seed]
    )
    row = study.comparisons.iloc[0]
    assert (row.seeds, row.seeds_left_out, row.supervised_loss, row.ssl_loss) == (2, 3, 1, 0.9)
    assert all(f"1 {status} trial" in study.findings[-1] for status in statuses[2:])


def test_cost_and_stages_that_were_still_improving():
    study = made_up_study({"seeds": 2}, plausible())
    assert study.cost.to_numpy().tolist() == [[1, 4, 4]] and study.still_improving.empty
    # With two epochs, the made-up curves are lowest in the last.
    assert len(made_up_study({"seeds": 2}, plausible(), "short", epochs=2).still_improving) == 6


def test_the_tuned_gain_is_paired_over_common_seeds():
    def losses(settings):
        base = [1, 1.01, 1.3, 1.31, 1.3][settings.seed]
        return (base, base + 0.1) if settings.lr == 0.01 else (base + 0.5, base + 0.05)

    def status(settings):
        return "diverged" if settings.lr == 0.1 and settings.seed > 1 else "completed"

    study = made_up_study({"axes": {"lr": [0.1, 0.01]}, "seeds": 5}, losses, status=status)
    assert study.tuned_gain.gain[0] == pytest.approx(-0.05)


def test_few_labels_are_no_poor_tuning_and_a_control_is_no_winner():
    space = {"axes": {"labels_per_class": [5, 50], "pretrain_epochs": [0, 5]}}
    study = made_up_study(
        space, lambda s: (10 / s.labels_per_class, (10 - bool(s.pretrain_epochs)) / s.labels_per_class)
    )
    assert study.findings[0].startswith("Pretraining helps in 2 of 2")
    harmful = made_up_study({"axes": {"pretrain_epochs": [0, 5]}}, lambda s: (1, 1 + s.pretrain_epochs), "harmful")
    assert harmful.tuned_gain.gain[0] == -5
