"""A third kind of stage joins an arm from this file alone: self-training on the guesses of the stage before it."""

from dataclasses import dataclass

import numpy as np
import torch

from tests.helpers import CPU, TINY
from tune_ssl.corpus.examples import Examples, Split, padded
from tune_ssl.models.classifier import Classifier
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.kinds import Classification
from tune_ssl.stages.runner import TrialRunner
from tune_ssl.stages.stage import WEIGHTS
from tune_ssl.stages.tasks import build_encoder
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, TrialResult, rows_of
from tune_ssl.training.loaders import BatchLoader

SIZES = []


@dataclass(frozen=True)
class Guessing(Classification):
    """A fine-tune that can also leave its labels for the validation texts of the pretext."""

    def make_artifact(self, name, learner, dataset, inputs):
        if name != "guesses":
            return super().make_artifact(name, learner, dataset, inputs)
        texts = dataset.unlabeled.validation
        loader, labels = BatchLoader(texts, len(texts), torch.device("cpu")), torch.zeros(len(texts), dtype=torch.long)
        loader.begin(np.arange(len(texts)), seed=0)
        batch, rows, _ = loader.next_batch()
        return {"labels": labels.index_put((rows,), learner.task.eval().logits(batch).argmax(1))}


@dataclass(frozen=True)
class SelfTraining(Classification):
    fold: int = 0
    parent_artifacts = (WEIGHTS, "guesses")

    def training_data(self, dataset, inputs):
        labeled, texts = dataset.labeled.train[self.fold :: 2], dataset.unlabeled.validation
        tokens = padded([row[row > 0].tolist() for part in (labeled, texts) for row in part.tokens])
        SIZES.append(len(tokens))
        labels = np.concatenate([labeled.labels, inputs["guesses"]["labels"].numpy()])
        return Split(Examples(tokens, labels), dataset.labeled.validation, self.data)

    def build_task(self, dataset, inputs):
        task = Classifier(build_encoder(self.network, len(dataset.vocabulary), dataset.width, None), 4)
        task.load_state_dict(inputs[WEIGHTS])
        return task


def run(dataset, fold):
    class Group(TrialGroup):
        def arms(self, seed, dataset, level=FULL_LEVEL):
            arms = super().arms(seed, dataset, level)
            last = arms["ssl"]
            shared = last.network, last.config, last.data, last.hardware
            teacher = Guessing(last.name, *shared, last.parent)
            return arms | {"ssl": SelfTraining("self_training", *shared, teacher, fold=fold)}

    events = TrialRunner(group := Group(TINY, (0,), CPU), dataset, StageCache("cache"), "test", 2).events()
    (result,) = (event for event in events if isinstance(event, TrialResult))
    assert not result.error, result.traceback
    return result, rows_of(group, [result])


def test_a_new_kind_is_trained_scored_cached_and_keyed_by_its_own_fields(dataset):
    first, rows = run(dataset, fold=0)
    assert list(dict.fromkeys(row["stage"] for row in rows["epochs"]))[2:] == ["finetune", "self_training"]
    assert rows["trials"][0]["ssl_loss"] == min(
        each.validation_loss for each in first.histories["self_training"].epochs
    )
    assert [len(dataset.labeled.train) // 2 + len(dataset.unlabeled.validation)] == SIZES

    assert run(dataset, fold=0)[0].seconds == 0
    other, _ = run(dataset, fold=1)
    assert other.seconds == other.histories["self_training"].seconds and other.scores() != first.scores()
