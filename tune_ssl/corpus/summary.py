"""What a corpus holds, in numbers and samples."""

from typing import Any

import numpy as np

from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.dataset import Dataset, Examples
from tune_ssl.corpus.tokenizing import PAD, UNKNOWN
from tune_ssl.wording import count

SAMPLES = 3


def notes_on(corpus: Corpus, dataset: Dataset) -> list[str]:
    cut = f"Cut {count(dataset.cut_texts, 'labeled text')} to max_length={dataset.width} tokens."
    return [*corpus.notes, *[cut] * bool(dataset.cut_texts)]


def summarize(corpus: Corpus, dataset: Dataset) -> dict[str, Any]:
    """Plain JSON values. Samples are shown as the models see them."""
    labeled, unlabeled = dataset.labeled, dataset.unlabeled
    class_sizes = np.bincount(labeled.train.labels)

    def sampled(examples: Examples) -> list[tuple[str, int]]:
        rows = np.linspace(0, len(examples) - 1, min(SAMPLES, len(examples))).astype(int)
        texts = (" ".join(dataset.vocabulary[token] for token in examples.tokens[row] if token != PAD) for row in rows)
        return list(zip(texts, examples.labels[rows].tolist(), strict=True))

    return {
        "data": corpus.name,
        "origin": corpus.origin,
        "rows": corpus.rows_read or len(corpus.train) + len(corpus.validation),
        "classes": len(dataset.classes),
        "splits": {"train": len(labeled.train), "validation": len(labeled.validation), "test": len(corpus.test)},
        "class_sizes": [int(class_sizes.min()), int(class_sizes.max())],
        "longest_text": int(max(labeled.train.lengths.max(), labeled.validation.lengths.max())),
        "documents": len(corpus.documents),
        "windows": {"train": len(unlabeled.train), "validation": len(unlabeled.validation)},
        "vocabulary": len(dataset.vocabulary),
        "unknown_share": float((labeled.validation.tokens == UNKNOWN).sum() / labeled.validation.words),
        "notes": notes_on(corpus, dataset),
        "labeled_samples": [{"text": text, "label": dataset.classes[label]} for text, label in sampled(labeled.train)],
        "window_samples": [text for text, _ in sampled(unlabeled.train)],
    }
