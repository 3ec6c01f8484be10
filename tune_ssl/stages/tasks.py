"""The network that a stage trains, with its initial weights."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.hashing import derive_seed
from tune_ssl.imported.code import Code
from tune_ssl.models.base import Encoder, Shape, Task
from tune_ssl.models.classifier import Classifier, Student
from tune_ssl.models.features import StoredFeatures
from tune_ssl.models.published import Published
from tune_ssl.models.words import TiedHead
from tune_ssl.pretexts.base import Brief
from tune_ssl.scoring.metrics import balanced_weights
from tune_ssl.spec.catalog import FEATURES, MODELS
from tune_ssl.stages.classes import encoder_class, pretext_class
from tune_ssl.stages.kinds import Classification, Pretraining
from tune_ssl.stages.stage import FEATURES_OF, GUESSES, WEIGHTS, Artifacts, Network, Stage
from tune_ssl.training.guessing import with_labels

Weights = Mapping[str, Tensor] | None


def build_encoder(network: Network, vocabulary_size: int, width: int, own: Code | None) -> Encoder:
    sizes = network.embedding_size, network.hidden_size, network.dropout, network.layers
    return encoder_class(network.model, own)(Shape(vocabulary_size, width, *sizes, network.architecture))


def build_classifier(stage: Classification, dataset: Dataset, inputs: Artifacts) -> Task:
    classes, weights = len(dataset.classes), _class_weights(stage, dataset)
    task = _build(stage, dataset, inputs, lambda encoder: Classifier(encoder, classes, weights))
    _start_classifier(task.get_submodule("output"), stage, dataset)
    if inputs.get(WEIGHTS):
        task.encoder.load_state_dict(inputs[WEIGHTS])
    if stage.network.model in MODELS and not stage.guesses_at:
        task.encoder.vectors.narrow_to(torch.tensor(dataset.labeled_words))
    return task


def build_student(stage: Classification, dataset: Dataset, inputs: Artifacts) -> Task:
    """Without `inputs`, it is only timed."""
    classes, labels = len(dataset.classes), torch.from_numpy(dataset.labeled.train.labels).long()
    rows = len(stage.split(dataset).train) - len(labels)
    guessed = inputs.get(GUESSES) or {"classes": torch.zeros(rows, 1), "shares": torch.zeros(rows, 1)}
    targets = with_labels(labels, guessed, _class_weights(stage, dataset))
    task = _build(stage, dataset, inputs, lambda encoder: Student(encoder, classes, *targets))
    _start_classifier(task.get_submodule("output"), stage, dataset)
    if inputs.get(WEIGHTS):
        task.load_state_dict(inputs[WEIGHTS])
    return task


def build_pretext(stage: Pretraining, dataset: Dataset, head: Weights) -> Task:
    pretext = pretext_class(stage.pretext.name, dataset.parts.pretext)
    brief = Brief(stage.pretext, dataset.unlabeled.train, dataset.vocabulary)
    task = _build(stage, dataset, {}, lambda encoder: pretext(encoder, brief), stage.pretext.name)
    task.load_state_dict(head or {}, strict=False)
    return task


def build_frozen_encoder(stage: Stage, dataset: Dataset, weights: Weights) -> Task:
    task = _build(stage, dataset, {}, Task)
    if weights:
        task.encoder.load_state_dict(weights)
    return task


def _start_classifier(output: Any, stage: Classification, dataset: Dataset) -> None:
    if stage.reads_features:  # The fit is convex, so random weights would only be noise to unlearn.
        output.weight.detach().zero_()
        output.bias.detach().zero_()
    if (known := dataset.parts.architecture) and known.sight == "forwards":
        output.bias.requires_grad_(False).zero_()  # In `transformers`, such a network's classifier has none.


@functools.lru_cache(1)
def _joined(*tables: Tensor) -> Tensor:
    """A stage's folds are built one after another, and share one copy."""
    return torch.cat(tables)


def _class_weights(stage: Classification, dataset: Dataset) -> Tensor | None:
    if not stage.class_weight:
        return None
    return torch.tensor(balanced_weights(dataset.labeled.train.labels, len(dataset.classes)), dtype=torch.float32)


def _build(
    stage: Stage, dataset: Dataset, inputs: Artifacts, add_head: Callable[[Encoder], Task], pretext: str = ""
) -> Task:
    """For one seed, every stage starts from the same random encoder, and every classifier from the same head."""
    arrays = dataset.parts.weights.arrays if stage.published and dataset.parts.weights else {}
    published, network = {name: torch.tensor(array) for name, array in arrays.items()}, stage.network
    # Layers draw their initial values from the CPU's global generator, which is left as it was found.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(stage.config.seed, "weights"))
        if network.model == FEATURES:
            tables = [inputs[name]["features"] for name in FEATURES_OF.values() if name in inputs]
            shape = Shape(0, 1, network.embedding_size, network.hidden_size, network.dropout)
            return add_head(StoredFeatures(shape, _joined(*tables)))
        encoder = build_encoder(network, len(dataset.vocabulary), dataset.width, dataset.parts.encoder)
        if published and not isinstance(encoder, Published):
            table = encoder.vectors.table_with(published["words"], published["vectors"])
            encoder.vectors.table.weight.detach().copy_(table)
        task = add_head(encoder)
    if published and isinstance(encoder, Published):
        heads = (each for each in task.modules() if isinstance(each, TiedHead))
        encoder.load(published, next(heads) if pretext == encoder.architecture.pretext else None)
    return task
