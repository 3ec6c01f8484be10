"""Estimates of a stage's work, memory and time, from its description alone."""

import math
from dataclasses import replace
from typing import TypeVar

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.spec.catalog import FEATURES, model_spec
from tune_ssl.stages.stage import Network, Stage

Kind = TypeVar("Kind", bound=Stage)

VALIDATION_COST = 1 / 3
"""A validation example has no backward pass."""
VALIDATION_TOKENS, VALIDATION_LOGITS = 2**14, 2**27
WORD_PAIR_WORK = 300
"""Multiply-adds for each token and entry of its vector, in a pretext that runs no encoder."""
LEAST_BF16_WORK = 1e8
"""Multiply-adds of a step on a CPU. In a smaller one, casting and compiling kernels cost more than bf16 saves."""
USUAL_PACE = {"cuda": (5e-4, 5e12), "bf16": (3e-3, 5e10), "fp32": (3e-3, 1.5e10)}
"""The seconds that any step takes, and the multiply-adds of a second: on a GPU, and on a core in each precision."""


def adapted_to_size(dataset: Dataset, stage: Kind) -> Kind:
    """The stage in fp32 if its steps are too small for bf16, and with validation batches that fit in memory."""
    least = LEAST_BF16_WORK / (10 if stage.network.model == FEATURES else 1)  # That is one product, of few shapes.
    is_small = stage.hardware.device == "cpu" and epoch_work(stage, dataset) < least * _steps(stage, dataset)
    dataset = stage.datasets(dataset)[0]
    examples, config = stage.costed_split(dataset).validation, stage.config
    rows = min(
        VALIDATION_TOKENS * len(examples) / examples.words,
        VALIDATION_LOGITS / (stage.logits_per_example(dataset, examples) or 1),
    )
    size = min(config.validation_batch_size, max(config.batch_size, int(rows)))
    hardware = replace(stage.hardware, precision="fp32") if is_small else stage.hardware
    return replace(stage, config=replace(config, validation_batch_size=size), hardware=hardware)


def likely_epochs(stage: Stage) -> tuple[float, float, float]:
    """The fewest, a guess, and the most. A best epoch is about as likely from 10 to 20 as from 100 to 200."""
    # A stage without epochs makes one pass, which costs what a validation does.
    most, patience = stage.config.epochs or VALIDATION_COST, stage.config.patience
    if not patience:
        return most, most, most
    return min(most, patience + 10), min(most, patience + math.sqrt(10 * most)), most


def weight_bytes(stage: Stage, dataset: Dataset) -> int:
    """The bytes of the weights, their gradients and Adam's two moments, in all its folds."""
    dataset = stage.datasets(dataset)[0]
    network, words = stage.network, stage.embedding_rows(dataset)
    by_position = dataset.width * network.embedding_size if network.model == "feedforward" else 0
    # Ten heads at most have weights of their own.
    heads = min(stage.logits_per_example(dataset, stage.costed_split(dataset).train), 10 * words + len(dataset.classes))
    dense = 0 if network.model in ("bag", FEATURES) else network.hidden_size
    inputs = by_position + heads + dense
    return stage.folds * int(
        16 * (words * network.embedding_size + _token_work(network) + inputs * network.hidden_size)
    )


def memory_bytes(stage: Stage, dataset: Dataset) -> int:
    """All the bytes that training needs."""
    weights, dataset = weight_bytes(stage, dataset), stage.datasets(dataset)[0]
    network, config, split = stage.network, stage.config, stage.costed_split(dataset)
    layers = network.layers if stage.runs_encoder and network.model not in ("bag", "feedforward", FEATURES) else 0
    states = split.train.words / len(split.train) * (6 * network.embedding_size + 24 * network.hidden_size * layers)
    validated = min(config.validation_batch_size, len(split.validation))
    rows = max(min(config.batch_size, len(split.train)), VALIDATION_COST * validated)
    activations = 4 * rows * (3 * stage.logits_per_example(dataset, split.train) + states)
    return int(1.25 * weights + activations + 8 * stage.folds * split.train.tokens.size)


def epoch_work(stage: Stage, dataset: Dataset) -> float:
    """Rough multiply-adds in the forward passes of one epoch."""
    dataset = stage.datasets(dataset)[0]
    network, split = stage.network, stage.costed_split(dataset)
    per_token = _token_work(network) if stage.runs_encoder else WORD_PAIR_WORK * network.embedding_size
    train, validation = (
        part.words * per_token + len(part) * stage.logits_per_example(dataset, part) * network.hidden_size
        for part in (split.train, split.validation)
    )
    return stage.folds * (train + VALIDATION_COST * validation)


def step_work(stage: Stage, dataset: Dataset) -> float:
    return epoch_work(stage, dataset) / _steps(stage, dataset)


def usual_epoch_seconds(stage: Stage, dataset: Dataset) -> float:
    """An epoch's time on typical hardware, for a stage that is not timed."""
    overhead, rate = USUAL_PACE.get(stage.hardware.device) or USUAL_PACE[stage.hardware.precision]
    return overhead * _steps(stage, dataset) + epoch_work(stage, dataset) / rate


def _steps(stage: Stage, dataset: Dataset) -> int:
    return stage.folds * -(-len(stage.costed_split(stage.datasets(dataset)[0]).train) // stage.config.batch_size)


def _token_work(network: Network) -> int:
    return model_spec(network.model).work(network.embedding_size, network.hidden_size, network.layers)
