"""What every encoder owes every pretext that suits it."""

import numpy as np
import pytest
import torch

from benchmarks.gpu_check import Checks
from tests.helpers import CPU, PAIRS, RAGGED, TINY, curves, in_precision, pair_of, run_group, train, training_of
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tune_ssl.spec.catalog import MODELS, PRETEXTS, pretext_spec
from tune_ssl.stages.conflicts import conflict

# A pretext that runs no encoder has the same step with each of them.
DISTINCT_STEPS = [(model, pretext) for model, pretext in PAIRS if pretext_spec(pretext).runs_encoder or model == "bag"]


@pytest.mark.parametrize(("model", "pretext"), PAIRS)
def test_a_pair_goes_through_a_trial(datasets, model, pretext):
    settings = TINY.replace(model=model, pretext=pretext, epochs=1, pretrain_epochs=3)
    dataset = datasets.for_settings(settings)
    (outcome,), pair = run_group(settings, dataset, "cache"), pair_of(settings, dataset, CPU)
    pretraining = curves(outcome)["pretrain"]
    assert pretraining[-1].train_loss < pretraining[0].train_loss

    train(pretrain := training_of(pair.pretrain, dataset))
    by_hand = training_of(pair.finetune, dataset, pretrained=pretrain.learners[0].kept_weights())
    handed = {
        name: by_hand.learners[0].kept_weights()[f"encoder.{name}"] for name in pretrain.learners[0].kept_weights()
    }
    torch.testing.assert_close(handed, dict(pretrain.learners[0].kept_weights()), atol=0, rtol=0)
    assert curves(outcome)["finetune"] == train(by_hand).epochs != curves(outcome)["supervised"]

    (off,) = run_group(settings.replace(pretrain_epochs=0), dataset, "empty")
    assert off.scores()["ssl_performance"] == 0 and curves(off)["finetune"] == curves(outcome)["supervised"]


@pytest.mark.parametrize(("model", "pretext"), DISTINCT_STEPS)
def test_a_pair_s_step_can_be_replayed_in_bf16_and_stays_close_to_fp32(datasets, model, pretext):
    settings = RAGGED.replace(model=model, pretext=pretext, epochs=1)
    dataset = datasets.for_settings(settings)
    exact, rounded = (in_precision(pair_of(settings, dataset, CPU).pretrain, each) for each in ("fp32", "bf16"))
    replayed = train(training_of(rounded, dataset, ReplayExecutor())).epochs
    np.testing.assert_array_equal(replayed, train(training_of(rounded, dataset, FixedShapeExecutor())).epochs)
    precise = train(training_of(exact, dataset, FixedShapeExecutor())).epochs
    np.testing.assert_allclose(np.array(replayed)[:, :2], np.array(precise)[:, :2], rtol=0.02)


@pytest.mark.parametrize(
    ("model", "pretext"), [pair for pair in DISTINCT_STEPS if pair[1] not in ("masked", "reorder", "contrastive")]
)
def test_spare_places_change_no_result(datasets, model, pretext):
    """The others draw a lot for every position, spare or not."""
    settings = RAGGED.replace(model=model, pretext=pretext, dropout=0.0, epochs=1)
    dataset = datasets.for_settings(settings)
    stage = pair_of(settings, dataset, CPU).pretrain
    fixed, exact = training_of(stage, dataset, FixedShapeExecutor()), training_of(stage, dataset)
    np.testing.assert_allclose(np.array(train(fixed).epochs)[:, :2], np.array(train(exact).epochs)[:, :2], rtol=1e-4)
    assert torch.equal(
        fixed.learners[0].kept_weights()["vectors.table.weight"][0], torch.zeros(settings.embedding_size)
    )


def test_the_gpu_check_runs_on_a_cpu():
    checks = Checks("cpu", [("bag", "masked")], trials=4)
    assert checks.graph_against_eager() == "3 cases differ by 0.0e+00 at most"
    assert checks.alone_against_beside_others() == "1 cases differ by 0.0e+00 at most"
    assert "3 cases" in checks.bf16_against_fp32() and "4 trials" in checks.memory_stays_flat()


def test_the_other_pairs_are_refused_with_a_reason(datasets):
    reasons = {
        (model, pretext): conflict(TINY.replace(model=model, pretext=pretext), datasets)
        for model in MODELS
        for pretext in PRETEXTS
    }
    assert {pair for pair, reason in reasons.items() if not reason} == set(PAIRS)
    assert "reads from left to right only, and bert sees both sides" in reasons["bert", "causal"]
    assert "ignores the order" in reasons["bag", "reorder"]
