import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests import twins
from tests.batches import SHAPE, batch_of, encoder_of, pretext_of
from tune_ssl.models.batch import CHEAP_PADDING
from tune_ssl.models.classifier import Classifier
from tune_ssl.models.vectors import WordVectors
from tune_ssl.models.words import word_loss
from tune_ssl.spec.catalog import MODELS

LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=8).map(lambda lengths: sorted(lengths, reverse=True))
SPARE = st.integers(0, 3)


def assert_same_values_and_gradients(ours, plain, module):
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=1e-4)
    weights, parameters = torch.rand(ours.shape), dict(module.named_parameters())
    gradients = [
        torch.autograd.grad((each * weights).sum(), parameters.values(), materialize_grads=True)
        for each in (ours, plain)
    ]
    torch.testing.assert_close(*(dict(zip(parameters, each, strict=True)) for each in gradients), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("model", twins.FEATURES)
@given(LENGTHS, SPARE, st.integers(1, 2))
def test_features_and_gradients_equal_those_of_plain_layers(model, lengths, spare, layers):
    encoder, batch = encoder_of(model, layers=layers), batch_of(lengths, spare)
    assert_same_values_and_gradients(
        encoder(batch), twins.FEATURES[model](encoder, batch.tokens, batch.lengths), encoder
    )


@pytest.mark.parametrize("model", ["feedforward", "gru", "seq2seq"])
@given(LENGTHS, SPARE, st.integers(1, 3))
def test_pretext_losses_and_gradients_equal_those_of_plain_layers(model, lengths, spare, count):
    task, batch = pretext_of("masked", encoder_of(model), masked_tokens=count), batch_of(lengths, spare)
    targets = torch.randint(SHAPE.vocabulary_size, (len(lengths), count)) * (
        torch.arange(count) < batch.lengths[:, None]
    )
    plain = twins.word_losses(model, task, batch.tokens, batch.lengths, targets)
    assert_same_values_and_gradients(task.head(task.encoder, batch, targets).loss, plain, task)


@pytest.mark.parametrize("model", MODELS)
@given(LENGTHS, SPARE)
def test_a_prediction_does_not_depend_on_its_batch(model, lengths, spare):
    classifier, batch = Classifier(encoder_of(model, layers=2), 3).eval(), batch_of(lengths, spare)
    alone = [
        classifier.logits(batch_of([length], tokens=batch.tokens[row, None, :length]))
        for row, length in enumerate(lengths)
    ]
    torch.testing.assert_close(classifier.logits(batch), torch.cat(alone))


def test_the_word_loss_stays_exact_where_a_probability_underflows():
    logits, targets = torch.tensor([[0.0, 500.0, -1e30]], requires_grad=True), torch.tensor([0])
    loss = word_loss(logits, targets)
    assert loss.item() == F.cross_entropy(logits, targets).item() == 500
    assert torch.autograd.grad(loss, logits)[0].tolist() == [[-1, 1, 0]]


@given(st.lists(st.integers(1, 200), min_size=1, max_size=40).map(lambda each: sorted(each, reverse=True)), SPARE)
def test_bands_hold_every_word_once_with_little_padding(lengths, spare):
    batch = batch_of(lengths, spare)
    words, bands = batch.packed_tokens, batch.in_bands(batch.packed_tokens)
    assert torch.equal(batch.from_bands(bands) * (words != 0), words)
    assert sum(band.numel() for band in bands) <= 2 * len(words) + CHEAP_PADDING
    torch.testing.assert_close(batch.mean(words[:, None].float())[:, 0], batch.tokens.sum(1) / batch.lengths)
    assert torch.equal(batch.max(words[:, None])[:, 0], batch.tokens.amax(1))


@pytest.mark.parametrize("rate", [0.2, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    vectors = WordVectors(30, 5, rate)
    tokens, generator = torch.full((20_001,), 9), torch.Generator().manual_seed(0)
    scales = (vectors(tokens, generator) / vectors.table(tokens)).detach()
    assert np.allclose((scales == 0).float().mean(0), rate, atol=0.01)
    assert np.allclose(scales[scales != 0], 1 / (1 - rate), rtol=1e-3)
    assert torch.equal(vectors.eval()(tokens, generator), vectors.table(tokens))
