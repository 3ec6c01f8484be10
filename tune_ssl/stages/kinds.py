"""The kinds of stage that arms are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Examples, Split
from tune_ssl.spec.catalog import FEATURES, PretextOptions, pretext_spec
from tune_ssl.stages.stage import FEATURES_OF, GUESSES, HEAD, PREDICTIONS, WEIGHTS, Artifacts, Stage

if TYPE_CHECKING:  # Planning and resuming a search need no torch.
    from torch import Tensor

    from tune_ssl.models.base import Task
    from tune_ssl.training.learner import Learner


@dataclass(frozen=True, kw_only=True)
class Pretraining(Stage):
    """Trains an encoder on a pretext task over the unlabeled texts; or with a frozen encoder, the task's head."""

    pretext: PretextOptions

    @property
    def parent_artifacts(self) -> tuple[str, ...]:
        return (HEAD,)

    def split(self, dataset: Dataset) -> Split:
        return dataset.unlabeled

    def build_task(self, dataset: Dataset, inputs: Artifacts) -> "Task":
        from tune_ssl.stages.tasks import build_pretext

        return build_pretext(self, dataset, inputs.get(HEAD))

    def make_artifact(
        self, name: str, learner: "Learner", dataset: Dataset, inputs: Artifacts
    ) -> Mapping[str, "Tensor"]:
        if name != HEAD:
            return super().make_artifact(name, learner, dataset, inputs)
        return {key: each for key, each in learner.task.state_dict().items() if not key.startswith("encoder.")}

    @property
    def runs_encoder(self) -> bool:  # type: ignore[override]
        return pretext_spec(self.pretext.name).runs_encoder

    def logits_per_example(self, dataset: Dataset, examples: Examples) -> float:
        words = pretext_spec(self.pretext.name).predicted(self.pretext, examples.words / len(examples))
        return words * len(dataset.vocabulary)


@dataclass(frozen=True, kw_only=True)
class Encoding(Stage):
    """Runs a frozen encoder once over some texts. It has no epochs, and no seed unless a parent trained the encoder."""

    texts: str
    """`labeled` or `to_guess`."""

    @cached_property
    def key(self) -> str:
        """An encoding before it only hands its features on, so one more label leaves the unlabeled texts' cached."""
        return replace(self, parent=self.parent.parent).key if isinstance(self.parent, Encoding) else super().key

    def leaves(self, artifact: str) -> bool:
        return artifact == FEATURES_OF[self.texts]

    def split(self, dataset: Dataset) -> Split:
        return dataset.distinct_texts[self.texts]

    def build_task(self, dataset: Dataset, inputs: Artifacts) -> "Task":
        from tune_ssl.stages.tasks import build_frozen_encoder

        return build_frozen_encoder(self, dataset, inputs.get(WEIGHTS))

    def make_artifact(
        self, name: str, learner: "Learner", dataset: Dataset, inputs: Artifacts
    ) -> Mapping[str, "Tensor"]:
        import torch

        texts = self.split(dataset).train
        return {"keys": torch.from_numpy(texts.keys), "features": learner.features(texts)}


@dataclass(frozen=True)
class Classification(Stage):
    """Trains a classifier on the labeled texts: from its parent's encoder if it has one, or on stored features."""

    class_weight: str | None = None
    guesses_at: str | None = None
    """The fingerprint of the texts that a later stage needs its guesses for."""

    @property
    def reads_features(self) -> bool:
        return self.network.model == FEATURES

    @property
    def parent_artifacts(self) -> tuple[str, ...]:
        return tuple(FEATURES_OF.values())[: 1 + bool(self.guesses_at)] if self.reads_features else (WEIGHTS,)

    def split(self, dataset: Dataset) -> Split:
        return dataset.labeled

    def training_data(self, dataset: Dataset, inputs: Artifacts) -> Split:
        parts = (self.as_read(part, "labeled", inputs) for part in (dataset.labeled.train, dataset.labeled.validation))
        return Split(next(parts), next(parts), self.data)

    def as_read(self, examples: Examples, texts: str, inputs: Artifacts) -> Examples:
        """On stored features, a text is the number of its row there, after the padding's row and the labeled ones'."""
        if not self.reads_features:
            return examples
        first = 1 + len(inputs[FEATURES_OF["labeled"]]["keys"]) * (texts != "labeled")
        rows = np.searchsorted(inputs[FEATURES_OF[texts]]["keys"].numpy(), examples.keys)
        return Examples(first + rows[:, None], examples.labels)

    def build_task(self, dataset: Dataset, inputs: Artifacts) -> "Task":
        from tune_ssl.stages.tasks import build_classifier

        return build_classifier(self, dataset, inputs)

    def make_artifact(
        self, name: str, learner: "Learner", dataset: Dataset, inputs: Artifacts
    ) -> Mapping[str, "Tensor"]:
        if name == PREDICTIONS:
            scores = learner.best_scores()
            return {"loss": scores[0], "predicted": scores[2].short(), "likeliest": scores[3:].T.half()}
        if name == GUESSES:
            from tune_ssl.training.guessing import guesses

            texts, labeled = words = _to_guess(dataset), dataset.labeled.train
            return guesses(
                learner, self.as_read(texts, "to_guess", inputs), self.as_read(labeled, "labeled", inputs), words
            )
        return super().make_artifact(name, learner, dataset, inputs)

    def costed_split(self, dataset: Dataset) -> Split:
        split = self.split(dataset)
        parts = (Examples(part.tokens[:, :1], part.labels) for part in (split.train, split.validation))
        return Split(next(parts), next(parts), "") if self.reads_features else split

    def timed_inputs(self, dataset: Dataset) -> Artifacts:
        import torch

        zeros = (
            {"features": torch.zeros(len(dataset.vocabulary), self.network.hidden_size)} if self.reads_features else {}
        )
        return {FEATURES_OF["labeled"]: zeros} if zeros else {}

    def embedding_rows(self, dataset: Dataset) -> int:
        if self.reads_features:
            return 0
        return len(dataset.vocabulary if self.network.architecture or self.guesses_at else dataset.labeled_words)


@dataclass(frozen=True)
class SelfTraining(Classification):
    """Goes on from its parent's classifier, on the labeled texts and that parent's guesses at unlabeled ones."""

    @property
    def parent_artifacts(self) -> tuple[str, ...]:
        return WEIGHTS, GUESSES, *(FEATURES_OF.values() if self.reads_features else ())

    def split(self, dataset: Dataset) -> Split:
        return self.with_guessed(dataset.labeled, _to_guess(dataset))

    def training_data(self, dataset: Dataset, inputs: Artifacts) -> Split:
        guessed = self.as_read(_to_guess(dataset), "to_guess", inputs)
        return self.with_guessed(super().training_data(dataset, inputs), guessed)

    @staticmethod
    def with_guessed(labeled: Split, guessed: Examples) -> Split:
        """A training example's label is its own number, by which `Student` looks its target up."""
        tokens = Examples.joined([labeled.train, guessed]).tokens
        return Split(Examples(tokens, np.arange(len(tokens), dtype=np.int32)), labeled.validation, "")

    def build_task(self, dataset: Dataset, inputs: Artifacts) -> "Task":
        from tune_ssl.stages.tasks import build_student

        return build_student(self, dataset, inputs)


def _to_guess(dataset: Dataset) -> Examples:
    assert dataset.to_guess, "a dataset for self-training has them"
    return dataset.to_guess.train
