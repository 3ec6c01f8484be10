from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import CPU, RAGGED, TINY, in_precision, pair_of, train, training_of
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tune_ssl.spec.catalog import MODELS
from tune_ssl.training.adam import Adam
from tune_ssl.training.config import Epoch, History, TrainConfig
from tune_ssl.training.graphs import CaptureError
from tune_ssl.training.loaders import MOST_SHAPES
from tune_ssl.training.shapes import choose_shapes, smallest_fitting

every_stage = pytest.mark.parametrize(
    ("model", "name"), [(model, name) for model in MODELS for name in ("supervised", "pretrain")]
)


def stage_of(dataset, model="gru", name="supervised", precision="fp32", **settings):
    return in_precision(getattr(pair_of(TINY.replace(model=model, **settings), dataset, CPU), name), precision)


@every_stage
def test_the_loss_falls_and_bf16_stays_close_to_fp32(dataset, model, name):
    exact, rounded = (
        train(training_of(stage_of(dataset, model, name, precision, epochs=4), dataset))
        for precision in ("fp32", "bf16")
    )
    assert exact.epochs[-1].train_loss < exact.epochs[0].train_loss
    assert rounded.epochs != exact.epochs
    np.testing.assert_allclose(np.array(rounded.epochs)[:, :2], np.array(exact.epochs)[:, :2], rtol=0.02)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@every_stage
def test_the_gpu_s_step_can_be_recorded_and_replayed_and_never_reads_a_value_on_the_host(
    dataset, model, name, precision
):
    stage = stage_of(dataset, model, name, precision)
    assert (
        train(training_of(stage, dataset, ReplayExecutor())).epochs
        == train(training_of(stage, dataset, FixedShapeExecutor())).epochs
    )


def test_a_step_whose_replay_would_differ_runs_eagerly(datasets, caplog):
    dataset = datasets.for_settings(settings := TINY.replace(model="tests.host_reading:Alternating"))
    stage = pair_of(settings, dataset, CPU).supervised
    replayed = train(training_of(stage, dataset, ReplayExecutor()))
    assert "runs eagerly" in caplog.text and "results differ" in caplog.text
    eager = training_of(stage, dataset, FixedShapeExecutor())
    eager.learners[0].task.encoder.calls = 3  # Two steps and a capture.
    assert replayed.epochs == train(eager).epochs


def test_a_step_whose_capture_fails_runs_eagerly(dataset, caplog, monkeypatch):
    def break_off(step):
        step()
        raise CaptureError("on purpose")

    monkeypatch.setattr("tests.replay.recorded", break_off)
    replayed, eager = (
        train(training_of(stage_of(dataset), dataset, each())) for each in (ReplayExecutor, FixedShapeExecutor)
    )
    assert replayed.epochs == eager.epochs and "not as a CUDA graph: on purpose" in caplog.text


def test_small_batches_get_several_shapes_that_change_no_result(datasets):
    settings = RAGGED.replace(
        pretext="causal", dropout=0.0, batch_size=4, epochs=1, max_length=40, pretrain_on="unlabeled"
    )
    stage = pair_of(settings, dataset := datasets.for_settings(settings), CPU).supervised
    replayed = training_of(stage, dataset, ReplayExecutor())
    assert replayed.learners[0]._train.shapes > 2
    np.testing.assert_allclose(train(replayed).epochs, train(training_of(stage, dataset)).epochs, rtol=1e-4)


def test_at_batch_32_shapes_spare_under_three_tenths_of_the_tokens():
    lengths = np.random.RandomState(0).lognormal(2.3, 0.55, (6000, 32)).clip(2, 80).astype(int)
    batches = np.sort(lengths)[:, ::-1]
    shapes = choose_shapes(batches[:2000], batches.max(0), MOST_SHAPES)
    given = shapes[smallest_fitting(shapes, batches)]
    assert (given >= batches).all() and given.sum() < 1.3 * batches.sum() < 0.75 * len(batches) * shapes[-1].sum()


@every_stage
def test_fixed_shapes_change_no_result(dataset, model, name):
    # Without dropout, whose draws follow the shape. Masks do too, so their batches have to be full.
    stage = stage_of(dataset, model, name, dropout=0.0, pretrain_batch_size=80)
    fixed, exact = train(training_of(stage, dataset, FixedShapeExecutor())), train(training_of(stage, dataset))
    np.testing.assert_allclose(fixed.epochs, exact.epochs, rtol=1e-4)


@pytest.mark.parametrize("executor", [None, ReplayExecutor])
@pytest.mark.parametrize("weights", ["last", "best"])
def test_a_stage_goes_on_from_its_state_as_if_never_stopped(dataset, executor, weights):
    stage = stage_of(dataset, "seq2seq", "pretrain", epochs=4, pretrain_weights=weights)
    whole, first, second = (training_of(stage, dataset, executor and executor()) for _ in range(3))
    train(first, 2)
    second.restore(first.state(), first.history)
    assert train(second).epochs == train(whole).epochs
    torch.testing.assert_close(second.learners[0].kept_weights(), whole.learners[0].kept_weights(), atol=0, rtol=0)


def test_best_weights_are_those_of_the_best_epoch(dataset):
    stage = stage_of(dataset, name="pretrain", lr=0.3, epochs=30, patience=3, pretrain_weights="best")
    best = training_of(stage, dataset)
    history = train(best)
    assert len(history.epochs) == history.best_epoch + 3
    shorter = training_of(stage_of(dataset, name="pretrain", lr=0.3, epochs=history.best_epoch), dataset)
    train(shorter)
    torch.testing.assert_close(best.learners[0].kept_weights(), shorter.learners[0].kept_weights(), atol=0, rtol=0)


@pytest.mark.parametrize(("split", "distinct"), [("documents", 1), ("windows", 3)])
def test_validation_masks_stay_fixed_only_by_default(dataset, split, distinct):
    history = train(training_of(stage_of(dataset, name="pretrain", lr=1e-30, epochs=3, pretext_split=split), dataset))
    assert len({epoch.validation_loss for epoch in history.epochs}) == distinct


def test_batch_means_overweights_a_short_last_batch(dataset):
    def losses(**settings):
        return [
            epoch.validation_loss
            for epoch in train(training_of(stage_of(dataset, lr=1e-30, epochs=3, **settings), dataset)).epochs
        ]

    rows = len(dataset.labeled.validation)
    assert losses(validation_score="batch_means", batch_size=rows // 2) == pytest.approx(losses())
    assert len(set(losses(validation_score="batch_means", batch_size=rows - 1))) == 3


def test_patience_counts_epochs_without_a_new_lowest_loss():
    config = TrainConfig(0.1, 1, epochs=9, patience=2, validation_score="mean", seed=0)
    histories = [History([Epoch(0, loss, 0) for loss in [3, 2, 2.5, 1, 1, 1.5][:count]]) for count in range(1, 7)]
    assert [history.is_complete(config) for history in histories] == [False] * 5 + [True]
    assert not histories[-1].is_complete(replace(config, patience=None))


def test_adam_equals_torch_s():
    ours, theirs = (torch.linspace(-1, 1, 12).view(3, 4).clone().requires_grad_() for _ in range(2))
    adam, stock = Adam([ours]), torch.optim.Adam([theirs], 0.1)
    for _ in range(5):
        adam.minimize((ours.T**4).sum(), {ours: 0.1})
        stock.zero_grad()
        (theirs.T**4).sum().backward()
        stock.step()
    torch.testing.assert_close(ours, theirs)


def test_leaving_unused_words_out_of_adam_changes_no_result(datasets):
    dataset = datasets.for_settings(TINY)
    few = replace(dataset, labeled=replace(dataset.labeled, validation=dataset.labeled.train))
    stage = pair_of(TINY.replace(model="bert"), few, CPU).supervised
    narrow, whole = training_of(stage, few), training_of(stage, dataset)
    assert narrow.learners[0].task.encoder.vectors.set_aside > whole.learners[0].task.encoder.vectors.set_aside == 0
    assert [each.train_loss for each in train(narrow).epochs] == pytest.approx(
        [each.train_loss for each in train(whole).epochs]
    )
    torch.testing.assert_close(
        narrow.learners[0].task.output_weights(), whole.learners[0].task.output_weights(), atol=1e-3, rtol=0
    )
