"""The network that a stage trains, with its initial weights."""

import pkgutil

import torch

from tune_ssl.catalog import MODELS, PRETEXTS
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.hashing import derive_seed
from tune_ssl.models.base import Encoder, Shape, Task
from tune_ssl.models.classifier import Classifier
from tune_ssl.trial.stages import Network, Stage


def build_encoder(network: Network, vocabulary_size: int, width: int) -> Encoder:
    shape = Shape(vocabulary_size, width, network.embedding_size, network.hidden_size, network.dropout)
    return pkgutil.resolve_name(MODELS[network.model].path)(shape)


def build_task(stage: Stage, dataset: Dataset) -> Task:
    """For one seed, all three stages get the same encoder, and both labeled ones the same classifier."""
    # Layers draw their initial values from the CPU's global generator, which is left as it was found.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(stage.schedule.seed, "weights"))
        encoder = build_encoder(stage.network, len(dataset.vocabulary), dataset.width)
        if stage.pretext:
            return pkgutil.resolve_name(PRETEXTS[stage.pretext.name])(encoder, stage.pretext.masked_tokens)
        return Classifier(encoder, len(dataset.classes))
