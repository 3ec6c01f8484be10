"""What defines each method."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.batches import SHAPE, batch_of, encoder_of, pretext_of
from tests.helpers import CPU, TINY, pair_of, run_group, train, training_of
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tune_ssl.corpus.demo import TOPICS
from tune_ssl.corpus.tokenizing import MASK, PAD
from tune_ssl.pretexts.skipgram import subsampled
from tune_ssl.pretexts.weighting import PRIOR_NEIGHBOURS, informativeness
from tune_ssl.pretexts.word_pairs import Band
from tune_ssl.spec.catalog import MODELS, PRESETS
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.conflicts import conflict

DISTINCT = torch.arange(10, 18)[None]


@pytest.mark.parametrize(
    ("model", "pretext"), [("gru", "causal"), ("lstm", "causal"), ("gpt", "causal"), ("elmo", "bilm")]
)
def test_a_language_model_never_sees_its_target(model, pretext):
    task = pretext_of(pretext, encoder_of(model, layers=2))
    states, targets, _ = task.guesses(batch_of([8], tokens=DISTINCT))
    assert targets.tolist() == [*range(11, 18), *(range(10, 17) if pretext == "bilm" else ())]
    for position in range(8):
        other = task.guesses(batch_of([8], tokens=DISTINCT.index_fill(1, torch.tensor(position), 25)))[0]
        moved = ((other - states).abs().amax(1) > 1e-7).tolist()
        forwards = [position < target for target in range(1, 8)]
        assert moved == forwards + [position > target for target in range(7) if pretext == "bilm"]


def test_masks_are_distinct_fresh_and_in_reading_order():
    task = pretext_of("masked", encoder_of("gru"), masked_tokens=3)
    batch = batch_of([10] * 2000, tokens=torch.arange(10, 20).repeat(2000, 1))
    (masked, targets, _), (again, _, _) = task.hide(batch), task.hide(batch)
    hidden = masked.tokens == MASK
    assert torch.equal(batch.tokens[hidden].view(-1, 3), targets)
    assert np.allclose(hidden.float().mean(0), 0.3, atol=0.04)
    assert not torch.equal(masked.tokens, again.tokens)


def test_masking_chooses_15_percent_and_treats_them_80_10_10():
    task = pretext_of("masked", encoder_of("bert"), mask_rate=0.15, masking="bert")
    batch = batch_of(sorted([*range(7, 13)] * 3000, reverse=True))
    masked, targets, where = task.hide(batch)
    chosen = targets != PAD
    assert chosen.sum() / batch.lengths.sum() == pytest.approx(0.15, abs=0.002)
    assert torch.equal(batch.tokens.gather(1, where)[chosen], targets[chosen])
    shown, by_chance = masked.tokens.gather(1, where)[chosen], 0.1 / (SHAPE.vocabulary_size - MASK - 1)
    assert (shown == MASK).float().mean() == pytest.approx(0.8, abs=0.01)
    assert (shown == targets[chosen]).float().mean() == pytest.approx(0.1 + by_chance, abs=0.01)
    assert (masked.tokens != batch.tokens).sum() == (shown != targets[chosen]).sum() and shown.min() >= MASK


@pytest.mark.parametrize("options", [{"mask_rate": 0.3}, {"masked_tokens": 4}, {"mask_rate": 1.0}])
def test_the_loss_is_on_the_chosen_words_and_on_all_of_them(options):
    task = pretext_of("masked", encoder_of("bert"), **options)
    batch, same = (batch_of([9, 9, 7, 4, 3, 1], spare=1) for _ in range(2))
    masked, targets, where = task.hide(same)
    states = masked.padded(task.encoder.states(masked))
    head = task.head.words
    logits = F.linear(head.project(states), task.encoder.word_table(), head.bias[: SHAPE.vocabulary_size])
    chosen = logits[torch.arange(len(where))[:, None], where]
    plain = F.cross_entropy(chosen.mT, targets, ignore_index=PAD, reduction="none").sum(1) / (targets != PAD).sum(1)
    torch.testing.assert_close(task(batch).loss, plain)


def test_reorder_shuffles_each_text_and_next_word_hides_the_last():
    batch = batch_of([9, 6, 2], spare=2)
    shuffled = pretext_of("reorder", encoder_of("gru")).corrupt(batch).tokens
    assert torch.equal(shuffled.sort().values, batch.tokens.sort().values) and not torch.equal(shuffled, batch.tokens)
    assert torch.equal(shuffled == PAD, batch.tokens == PAD)

    task, seen = pretext_of("next_word", encoder_of("bert")), []
    task.head.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    task(batch_of([8], tokens=DISTINCT))
    assert (seen[1].tokens.tolist(), seen[1].lengths.item(), seen[2].item()) == ([[*range(10, 17), PAD]], 7, 17)


def test_translation_is_learned_from_the_source_text(datasets):
    settings = TINY.replace(
        model="cove", pretext="translate", pretext_size=2000, pretrain_epochs=8, lr=0.02, hidden_size=32
    )
    dataset = datasets.for_settings(settings)
    history = train(training_of(pair_of(settings, dataset, CPU).pretrain, dataset))
    # Without the source, the best guess is one of a topic's three words, and is right for under a quarter.
    assert history.epochs[-1].validation_accuracy > 0.4


def fine_tuning(datasets, executor=None, **settings):
    dataset = datasets.for_settings(TINY)
    return training_of(pair_of(TINY.replace(pretrain_epochs=0, **settings), dataset, CPU).finetune, dataset, executor)


def steps_by_layer(training):
    """How far one more epoch moves each layer at most, from the embedding up to the classifier."""
    layers = [*training.learners[0].task.encoder.layers(), list(training.learners[0].task.output.parameters())]
    before = [[each.detach().clone() for each in layer] for layer in layers]
    train(training, 1)
    return [
        max((new - old).abs().max().item() for new, old in zip(*pair, strict=True))
        for pair in zip(layers, before, strict=True)
    ]


@pytest.mark.parametrize("executor", [FixedShapeExecutor, ReplayExecutor])
def test_layers_thaw_from_the_top_and_patience_waits_for_them(datasets, executor):
    training = fine_tuning(
        datasets, executor(), model="lstm", layers=2, unfreeze_every=2, epochs=50, patience=1, lr=0.5
    )
    moving = [[step > 0 for step in steps_by_layer(training)] for _ in range(7)]
    assert moving == [[False] * frozen + [True] * (4 - frozen) for frozen in (3, 3, 2, 2, 1, 1, 0)]


@pytest.mark.parametrize("model", MODELS)
def test_frozen_layers_stay_fixed(datasets, model):
    *encoder, classifier = steps_by_layer(fine_tuning(datasets, model=model, layers=2, freeze="encoder"))
    assert not any(encoder) and classifier
    embedding, *others = steps_by_layer(fine_tuning(datasets, model=model, layers=2, freeze="embedding"))
    assert not embedding and all(others)


@pytest.mark.parametrize("model", MODELS)
def test_each_layer_has_its_own_rate(datasets, model):
    # Adam's first step is as long as its learning rate.
    steps = steps_by_layer(fine_tuning(datasets, model=model, layers=2, layer_lr_decay=0.5, batch_size=1000))
    assert steps == pytest.approx([TINY.lr * 0.5**depth for depth in reversed(range(len(steps)))], rel=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_every_parameter_is_in_one_layer_but_for_the_readers(model):
    encoder = encoder_of(model, layers=3)
    names = {parameter: name for name, parameter in encoder.named_parameters()}
    layered = [names[parameter] for layer in encoder.layers() for parameter in layer]
    assert sorted(layered) == sorted(name for name in names.values() if not name.startswith(("reader", "mix", "scale")))
    assert layered[0] == "vectors.table.weight" and len(encoder.layers()[0]) == 1


def test_a_thawing_fine_tune_goes_on_from_its_state(datasets):
    whole, first, second = (fine_tuning(datasets, model="gpt", unfreeze_every=2, epochs=6) for _ in range(3))
    train(first, 3)
    second.restore(first.state(), first.history)
    assert train(second).epochs == train(whole).epochs


def test_elmo_s_mix_is_learned_over_a_frozen_encoder(datasets):
    training = fine_tuning(datasets, model="elmo", layers=2, freeze="encoder")
    assert not any(steps_by_layer(training)[:-1])
    encoder = training.learners[0].task.encoder
    assert len(set(encoder.mix.softmax(0).tolist())) == 3 and encoder.scale != 1


@pytest.mark.parametrize("weighting", ["plain", "information"])
@pytest.mark.parametrize("pretext", ["skipgram", "fasttext", "glove"])
def test_word_vectors_put_synonyms_together(datasets, pretext, weighting):
    settings = TINY.replace(pretext=pretext, pretext_size=8000, pretrain_epochs=3, lr=0.03, vector_weighting=weighting)
    dataset = datasets.for_settings(settings)
    training = training_of(pair_of(settings, dataset, CPU).pretrain, dataset)
    before = {name: tensor.clone() for name, tensor in training.learners[0].task.encoder.state_dict().items()}
    train(training)
    after = training.learners[0].kept_weights()
    assert [name for name in before if not torch.equal(before[name], after[name])] == ["vectors.table.weight"]
    table = after["vectors.table.weight"]
    words = [
        [dataset.vocabulary.index(word) for sets in TOPICS.values() for word in sets[side].split()] for side in (0, 1)
    ]
    first, second = (F.normalize(table[each]) for each in words)
    assert ((second @ first.T).argmax(1) // 3).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    if weighting == "information":
        assert table[words[0]].norm(dim=1).min() > 2 * table[dataset.vocabulary.index("the")].norm()


@pytest.mark.parametrize("lengths", [[5, 2], [9] * 40 + [2] * 60])
@pytest.mark.parametrize(("cells", "fixed"), [(0, False), (10**6, False), (10**6, True)])
def test_every_way_to_the_pairs_products_gives_the_plain_ones(monkeypatch, lengths, cells, fixed):
    monkeypatch.setattr("tune_ssl.pretexts.word_pairs.TABLE_CELLS_A_PAIR", cells)
    task = pretext_of("skipgram", encoder_of("bag"), context_words=3)
    task.contexts.detach().normal_()
    bands, weights = task.bands(batch_of(lengths)), (task.centers, task.contexts)
    ours = task.products(bands, fixed).by_pair
    plain = [task.centers[band.tokens] @ task.contexts[band.tokens].mT for band in bands]
    gradients = (torch.autograd.grad(sum(each.sin().mean() for each in side), weights) for side in (ours, plain))
    torch.testing.assert_close((ours, next(gradients)), (plain, next(gradients)))


@pytest.mark.parametrize("fixed", [False, True])
def test_a_common_word_s_gradient_adds_up_in_bf16(fixed):
    task = pretext_of("skipgram", encoder_of("bag"), context_words=3)
    task.centers.detach().fill_(1), task.contexts.detach().fill_(1)
    with torch.autocast("cpu", torch.bfloat16):
        (products,) = task.products(task.bands(batch_of([2] * 1024, tokens=torch.full((1024, 2), 9))), fixed).by_pair
    assert {each[9, 0].item() for each in torch.autograd.grad(products.sum(), (task.centers, task.contexts))} == {4096}


def test_a_subsample_keeps_each_pair_s_weight_on_average():
    weights, rows = torch.tensor([1.0, 0.05, 0.6, 0.1, 0.3, 0.05, 0.2, 0.0]), 200_000
    band = Band(torch.arange(8).expand(rows, 8), torch.arange(8)[None], weights.expand(rows, 8))
    fewer = subsampled(band, 0.5, torch.Generator().manual_seed(0))
    pairs = (fewer.tokens[:, :, None] * 8 + fewer.tokens[:, None]).flatten()
    means = pairs.bincount(fewer.pair_weights(3).flatten().double(), 64).view(8, 8) / rows
    assert fewer.tokens.shape == (rows, 4)
    torch.testing.assert_close(means.float(), band.pair_weights(3)[0], atol=1e-3, rtol=0.05)


def test_an_epoch_of_glove_sums_to_its_objective():
    batch = batch_of([9, 9, 8, 5, 2] * 1)
    task = pretext_of("glove", encoder_of("bag"), batch.tokens.numpy(), context_words=2)
    for parameter in task.contexts, task.biases:
        torch.nn.init.normal_(parameter)
    counts = torch.zeros(SHAPE.vocabulary_size, SHAPE.vocabulary_size)
    for row, length in zip(batch.tokens, batch.lengths, strict=True):
        for one in range(length):
            for other in range(max(0, one - 2), min(length, one + 3)):
                counts[row[one], row[other]] += one != other
    weights = (counts / 100) ** 0.75
    errors = task.centers @ task.contexts.T + task.biases[:, :1] + task.biases[:, 1] - counts.clamp(min=1).log()
    torch.testing.assert_close(task(batch).loss.mean(), (weights * errors**2).sum() / weights.sum())

    dense = counts.numpy().astype(float)[:, counts.sum(0) > 0]
    usual = dense.sum(0) / dense.sum()
    shares = (dense + PRIOR_NEIGHBOURS * usual) / (dense.sum(1, keepdims=True) + PRIOR_NEIGHBOURS)
    np.testing.assert_allclose(informativeness(task.pair_counts), (shares * np.log(shares / usual)).sum(1), atol=1e-6)


def test_fasttext_shares_between_like_spellings():
    words = [f"<{number}>" for number in range(4)] + ["transfer", "transfers", "card"]
    task = pretext_of("fasttext", encoder_of("bag", vocabulary_size=7), np.array([[4, 5, 6]]), words, context_words=1)
    torch.nn.init.normal_(task.run_vectors)
    transfer, transfers, card = F.normalize(task.learned(torch.tensor([4, 5, 6])))
    assert transfer @ transfers > 0.99 > transfer @ card


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_its_parts_and_runs(datasets, preset):
    settings = Settings(preset=preset, **{name: value for name, value in TINY if name in TINY.model_fields_set})
    assert {name: getattr(settings, name) for name in PRESETS[preset]} == PRESETS[preset]
    assert Settings(preset=preset, layers=7).layers == 7 and not conflict(settings, datasets)
    assert run_group(settings, datasets.for_settings(settings), "cache")[0].scores()["ssl_performance"] != 0


def test_the_class_token_is_what_bert_s_classifier_reads():
    encoder, batch = encoder_of("bert"), batch_of([5, 3])
    reversed_words = replace(batch, tokens=batch.tokens.index_copy(1, torch.tensor([0, 1]), batch.tokens[:, [1, 0]]))
    assert not torch.allclose(encoder(batch), encoder(reversed_words))
    assert encoder.states(batch).shape == (8, SHAPE.hidden_size)
