"""Small networks and batches, built without a corpus."""

from dataclasses import replace

import numpy as np
import torch

from tune_ssl.corpus.examples import Examples
from tune_ssl.corpus.tokenizing import MASK
from tune_ssl.models.base import Shape
from tune_ssl.models.batch import Batch, Packing
from tune_ssl.pretexts.base import Brief
from tune_ssl.spec.catalog import PretextOptions
from tune_ssl.stages.classes import encoder_class, pretext_class

SHAPE = Shape(vocabulary_size=30, width=12, embedding_size=5, hidden_size=7, dropout=0.0)


def encoder_of(model, **shape):
    torch.manual_seed(0)
    return encoder_class(model)(replace(SHAPE, **shape))


def pretext_of(name, encoder, windows=None, vocabulary=(), **options):
    examples = Examples.unlabeled(np.ones((1, 2), int) if windows is None else windows)
    return pretext_class(name)(encoder, Brief(PretextOptions(name, **options), examples, vocabulary))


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
