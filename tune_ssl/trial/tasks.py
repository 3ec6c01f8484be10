"""The network that a stage trains, with its initial weights."""

from collections.abc import Mapping

import torch
from torch import Tensor

from tune_ssl.catalog import MODELS
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.hashing import derive_seed
from tune_ssl.imported.code import Code
from tune_ssl.models.base import Encoder, Shape, Task
from tune_ssl.models.classifier import Classifier
from tune_ssl.models.published import Published
from tune_ssl.models.words import TiedHead
from tune_ssl.pretexts.base import Brief
from tune_ssl.trial.classes import encoder_class, pretext_class
from tune_ssl.trial.stages import Network, Stage


def build_encoder(network: Network, vocabulary_size: int, width: int, own: Code | None) -> Encoder:
    sizes = network.embedding_size, network.hidden_size, network.dropout, network.layers
    return encoder_class(network.model, own)(Shape(vocabulary_size, width, *sizes, network.architecture))


def build_task(stage: Stage, dataset: Dataset, pretrained: Mapping[str, Tensor] | None = None) -> Task:
    """For one seed, all three stages get the same encoder, and both labeled ones the same classifier.

    `pretrained` is what the stage's `start` has kept.
    """
    parts = dataset.parts
    loaded = (
        {name: torch.tensor(array) for name, array in parts.weights.arrays.items()}
        if stage.weights and parts.weights
        else {}
    )
    # Layers draw their initial values from the CPU's global generator, which is left as it was found.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(stage.schedule.seed, "weights"))
        encoder = build_encoder(stage.network, len(dataset.vocabulary), dataset.width, parts.encoder)
        if loaded and not isinstance(encoder, Published):
            encoder.vectors.table.weight.detach().copy_(encoder.vectors.table_with(loaded["words"], loaded["vectors"]))
        if stage.pretext:
            brief = Brief(stage.pretext, dataset.unlabeled.train, dataset.vocabulary)
            task: Task = pretext_class(stage.pretext.name, parts.pretext)(encoder, brief)
        else:
            task = Classifier(encoder, len(dataset.classes))
    if loaded and isinstance(encoder, Published):
        is_its_own = stage.pretext and stage.pretext.name == encoder.architecture.pretext
        encoder.load(
            loaded, next(each for each in task.modules() if isinstance(each, TiedHead)) if is_its_own else None
        )
    if pretrained:
        encoder.load_state_dict(pretrained)
    if not stage.pretext and stage.network.model in MODELS:
        encoder.vectors.narrow_to(torch.tensor(dataset.labeled_words))
    return task
