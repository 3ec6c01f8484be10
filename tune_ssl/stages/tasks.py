"""The network that a stage trains, with its initial weights."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.hashing import derive_seed
from tune_ssl.imported.code import Code
from tune_ssl.models.base import Encoder, Shape, Task
from tune_ssl.models.classifier import Classifier
from tune_ssl.models.published import Published
from tune_ssl.models.words import TiedHead
from tune_ssl.pretexts.base import Brief
from tune_ssl.scoring.metrics import balanced_weights
from tune_ssl.spec.catalog import MODELS
from tune_ssl.stages.classes import encoder_class, pretext_class
from tune_ssl.stages.stage import Classification, Network, Pretraining, Stage

Weights = Mapping[str, Tensor] | None


def build_encoder(network: Network, vocabulary_size: int, width: int, own: Code | None) -> Encoder:
    sizes = network.embedding_size, network.hidden_size, network.dropout, network.layers
    return encoder_class(network.model, own)(Shape(vocabulary_size, width, *sizes, network.architecture))


def build_classifier(stage: Classification, dataset: Dataset, encoder_weights: Weights) -> Task:
    classes, weights = len(dataset.classes), None
    if stage.class_weight:
        weights = torch.tensor(balanced_weights(dataset.labeled.train.labels, classes), dtype=torch.float32)
    task = _build(stage, dataset, encoder_weights, lambda encoder: Classifier(encoder, classes, weights))
    if stage.network.model in MODELS:
        task.encoder.vectors.narrow_to(torch.tensor(dataset.labeled_words))
    return task


def build_pretext(stage: Pretraining, dataset: Dataset, encoder_weights: Weights) -> Task:
    pretext = pretext_class(stage.pretext.name, dataset.parts.pretext)
    brief = Brief(stage.pretext, dataset.unlabeled.train, dataset.vocabulary)
    return _build(stage, dataset, encoder_weights, lambda encoder: pretext(encoder, brief), stage.pretext.name)


def _build(
    stage: Stage, dataset: Dataset, encoder_weights: Weights, add_head: Callable[[Encoder], Task], pretext: str = ""
) -> Task:
    """For one seed, every stage starts from the same random encoder, and every classifier from the same head."""
    arrays = dataset.parts.weights.arrays if stage.published and dataset.parts.weights else {}
    published = {name: torch.tensor(array) for name, array in arrays.items()}
    # Layers draw their initial values from the CPU's global generator, which is left as it was found.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(stage.config.seed, "weights"))
        encoder = build_encoder(stage.network, len(dataset.vocabulary), dataset.width, dataset.parts.encoder)
        if published and not isinstance(encoder, Published):
            table = encoder.vectors.table_with(published["words"], published["vectors"])
            encoder.vectors.table.weight.detach().copy_(table)
        task = add_head(encoder)
    if published and isinstance(encoder, Published):
        heads = (each for each in task.modules() if isinstance(each, TiedHead))
        encoder.load(published, next(heads) if pretext == encoder.architecture.pretext else None)
    if encoder_weights:
        encoder.load_state_dict(encoder_weights)
    return task
