"""What a corpus holds, in numbers and samples."""

from typing import Any

import numpy as np

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.corpus.examples import Examples
from tune_ssl.corpus.tokenizing import PAD, UNKNOWN
from tune_ssl.wording import count

SAMPLES = 3


def notes_on(corpus: Corpus, dataset: Dataset) -> list[str]:
    notes, weights = list(corpus.notes), dataset.parts.weights
    if dataset.cut_texts:
        notes.append(f"Cut {count(dataset.cut_texts, 'labeled text')} to max_length={_longest(dataset)} tokens.")
    if weights and not dataset.parts.architecture:
        notes.append(
            f"The file of vectors has {len(weights.arrays['words']):,} of the {len(dataset.vocabulary):,} words."
        )
    return notes


def _longest(dataset: Dataset) -> int:
    return max(part.tokens.shape[1] for part in (dataset.labeled.train, dataset.labeled.validation))


def summarize(corpus: Corpus, dataset: Dataset) -> dict[str, Any]:
    """Plain JSON values. Samples are shown as the models see them."""
    labeled, unlabeled = dataset.labeled, dataset.unlabeled
    class_sizes = np.bincount(labeled.train.labels)
    scored = [each.labeled.validation for each in dataset.folds or [dataset]]

    def sampled(examples: Examples) -> list[tuple[str, int]]:
        rows = np.linspace(0, len(examples) - 1, min(SAMPLES, len(examples))).astype(int)
        texts = (" ".join(dataset.vocabulary[token] for token in examples.tokens[row] if token != PAD) for row in rows)
        return list(zip(texts, examples.labels[rows].tolist(), strict=True))

    return {
        "data": corpus.name,
        "origin": corpus.origin,
        "rows": len(corpus.train) + len(corpus.validation) - sum(corpus.fold_sizes) + len(corpus.test),
        "classes": len(dataset.classes),
        "splits": {"train": len(labeled.train), "validation": len(labeled.validation), "test": len(corpus.test)},
        "folds": len(corpus.fold_sizes),
        "class_sizes": [int(class_sizes.min()), int(class_sizes.max())],
        "longest_text": _longest(dataset),
        "documents": len(corpus.documents),
        "pairs": len(corpus.pairs),
        "windows": {"train": len(unlabeled.train), "validation": len(unlabeled.validation)},
        "vocabulary": len(dataset.vocabulary),
        "unknown_share": float(
            sum((each.tokens == UNKNOWN).sum() for each in scored) / sum(each.words for each in scored)
        ),
        "notes": notes_on(corpus, dataset),
        "labeled_samples": [{"text": text, "label": dataset.classes[label]} for text, label in sampled(labeled.train)],
        "window_samples": [text for text, _ in sampled(unlabeled.train)],
    }
