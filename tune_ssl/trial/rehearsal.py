"""One small step with a user's own classes, so that their mistakes are explained before a search starts."""

import numpy as np
import torch

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.models.base import Scores
from tune_ssl.training.feeds import Feed
from tune_ssl.training.rates import Rates
from tune_ssl.training.record import Hardware
from tune_ssl.trial.classes import blamed_on
from tune_ssl.trial.stages import pair_of
from tune_ssl.trial.tasks import build_task

ROWS = 5


def rehearse(settings: Settings, dataset: Dataset) -> None:
    with blamed_on(*filter(None, (dataset.parts.encoder, dataset.parts.pretext))), torch.random.fork_rng(devices=[]):
        for stage in pair_of(settings, dataset, Hardware("cpu", "fp32")):
            task, examples = build_task(stage, dataset), stage.split_of(dataset).train[:ROWS]
            feed = Feed(examples, ROWS, torch.device("cpu"))
            feed.begin(np.arange(len(examples)), seed=0)
            batch, before = feed.serve().batch, torch.get_rng_state()
            if (shape := tuple(task.encoder(batch).shape)) != (wanted := (len(examples), task.encoder.feature_size)):
                raise ValueError(f"the encoder gives {shape} for a batch where (rows, self.feature_size) is {wanted}.")
            Rates(task, stage.schedule)
            scores = task(batch)
            if not isinstance(scores, Scores) or scores.loss.shape != (len(examples),):
                raise ValueError("a pretext has to return `Scores`, with one loss for each row.")
            scores.loss.sum().backward()
            if not torch.equal(before, torch.get_rng_state()):
                raise ValueError(
                    "it draws from torch's global generator, as nn.Dropout does, and the arms would not be paired. "
                    "Use tune_ssl.dropout, or pass generator=batch.generator."
                )
