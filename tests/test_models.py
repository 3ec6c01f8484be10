import pkgutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests import twins
from tune_ssl.catalog import MODELS
from tune_ssl.corpus.tokenizing import MASK
from tune_ssl.models.base import Shape
from tune_ssl.models.batch import Batch, Packing
from tune_ssl.models.classifier import Classifier
from tune_ssl.models.words import WordVectors, word_loss
from tune_ssl.pretexts.masked import MaskedWords

SHAPE = Shape(vocabulary_size=30, width=12, embedding_size=5, hidden_size=7, dropout=0.0)
LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=8).map(lambda lengths: sorted(lengths, reverse=True))
SPARE = st.integers(0, 3)


def encoder_of(model):
    torch.manual_seed(0)
    return pkgutil.resolve_name(MODELS[model].path)(SHAPE)


def batch_of(lengths, spare=0, tokens=None):
    """With `spare`, every row is packed with that many places too many, as in a CUDA graph."""
    generator, lengths = torch.Generator().manual_seed(1), torch.tensor(lengths)
    if tokens is None:
        tokens = torch.randint(
            MASK + 1, SHAPE.vocabulary_size, (len(lengths), int(lengths[0]) + spare), generator=generator
        )
        tokens = tokens * (torch.arange(tokens.shape[1]) < lengths[:, None])
    packing = Packing.for_lengths(lengths.numpy() + spare, torch.device("cpu"))
    return Batch(tokens, lengths, torch.arange(len(lengths)) % 3, packing, generator)


def assert_same_values_and_gradients(ours, plain, module):
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=1e-4)
    weights, parameters = torch.rand(ours.shape), dict(module.named_parameters())
    gradients = [
        torch.autograd.grad((each * weights).sum(), parameters.values(), materialize_grads=True)
        for each in (ours, plain)
    ]
    torch.testing.assert_close(*(dict(zip(parameters, each, strict=True)) for each in gradients), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("model", twins.FEATURES)
@given(LENGTHS, SPARE)
def test_features_and_gradients_equal_those_of_plain_layers(model, lengths, spare):
    encoder, batch = encoder_of(model), batch_of(lengths, spare)
    assert_same_values_and_gradients(
        encoder(batch), twins.FEATURES[model](encoder, batch.tokens, batch.lengths), encoder
    )


@pytest.mark.parametrize("model", twins.FEATURES)
@given(LENGTHS, SPARE, st.integers(1, 3))
def test_pretext_losses_and_gradients_equal_those_of_plain_layers(model, lengths, spare, count):
    task, batch = MaskedWords(encoder_of(model), count), batch_of(lengths, spare)
    targets = torch.randint(SHAPE.vocabulary_size, (len(lengths), count))
    plain = twins.word_losses(model, task, batch.tokens, batch.lengths, targets)
    assert_same_values_and_gradients(task.head(task.encoder, batch, targets).loss, plain, task)


@pytest.mark.parametrize("model", MODELS)
@given(LENGTHS, SPARE)
def test_a_prediction_does_not_depend_on_its_batch(model, lengths, spare):
    classifier, batch = Classifier(encoder_of(model), 3).eval(), batch_of(lengths, spare)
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


def test_masks_are_distinct_fresh_and_in_reading_order():
    task = MaskedWords(encoder_of("gru"), 3)
    batch = batch_of([10] * 2000, tokens=torch.arange(10, 20).repeat(2000, 1))
    (masked, targets), (again, _) = task.hide(batch), task.hide(batch)
    hidden = masked.tokens == MASK
    assert torch.equal(batch.tokens[hidden].view(-1, 3), targets)
    assert np.allclose(hidden.float().mean(0), 0.3, atol=0.04)
    assert not torch.equal(masked.tokens, again.tokens)


@pytest.mark.parametrize("rate", [0.2, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    vectors = WordVectors(Shape(30, 12, 5, 7, rate))
    tokens, generator = torch.full((20_001,), 9), torch.Generator().manual_seed(0)
    scales = (vectors(tokens, generator) / vectors.table(tokens)).detach()
    assert np.allclose((scales == 0).float().mean(0), rate, atol=0.01)
    assert np.allclose(scales[scales != 0], 1 / (1 - rate), rtol=1e-3)
    assert torch.equal(vectors.eval()(tokens, generator), vectors.table(tokens))
