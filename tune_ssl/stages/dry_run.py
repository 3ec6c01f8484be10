"""One small step with a user's own classes, so that their mistakes are explained before a search starts."""

import numpy as np
import torch

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.models.base import Scores
from tune_ssl.spec.catalog import FEATURES
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.arms import arms_of, stages_of
from tune_ssl.stages.classes import blamed_on
from tune_ssl.training.config import PLAIN_CPU
from tune_ssl.training.loaders import BatchLoader
from tune_ssl.training.rates import LearningRates

ROWS = 5


def dry_run(settings: Settings, dataset: Dataset) -> None:
    with blamed_on(*filter(None, (dataset.parts.encoder, dataset.parts.pretext))), torch.random.fork_rng(devices=[]):
        for stage in stages_of(arms_of(settings, dataset, PLAIN_CPU)).values():
            if stage.network.model == FEATURES or not stage.config.epochs:
                continue  # No class of the user's takes a step there.
            first = stage.datasets(dataset)[0]
            task, examples = stage.build_task(first, {}), stage.split(first).train[:ROWS]
            loader = BatchLoader(examples, ROWS, torch.device("cpu"))
            loader.begin(np.arange(len(examples)), seed=0)
            batch, before = loader.next_batch().batch, torch.get_rng_state()
            if (shape := tuple(task.encoder(batch).shape)) != (wanted := (len(examples), task.encoder.feature_size)):
                raise ValueError(f"the encoder gives {shape} for a batch where (rows, self.feature_size) is {wanted}.")
            LearningRates(task, stage.config)
            scores = task(batch)
            if not isinstance(scores, Scores) or scores.loss.shape != (len(examples),):
                raise ValueError("a pretext has to return `Scores`, with one loss for each row.")
            scores.loss.sum().backward()
            if not torch.equal(before, torch.get_rng_state()):
                raise ValueError(
                    "it draws from torch's global generator, as nn.Dropout does, and the arms would not be paired. "
                    "Use tune_ssl.dropout, or pass generator=batch.generator."
                )
