"""Labels for unlabeled texts: a classifier's guesses, smoothed over near texts, balanced, and weighed."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from tune_ssl.corpus.examples import Examples
from tune_ssl.training.learner import Learner
from tune_ssl.training.neighbors import neighbors

SMOOTHING_STEPS, NEIGHBORS_SHARE = 15, 0.9
TEMPERATURE = 0.7
BALANCING_STEPS = 10
KEPT_CLASSES = 8
LABEL_WEIGHT, MOST_CLASS_WEIGHT = 3.0, 4.0


@torch.no_grad()
def guesses(
    learner: Learner, unlabeled: Examples, labeled: Examples, words: tuple[Examples, Examples]
) -> dict[str, Tensor]:
    """For each unlabeled text, its likeliest `classes` and their `shares` in the loss.

    `unlabeled` and `labeled` are as the network reads them, and `words` are the same two as tokens.
    """
    task: Any = learner.task
    task.load_state_dict(learner.kept_weights())
    features, labels = (
        learner.features(unlabeled),
        torch.from_numpy(labeled.labels).to(task.output.weight.device).long(),
    )
    own = (task.output(features) / TEMPERATURE).softmax(1)
    near = neighbors(features, learner.features(labeled), *words)
    spread = smoothed(own, F.one_hot(labels, own.shape[1]).float(), *near)
    shares, classes = balanced(F.normalize(spread.square(), 1), own.mean(0)).topk(min(KEPT_CLASSES, own.shape[1]))
    shares = F.normalize(shares.square(), 1) * weights(shares[:, 0], classes[:, 0], labels)[:, None]
    return {"classes": classes.short(), "shares": shares}


def smoothed(own: Tensor, known: Tensor, rows: Tensor, shares: Tensor) -> Tensor:
    """Label propagation: each text takes mostly its neighbors' probabilities, and keeps a little of its `own`."""
    spread = torch.cat([own, known])
    for _ in range(SMOOTHING_STEPS):
        theirs = F.embedding_bag(rows, spread, mode="sum", per_sample_weights=shares)
        torch.lerp(own, theirs, NEIGHBORS_SHARE, out=spread[: len(own)])
    return spread[: len(own)]


def balanced(guessed: Tensor, class_shares: Tensor) -> Tensor:
    """Halfway back to the classifier's own estimate of the classes' shares, since smoothing favors the common ones."""
    factors = torch.ones_like(class_shares)
    for _ in range(BALANCING_STEPS):
        factors = factors * (class_shares + 1e-9) / (F.normalize(guessed * factors, 1).mean(0) + 1e-9)
    return F.normalize(guessed * factors.sqrt(), 1)


def weights(confidence: Tensor, guessed: Tensor, labels: Tensor) -> Tensor:
    """By confidence; and halfway toward the labeled texts' class shares, which are those that it is scored on."""
    sizes, sure = labels.bincount(), confidence.square()
    totals = guessed.cpu().bincount(sure.cpu(), len(sizes)).to(sure)  # On a GPU, the order of its sums would vary.
    return sure * (sizes / len(labels) * totals.sum() / (totals + 1)).sqrt().clamp(max=MOST_CLASS_WEIGHT)[guessed]


def with_labels(labels: Tensor, guessed: Mapping[str, Tensor], class_weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """A `Student`'s classes and shares: for the labeled texts, and then the others."""
    width = guessed["classes"].shape[1]
    classes = torch.cat([labels[:, None].expand(-1, width), guessed["classes"].long()])
    shares = torch.cat([F.pad(torch.full((len(labels), 1), LABEL_WEIGHT), (0, width - 1)), guessed["shares"]])
    return classes, shares if class_weights is None else shares * class_weights[classes[:, :1]]
