"""A stage: one training run, described by everything that decides its result.

Training sees a `Stage` and never the settings, and the cache key is a hash of the whole `Stage`. So nothing can
reach a result without reaching its key. A subclass is a kind of stage.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Examples, Split
from tune_ssl.hashing import digest
from tune_ssl.spec.catalog import PUBLISHED
from tune_ssl.training.config import Hardware, TrainConfig

if TYPE_CHECKING:  # Planning and resuming a search need no torch.
    from torch import Tensor

    from tune_ssl.models.base import Task
    from tune_ssl.training.learner import Learner

CODE_VERSION = 1
"""Raise this with any change that alters a stage's result by more than rounding. It retires the cached stages."""
PUBLISHED_CODE_VERSION = 2
"""Added for published networks, so that a change to them alone leaves other studies open to more seeds."""
WEIGHTS, PREDICTIONS, GUESSES, HEAD = "weights", "predictions", "guesses", "head"
FEATURES_OF = {"labeled": "features", "to_guess": "unlabeled_features"}

Artifacts = Mapping[str, Mapping[str, "Tensor"]]
"""What a stage leaves beside its history: for each artifact's name, its tensors."""


def code_version(model: str) -> int:
    return CODE_VERSION + (PUBLISHED_CODE_VERSION if model == PUBLISHED else 0)


@dataclass(frozen=True)
class Network:
    model: str
    embedding_size: int
    hidden_size: int
    dropout: float
    layers: int = 1
    architecture: str | None = None
    """Of a published network."""
    code: str | None = None
    """The fingerprint of a user's own class."""


@dataclass(frozen=True)
class Stage:
    name: str = field(compare=False)
    """Its name in the study's tables. It is no part of the key, so both arms can share one stage."""
    network: Network
    config: TrainConfig
    data: str
    """The fingerprint of its examples and their vocabulary."""
    hardware: Hardware
    parent: "Stage | None" = None
    """The stage before it in its arm."""
    published: str | None = None
    """The fingerprint of the published weights or word vectors that it starts from."""
    folds: int = 1
    """It trains a network for each. The methods below are given one fold's dataset at a time."""

    @property
    def parent_artifacts(self) -> tuple[str, ...]:
        """What it needs of the stages before it. Each comes from the nearest one that `leaves` it."""
        return (WEIGHTS,)

    def leaves(self, artifact: str) -> bool:
        return artifact not in FEATURES_OF.values()

    def own(self, artifacts: Collection[str]) -> list[str]:
        return list(filter(self.leaves, artifacts))

    def asks_of_parent(self, artifacts: Collection[str], has_to_train: bool) -> list[str]:
        """What to obtain of its parent, where it is itself asked for `artifacts`."""
        handed_on = [name for name in artifacts if not self.leaves(name)]
        return list(dict.fromkeys([*handed_on, *self.parent_artifacts * has_to_train]))

    @cached_property
    def key(self) -> str:
        return digest(code_version(self.network.model), type(self).__name__, _described(self))

    @property
    def checkpoint_key(self) -> str:
        """The key of its checkpoint. A short run is the start of a longer one, so they share it."""
        return digest("checkpoint", replace(self, config=replace(self.config, epochs=self.config.horizon)).key)

    @property
    def chain(self) -> list["Stage"]:
        """The stages of its arm, from the first one up to itself."""
        return [*(self.parent.chain if self.parent else []), self]

    def datasets(self, whole: Dataset) -> Sequence[Dataset]:
        """The dataset of each of its networks."""
        return whole.folds if self.folds > 1 else [whole]

    def split(self, dataset: Dataset) -> Split:
        """The examples that `data` is a fingerprint of."""
        raise NotImplementedError

    def training_data(self, dataset: Dataset, inputs: Artifacts) -> Split:
        """The examples to train and validate on, which may depend on the parent's artifacts in `inputs`."""
        return self.split(dataset)

    def build_task(self, dataset: Dataset, inputs: Artifacts) -> "Task":
        """The network and its loss, with their initial weights."""
        raise NotImplementedError

    def make_artifact(
        self, name: str, learner: "Learner", dataset: Dataset, inputs: Artifacts
    ) -> Mapping[str, "Tensor"]:
        return {WEIGHTS: learner.kept_weights}[name]()

    # The rest is what `costs` asks of each kind.
    runs_encoder: ClassVar[bool] = True

    def costed_split(self, dataset: Dataset) -> Split:
        """Examples as many and as long as those of `training_data`, without the parent's artifacts."""
        return self.split(dataset)

    def timed_inputs(self, dataset: Dataset) -> Artifacts:
        """Stand-ins for the artifacts without which it can't take a step."""
        return {}

    def logits_per_example(self, dataset: Dataset, examples: Examples) -> float:
        return len(dataset.classes)

    def embedding_rows(self, dataset: Dataset) -> int:
        return len(dataset.vocabulary)


def _described(value: Any) -> Any:
    """A dataclass as a dictionary without its default values, so that adding a field retires no cached stage."""
    if not is_dataclass(value):
        return value
    given = {each: getattr(value, each.name) for each in fields(value) if each.compare}
    return {
        each.name: inner.key if isinstance(inner, Stage) else _described(inner)
        for each, inner in given.items()
        if inner != each.default
    }
