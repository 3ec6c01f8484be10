"""Intervals and verdicts that count the texts beside the seeds, on made-up predictions with a known truth."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax
from sklearn.metrics import f1_score

from tests import simulated
from tests.made_up import rescored, scored_study
from tests.simulated import equally_good, predictions_of
from tune_ssl import InputError, Study
from tune_ssl.scoring.metrics import influences, score
from tune_ssl.scoring.predictions import Predictions, reduced

FIFTY = {"axes": {"hidden_size": list(range(1, 51))}, "seeds": 3}


def with_lead(lead, texts=400, own=0.3, seed=0):
    """Predictions in which the SSL arm's margins are `lead(settings)` higher. `own` is how far arms differ by text."""
    rng = np.random.RandomState(seed)
    shared, likings = rng.normal(0.5, 1, texts), {arm: own * rng.normal(size=texts) for arm in ("ssl", "supervised")}
    return lambda settings, arm: predictions_of(
        shared + likings[arm] + 0.3 * rng.normal(size=texts) + (arm == "ssl") * lead(settings)
    )


@pytest.mark.parametrize("gains_of", [simulated.loss_gains, simulated.accuracy_gains])
def test_intervals_cover_the_gain_on_new_texts(gains_of):
    for seeds, texts in itertools.product(simulated.SEEDS, simulated.TEXTS):
        assert 0.93 <= simulated.coverage(gains_of, seeds, texts, 1000) <= 0.98, (seeds, texts)


def test_of_fifty_equal_configurations_none_helps_and_the_winner_is_not_flattered():
    rng = np.random.RandomState(0)
    study = scored_study(FIFTY, equally_good(rng, 150))
    studies = [rescored(study, equally_good(rng, 150)) for _ in range(40)]
    assert np.mean([(each.comparisons.verdict == "helps").any() for each in studies]) <= 0.05
    winners, truth = [each.best_by_arm["ssl"] for each in studies[:25]], simulated.EQUALLY_GOOD_ACCURACY
    assert np.mean([each.by_seed.accuracy.mean() for each in winners]) > truth + 0.03
    assert np.mean([each.scores["accuracy"].value for each in winners]) == pytest.approx(truth, abs=0.02)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=12))
def test_macro_f1_and_each_text_s_part_in_it_are_scikit_learn_s(pairs):
    label, predicted = np.array(pairs).T
    assert score("macro_f1", label, predicted, None) == pytest.approx(f1_score(label, predicted, average="macro"))
    rest = np.array([f1_score(*np.delete(pairs, row, 0).T, average="macro") for row in range(len(pairs))])
    expected = (len(pairs) - 1) * (rest.mean() - rest)
    np.testing.assert_allclose(influences("macro_f1", label, predicted, None), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [3, 40])
def test_a_temperature_undoes_overconfidence(classes):
    rng = np.random.RandomState(0)
    logits = 3 * rng.normal(size=(4000, classes))
    label = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    made = Predictions.calibrated(label, *reduced(label, log_softmax(2 * logits, axis=1)), classes)
    assert made.temperature == pytest.approx(2, rel=0.15)
    assert made.probability.mean() == pytest.approx(made.score("accuracy"), abs=0.03)


def test_the_stored_predictions_give_the_trials_scores():
    study = scored_study({"axes": {"lr": [0.1, 0.2]}, "seeds": 2}, with_lead(lambda _: 0.5))
    rows = pd.read_parquet("study/predictions.parquet")
    assert len(rows) == len(study.predictions) == 4 * 2 * 400
    assert (rows.label.astype(str) == study.splits.label[rows.text_id].to_numpy()).all()
    for (trial, arm), each in rows.groupby(["trial_id", "arm"], observed=True):
        found = (
            each.loss.mean(),
            (each.label == each.predicted).mean(),
            f1_score(each.label, each.predicted, average="macro"),
        )
        recorded = study.trials.set_index("trial_id").loc[trial, [f"{arm}_loss", f"{arm}_accuracy", f"{arm}_macro_f1"]]
        assert found == pytest.approx(tuple(recorded), abs=1e-5)
    assert set(study.comparisons.verdict) == {"helps"} and "400 validation texts" in " ".join(study.findings)


def margin(study):
    return (study.comparisons.gain_high - study.comparisons.gain).iloc[0]


def test_a_large_study_keeps_a_sample_of_texts_and_much_the_same_intervals(monkeypatch):
    whole = scored_study({"seeds": 3}, with_lead(lambda _: 0.2, 3000), "whole")
    monkeypatch.setattr("tune_ssl.storage.predictions.MAX_ROWS", 6000)
    sampled = scored_study({"seeds": 3}, with_lead(lambda _: 0.2, 3000), "sampled")
    assert len(sampled.predictions) == 6000 and sampled.comparisons.gain.equals(whole.comparisons.gain)
    assert margin(sampled) == pytest.approx(margin(whole), rel=0.2)


def test_copies_of_a_text_are_no_more_evidence():
    once, again = with_lead(lambda _: 0.2), with_lead(lambda _: 0.2)
    copied = scored_study({"seeds": 3}, lambda *each: again(*each).take(np.arange(400).repeat(5)), "copied", copies=5)
    assert margin(copied) == pytest.approx(margin(scored_study({"seeds": 3}, once)), rel=1e-4)


@pytest.mark.parametrize("metric", ["loss", "accuracy"])
def test_a_lower_loss_with_a_lower_accuracy_is_no_plain_help(metric):
    plain = with_lead(lambda _: -0.4)

    def predictions(settings, arm):
        return replace(made := plain(settings, arm), loss=made.loss * (1 if arm == "ssl" else 2))

    study = scored_study({"seeds": 3}, predictions, metric=metric)
    assert study.comparisons.verdict.tolist() == study.tuned_gain.verdict.tolist() == ["mixed"]
    assert study.findings[0].startswith("Pretraining improves the loss but worsens the accuracy, against random")


def test_the_metric_picks_the_winner():
    plain = with_lead(lambda settings: settings.lr)

    def predictions(settings, arm):
        return replace(made := plain(settings, arm), loss=made.loss * 9**settings.lr)

    space = {"axes": {"lr": [0.1, 0.9]}, "seeds": 2}
    names = [
        scored_study(space, predictions, each, each).tuned_gain.ssl_configuration[0] for each in ("loss", "accuracy")
    ]
    assert names == ["gru lr=0.1", "gru lr=0.9"]


def test_it_says_whether_seeds_or_texts_would_settle_a_doubt():
    few_texts = scored_study({"seeds": 10}, with_lead(lambda _: 0.1, 100, own=1), "texts", "loss")
    assert few_texts.comparisons.texts_needed.iloc[0] > 100 and "More labeled texts" in " ".join(few_texts.findings)
    few_seeds = scored_study({"seeds": 3}, with_lead(lambda each: [0.1, 0.9, 0.5][each.seed], 2000), "seeds", "loss")
    assert few_seeds.comparisons.texts_needed.iloc[0] == 2000 and "seeds would settle" in " ".join(few_seeds.findings)


def test_a_difference_that_only_these_texts_show_decides_no_hypothesis():
    rng = np.random.RandomState(1)
    likings = {}

    def predictions(settings, arm):
        liking = likings.setdefault((settings.replace(seed=0).configuration_id, arm), rng.normal(size=60))
        return predictions_of(liking + 0.01 * rng.normal(size=60))

    axes = {
        "model": ["feedforward", "gru", "seq2seq"],
        "lr": [0.1, 0.2],
        "dropout": [0, 0.2],
        "pretext_size": [99, 999],
    }
    study = scored_study({"axes": axes, "seeds": 4}, predictions, metric="loss")
    assert set(study.hypotheses.verdict) == {"can't tell"}
    shutil.rmtree("study/predictions.parquet")
    by_seeds = Study.open("study")
    assert "can't tell" not in set(by_seeds.hypotheses.verdict) and "seed-only" in " ".join(by_seeds.findings)


def test_damaged_predictions_are_named():
    study = scored_study({"seeds": 2}, with_lead(lambda _: 0))
    (file,) = study.path.glob("predictions.parquet/*")
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        _ = study.findings


def test_harm_on_every_seed_is_named_even_where_it_is_too_uneven_for_a_verdict():
    def predictions(settings, arm):
        right = np.arange(400) < (360 if arm == "supervised" else [10, 100, 300][settings.seed])
        return Predictions(label := np.arange(400) % 2, label ^ ~right, np.where(right, 0.1, 3), np.full(400, 0.9))

    study = scored_study({"seeds": 3}, predictions)
    assert study.comparisons.verdict.tolist() == ["can't tell"]
    assert study.answer.startswith("Every seed does worse with pretraining, but by amounts too unequal")
