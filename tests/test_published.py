"""Published networks against their own library, and from search to prediction."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import tune_ssl
from tests.helpers import CPU, SMALL, build_task, curves, loss_of, pair_of, run_group, train, training_of
from tests.networks import SIGHTS, WORDS, declare, publish
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tests.without_ray import run_in_this_process
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.errors import InputError
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.conflicts import conflict
from tune_ssl.training.learner import Learner
from tune_ssl.training.loaders import BatchLoader, features_of


def prepared(datasets, **settings):
    settings = Settings(**SMALL | {"pretrained": "Net", "lr": 0.01} | settings)
    return settings, Datasets(datasets.corpus).for_settings(settings)


@pytest.mark.parametrize("kind", SIGHTS)
def test_features_equal_the_library_s_own_and_the_step_can_be_replayed(datasets, kind):
    network, _ = publish(kind)
    causal = SIGHTS[kind] == "forwards"
    settings, dataset = prepared(datasets, pretext="causal" if causal else "masked", pretrain_epochs=1, epochs=1)
    pair = pair_of(settings, dataset, CPU)
    encoder, loader = (
        build_task(pair.pretrain, dataset).encoder.eval(),
        BatchLoader(dataset.labeled.train[:6], 6, torch.device("cpu")),
    )
    loader.begin(np.arange(6), 0)
    batch = loader.next_batch().batch
    known = dataset.parts.architecture
    assert len(known.opening + known.closing) == (0 if causal else 2)
    for features, row, length in zip(encoder(batch), batch.tokens, batch.lengths, strict=True):
        numbers = [*known.opening, *(row[:length] - 4).tolist(), *known.closing]
        states = network.base_model(torch.tensor([numbers])).last_hidden_state[0]
        torch.testing.assert_close(features, states[-1] if causal else states.mean(0), atol=1e-5, rtol=1e-4)
    layered = [each for layer in encoder.layers() for each in layer]
    assert len(encoder.layers()) == 3 and set(layered) == set(encoder.network.parameters())
    if not known.takes_own_mask:
        assert kind == "modernbert"  # With a sliding window, the library makes the mask, and reads on the host.
        return
    replayed, eager = (
        train(training_of(pair.pretrain, dataset, executor())) for executor in (ReplayExecutor, FixedShapeExecutor)
    )
    assert replayed.epochs == eager.epochs


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("kind", SIGHTS)
def test_further_pretraining_starts_from_the_published_head_s_own_guesses(datasets, monkeypatch, kind, tied):
    activations = {"hidden_act": "relu", "activation": "relu"}
    network, _ = publish(kind, tie_word_embeddings=tied, initializer_range=0.5, **activations)
    causal = SIGHTS[kind] == "forwards"
    settings, dataset = prepared(datasets, pretext="causal" if causal else "masked", pretrain_epochs=1)
    task, numbers = build_task(pair_of(settings, dataset, CPU).pretrain, dataset), torch.tensor([[0, 7, 9, 8, 2]])
    monkeypatch.setattr("tune_ssl.models.words.scores_by_row", lambda logits, *_: logits)
    head, states = task.head if causal else task.head.words, network.base_model(numbers).last_hidden_state[0]
    ours = head(task.encoder, states, None, None, None)[:, : len(dataset.vocabulary)].softmax(1)
    torch.testing.assert_close(ours[:, 4:], network(numbers).logits[0, :, : len(WORDS)].softmax(1))


def test_a_checkpoint_without_a_head_first_fits_one_and_leaves_the_encoder_alone(datasets):
    network, _ = publish("bert")
    assert pair_of(*prepared(datasets, pretrain_epochs=1), CPU).pretrain.parent is None
    network.base_model.save_pretrained("Net")
    settings, dataset = prepared(datasets, pretrain_epochs=1, pretrain_lr=1e-30, pretrain_batch_size=16)
    (outcome,) = run_group(settings, dataset, "cache")
    head, pretraining = curves(outcome)["pretrain_head"], curves(outcome)["pretrain"]
    assert head[0].train_loss > head[-1].train_loss
    assert head[-1].validation_loss == pytest.approx(pretraining[0].validation_loss)
    assert outcome.scores()["ssl_performance"] == 0


def test_the_declared_pooling_normalization_and_prefix_are_used(datasets):
    network, tokenizer = publish("bert")
    declare("cls_token", prefix="the price ")
    settings, dataset = prepared(datasets)
    encoder = build_task(pair_of(settings, dataset, CPU).finetune, dataset).encoder.eval()
    (ours,) = features_of(encoder, dataset.labeled.train[:1], torch.device("cpu")).detach()
    text = tokenizer(f"the price {datasets.corpus.train.texts[0]}", return_tensors="pt")
    theirs = network.base_model(text.input_ids).last_hidden_state[0, 0].detach()
    torch.testing.assert_close(ours / ours.norm(), theirs / theirs.norm(), atol=1e-5, rtol=1e-4)
    declare("max_tokens")
    with pytest.raises(InputError, match="pooling max_tokens"):
        prepared(datasets)


@pytest.mark.parametrize("kind", ["bert", "mpnet", "gpt2"])
def test_its_own_dropout_is_on_and_drawn_by_the_stage(datasets, kind):
    publish(kind)
    settings, dataset = prepared(datasets, dropout=0)
    encoder = build_task(pair_of(settings, dataset, CPU).finetune, dataset).encoder.train()
    loader, before, seen = BatchLoader(dataset.labeled.train[:6], 6, torch.device("cpu")), torch.get_rng_state(), []
    for seed in 0, 0, 1:
        loader.begin(np.arange(6), seed)
        seen.append(encoder(loader.next_batch().batch))
    assert torch.equal(seen[0], seen[1]) and not torch.equal(seen[0], seen[2])
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("more", [{}, {"freeze": "encoder"}, {"layer_lr_decay": 0.5, "warmup": 0.1}])
def test_with_no_use_of_unlabeled_text_the_gain_over_published_weights_is_exactly_zero(datasets, more):
    publish("bert")
    (none,) = run_group(*prepared(datasets, baseline="published", **more), "cache")
    # A pretraining too slow to move a weight takes the long way, and has that baseline by default.
    (idle,) = run_group(*prepared(datasets, pretrain_epochs=1, pretrain_lr=1e-30, **more), "another")
    assert none.scores()["ssl_performance"] == idle.scores()["ssl_performance"] == 0
    assert curves(idle)["finetune"] == curves(none)["supervised"]


def test_frozen_features_are_computed_once_for_all_arms_seeds_and_rates(datasets, monkeypatch):
    publish("bert")
    calls, features = [], Learner.features
    monkeypatch.setattr(
        Learner, "features", lambda self, texts: calls.append(type(self.task.encoder).__name__) or features(self, texts)
    )
    for lr in 0.01, 0.02:
        run_group(*prepared(datasets, freeze="encoder", self_training=1, self_training_size=50, lr=lr), "cache", (0, 1))
    assert calls.count("Published") == 2  # The labeled texts, and the unlabeled ones.
    run_group(
        *prepared(datasets, freeze="encoder", self_training=1, self_training_size=50, labels_per_class=5), "cache"
    )
    assert calls.count("Published") == 3


def test_one_supervised_stage_serves_any_further_pretraining(datasets):
    publish("bert")
    variants = (
        {"baseline": "published"},
        {"pretrain_epochs": 1},
        {"pretrain_epochs": 1, "window": 40, "pretrain_on": "both", "windowing": "adjacent"},
    )
    assert len({pair_of(*prepared(datasets, **each), CPU).supervised.key for each in variants}) == 1


def test_the_supervised_arm_has_random_weights_and_stages_are_repeatable(datasets):
    network, _ = publish("bert")
    settings, dataset = prepared(datasets)
    supervised, finetune = (build_task(stage, dataset) for stage in pair_of(settings, dataset, CPU).stages)
    published = network.get_input_embeddings().weight
    assert torch.equal(finetune.encoder.network.get_input_embeddings().weight, published)
    assert not torch.equal(supervised.encoder.network.get_input_embeddings().weight, published)
    assert torch.equal(supervised.output.weight, finetune.output.weight)
    assert curves(run_group(settings, dataset, "one", parallel_stages=2)[0]) == curves(
        run_group(settings, dataset, "other")[0]
    )


def test_search_confirm_export_and_predict(shared_ray, monkeypatch):
    publish("gpt2")
    more = {"pretext": "causal", "pretrain_epochs": 1, "freeze": "encoder", "self_training": 1}
    chosen = SMALL | {"pretrained": "Net", "lr": 0.01, "dropout": 0.1} | more
    study = tune_ssl.search("lr_dropout", data="demo", seeds=2, set=chosen | {"self_training_size": 50}, quiet=True)
    run_in_this_process(monkeypatch)
    assert study.trials[["model", "status"]].to_numpy().tolist() == [["published", "completed"]] * 2
    assert study.comparisons.configuration.tolist() == ["published pretrained=Net"]
    assert set(study.trials.baseline) == {"published"} and "against the same published start" in " ".join(
        study.findings
    )
    assert set(study.epochs.stage) == {"supervised", "pretrain", "finetune", "self_training"}
    confirmed = tune_ssl.confirm(study, seeds=1, quiet=True).confirmation.set_index("arm").validation_loss
    assert confirmed["ssl"] != confirmed["supervised"]
    folders = {arm: tune_ssl.export(study, arm, arm=arm, quiet=True) for arm in confirmed.index}
    for saved_as, file in ("onnx", "model.onnx"), ("transformers", "model.safetensors"):
        folder = tune_ssl.export(study, "other", arm="ssl", format=saved_as, quiet=True)
        assert [each.name for each in folder.glob("model.*")] == [file]
    with pytest.raises(InputError, match="exported for another library"):
        tune_ssl.load("other")
    shutil.rmtree("Net")
    validation = demo_corpus().validation
    for arm, folder in folders.items():
        model = tune_ssl.load(folder)
        assert loss_of(model, validation) == pytest.approx(confirmed[arm], abs=1e-4)
    assert model.predict(["rain " * 500, "[MASK]", " "]).label.notna().tolist() == [True, True, False]


def test_no_code_from_the_folder_or_the_hub_runs(datasets, monkeypatch):
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **options: Path("ran").touch())
    publish("bert")
    Path("Net/own.py").write_text("open('ran', 'w')")
    naming = {"auto_map": {"AutoModel": "own.Model", "AutoConfig": "own.Config", "AutoTokenizer": ["own.T", "own.T"]}}
    kernel = {"attn_implementation": "someone/kernel", "_attn_implementation_internal": "someone/kernel"}
    for file, more in ("config.json", naming | kernel), ("tokenizer_config.json", naming):
        Path("Net", file).write_text(json.dumps(json.loads(Path("Net", file).read_text()) | more))
    assert run_group(*prepared(datasets), "cache")[0].scores()["ssl_performance"] != 0
    Path("Net/config.json").write_text(json.dumps({"model_type": "own"} | naming))
    with pytest.raises(InputError, match="of the kind 'own'"):
        prepared(datasets)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("Net/model.safetensors").rename("Net/pytorch_model.bin"), "other formats can run code"),
        (lambda: Path("Net/model.safetensors").write_bytes(b"half"), "can't be read"),
        (lambda: [file.unlink() for file in Path("Net").glob("tok*")], "tokenizer"),
        (lambda: (publish("gpt2", "other"), shutil.copy("other/model.safetensors", "Net")), "weights lack"),
        (lambda: shutil.rmtree("Net"), "no such folder, and the Hugging Face Hub didn't serve it"),
    ],
)
def test_a_spoiled_folder_is_explained(datasets, spoil, message):
    publish("bert")
    spoil()
    with pytest.raises(InputError, match=f"pretrained=Net.*{message}"):
        prepared(datasets)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"pretrain_epochs": 1}, "needs a mask token"),
        ({"pretrain_epochs": 1, "pretext": "glove"}, "would replace the word vectors"),
        ({"pretrain_epochs": 1, "pretext": "bilm"}, "Net reads from left to right only"),
        ({"max_length": 200}, "138 tokens at most"),
        ({"vectors": "v.txt"}, "its own word vectors"),
    ],
)
def test_what_a_published_network_can_t_do_is_refused(datasets, settings, reason):
    publish("gpt2")
    assert reason in conflict(Settings(pretrained="Net", **settings), Datasets(datasets.corpus))


def test_a_gated_model_s_error_names_the_token(monkeypatch):
    monkeypatch.setattr("tune_ssl.imported.checkpoint.hub_obstacle", lambda *_: "401 Client Error")
    with pytest.raises(InputError, match="set HF_TOKEN"):
        tune_ssl.plan({"fixed": {"pretrained": "someone/gated"}}, data="demo")
