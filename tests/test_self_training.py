"""Self-training, schedules, and what a verdict says of its baseline."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

import tune_ssl
from tests.helpers import CPU, TINY, curves, pair_of, run_group, train, training_of
from tests.made_up import scored_study
from tests.networks import publish
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tests.test_folds import BAG, corpus_of, demo_rows
from tests.test_own_data import tickets
from tests.test_verdicts import with_lead
from tune_ssl import Settings
from tune_ssl.corpus import language
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.examples import Examples
from tune_ssl.stages.conflicts import conflict
from tune_ssl.training import guessing
from tune_ssl.training.adam import Adam
from tune_ssl.training.config import TrainConfig
from tune_ssl.training.schedule import Schedule
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState


def test_self_training_alone_finds_the_demo_s_planted_gain(datasets):
    settings = Settings(**BAG | {"pretext_size": 3000}, pretrain_epochs=0, self_training=2, self_training_size=300)
    (result,) = run_group(settings, datasets.for_settings(settings), "cache")
    assert result.scores()["ssl_accuracy"] > result.scores()["supervised_accuracy"] + 0.05
    assert np.allclose(curves(result)["finetune"], curves(result)["supervised"], atol=1e-5)
    assert set(result.predictions) == {"self_training_2", "supervised"}


@pytest.mark.parametrize("start", [{"pretrained": "Net", "freeze": "encoder"}, {}])
def test_no_fold_guesses_at_a_text_that_it_scores_or_has_the_label_of(start):
    publish("bert")
    table = demo_rows(slice(80))
    settings = Settings(**BAG | start, pretrain_epochs=0, self_training=1, labels_per_class=3)
    datasets = Datasets(corpus_of(table, folds=2, unlabeled=[list(table.text)]))
    dataset = datasets.for_settings(settings)
    for fold, texts, its in zip(
        datasets.corpus.folds, datasets.texts_to_guess(settings)[1:], dataset.folds, strict=True
    ):
        assert set(texts) == set(fold.train.texts) - set(fold.train.limited(3).texts)
        assert len(its.to_guess.train) == len(texts) == 40 - 12
    assert len(run_group(settings, dataset, "cache")[0].predictions["self_training"].loss) == 80
    assert "needs at least 10 texts" in conflict(settings.replace(labels_per_class=None), datasets)


def test_guesses_are_smoothed_over_near_texts_and_keep_unequal_classes_unequal():
    torch.manual_seed(0)
    truth = torch.tensor([0] * 360 + [1] * 30 + [2] * 10)
    features, known = 5 * F.one_hot(truth, 8) + torch.randn(400, 8), 5 * torch.eye(3, 8)
    own = (2.5 * F.one_hot(truth) + 1.2 * torch.randn(400, 3)).softmax(1)
    wordless = Examples.unlabeled(np.ones((400, 1), np.int32))
    spread = guessing.smoothed(own, torch.eye(3), *guessing.neighbors(features, known, wordless, wordless[:3]))
    guessed = guessing.balanced(F.normalize(spread.square(), 1), own.mean(0)).argmax(1)
    assert (own.argmax(1) == truth).float().mean() < 0.92 and (guessed == truth).float().mean() > 0.95
    assert guessed.bincount()[0] > 330


@pytest.mark.parametrize("shape", ["constant", "linear", "cosine"])
def test_schedule_decay_and_clipping_are_those_of_torch_and_transformers(shape):
    torch.manual_seed(0)
    ours = [torch.randn(size, requires_grad=True) for size in ((3, 3), (3,))]
    theirs = [each.detach().clone().requires_grad_() for each in ours]
    config = TrainConfig(0.1, 1, 4, None, "mean", 0, warmup=0.25, lr_schedule=shape, scheduled_epochs=4)
    adam, schedule = Adam(ours, 0.5, 0.7), Schedule(config, 3, torch.device("cpu"))
    stock = torch.optim.AdamW(
        [{"params": theirs[:1]}, {"params": theirs[1:], "weight_decay": 0}], 0.1, weight_decay=0.5
    )
    rates = transformers.get_scheduler(shape.replace("constant", "constant_with_warmup"), stock, 3, 12)
    for step in range(12):
        adam.minimize(
            step * (ours[0] @ ours[1]).square().sum() + ours[1].sum(), dict.fromkeys(ours, 0.1), schedule.next_factor()
        )
        stock.zero_grad()
        (step * (theirs[0] @ theirs[1]).square().sum() + theirs[1].sum()).backward()
        torch.nn.utils.clip_grad_norm_(theirs, 0.7)
        stock.step()
        rates.step()
    torch.testing.assert_close(ours, theirs)


def test_a_schedule_survives_a_graph_and_a_checkpoint_and_shares_none_with_a_longer_run(dataset):
    settings = TINY.replace(lr_schedule="linear", warmup=2, weight_decay=0.1, clip_norm=0.5, epochs=3)
    stage = pair_of(settings, dataset, CPU).pretrain
    replayed, eager = (
        train(training_of(stage, dataset, each())).epochs for each in (ReplayExecutor, FixedShapeExecutor)
    )
    assert replayed == eager
    first, second = training_of(stage, dataset, FixedShapeExecutor()), training_of(stage, dataset, FixedShapeExecutor())
    train(first, 1)
    second.restore(first.state(), first.history)
    assert train(second).epochs == eager
    for schedule, shares in ("linear", False), ("constant", True):
        short, long = (pair_of(settings.replace(lr_schedule=schedule, epochs=each), dataset, CPU) for each in (3, 9))
        assert (short.pretrain.checkpoint_key == long.pretrain.checkpoint_key) == shares


def test_gains_over_two_baselines_are_judged_apart():
    space = {"fixed": {"pretrained": "Net", "pretrain_epochs": 1}, "axes": {"baseline": ["published", "random"]}}
    plain = with_lead(lambda _: -0.5)

    def predictions(settings, arm):
        made = plain(settings, arm)
        is_random = arm == "supervised" and settings.baseline == "random"
        return replace(made, predicted=1 - made.label, loss=made.loss * 0 + 2) if is_random else made

    study = scored_study(space, predictions)
    assert dict(study.comparisons[["baseline", "verdict"]].to_numpy()) == {"published": "hurts", "random": "helps"}
    said = " ".join(study.findings)
    assert "Pretraining hurts, against the same published start." in said and "against random weights" in said
    assert study.importance.empty and study.best_network.condition.baseline == "published"


@pytest.mark.parametrize(
    ("texts", "names"),
    [
        (["Where is my card?", "The fee was too high"], [language.ENGLISH]),
        (["Où est ma carte ?", "我的卡在哪里"], [language.MULTILINGUAL]),
        (["Waar is mijn kaart", "red running shoes"], [language.ENGLISH, language.MULTILINGUAL]),
    ],
)
def test_the_encoder_suits_the_language(texts, names):
    assert list(language.encoders_for(texts)) == names


def test_starter_fits_its_encoder_to_the_texts_and_goes_on_without_one():
    def state():
        return SearchState(
            Request.of("starter", {"labeled": table, "unlabeled": [[f"it {n} {n} a b" for n in range(99)]]})
        )

    table = tickets(a=20, b=20).assign(text=lambda rows: "the " * 135 + rows.text)
    assert [each.settings.model for each in state().configurations] == ["bag"]
    assert "Searching without a published encoder" in state().notes()[-1]
    publish("bert", language.ENGLISH)
    frozen = [each.settings for each in state().configurations if each.settings.pretrained == language.ENGLISH]
    assert [(each.self_training, each.max_length) for each in frozen] == [(0, 136), (1, 136)]
    assert frozen[1].self_training_size == 2000


def test_without_unlabeled_texts_confirm_still_tests_the_network_that_export_saves(no_ray):
    publish("bert", hidden_size=64)
    scratch = {"fixed": BAG | {"lr": 1e-9, "pretrain_epochs": 1}}
    frozen = {"fixed": {"pretrained": "Net", "freeze": "encoder", "baseline": "published", "lr": 0.1, "epochs": 20}}
    data = {"labeled": demo_rows(slice(120)), "test": demo_rows(slice(120, 200)), "folds": 2, "quiet": True}
    study = tune_ssl.search({"include": [scratch, frozen]}, seeds=2, **data)
    confirmed = tune_ssl.confirm(study, seeds=1, **data)
    assert "The best network is neither: the supervised arm of published" in " ".join(confirmed.findings)
    model = tune_ssl.load(tune_ssl.export(study, "model", arm="supervised", **data))
    accuracy = model.evaluate(data["test"].text, data["test"].label)["accuracy"]
    assert accuracy == confirmed.confirmation.set_index("arm").test_accuracy["best"]


def test_starter_goes_on_without_pretraining_where_the_unlabeled_text_is_too_little():
    publish("bert", language.ENGLISH)
    state = SearchState(
        Request.of("starter", {"labeled": tickets(a=20, b=20), "unlabeled": [["a b"]], "folds": "none"})
    )
    assert [each.settings.model for each in state.configurations] == ["published"]
    assert "Searching without pretraining" in state.notes()[-1]
