"""The short model card beside an exported classifier."""

import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tune_ssl.inference.formats import USAGE
from tune_ssl.inference.model import Model
from tune_ssl.scoring.intervals import Estimate
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.settings import Settings, is_import_path
from tune_ssl.wording import score_text


def network_words(settings: Settings, arm: str, tokens_read: int) -> tuple[str, str]:
    """What a network is, and its limits."""
    has_start, is_ssl = arm == "ssl" or settings.shares_start, arm == "ssl"
    steps = {
        f"started from `{str(settings.pretrained).replace('`', '')}`": has_start and settings.pretrained,
        "started from a file of word vectors": has_start and settings.vectors,
        "pretrained on unlabeled text": is_ssl and settings.pretrains,
        "trained on labeled text": True,
        "self-trained on unlabeled text": is_ssl and settings.self_training,
    }
    training = ", then ".join(step for step, taken in steps.items() if taken)
    rights = "The published network's license applies." if settings.pretrained else _HOLDS_WORDS
    return f"A `{settings.model}` network, {training}", f"It reads the first {tokens_read} tokens of a text. {rights}"


_HOLDS_WORDS = "`tokenizer.json` holds words of the training text."
TFIDF_WORDS = "A logistic regression on TF-IDF of character n-grams, fitted", _HOLDS_WORDS.replace("words", "pieces")


def model_card(
    model: Model,
    saved_as: str,
    words: tuple[str, str],
    grounds: str,
    scores: Mapping[str, Mapping[str, Estimate]],
    thresholds: pd.DataFrame,
    source: Mapping[str, Any],
) -> str:
    """`scores` are by what they were measured on, and `grounds` says how those relate to this model."""
    (kind, limits), encoder = words, source["settings"].get("model", "")
    trust = f', trust_code="{encoder}"' if is_import_path(encoder) else ""
    rows = [
        [texts, *("" if pd.isna(each[name].value) else score_text(name, *each[name]) for name in METRIC_SIGNS)]
        for texts, each in scores.items()
    ]
    shares = [
        [f"{row.min_probability:g}", f"{row.share_labeled:.0%}", score_text("accuracy", *row[3:])]
        for row in thresholds.itertuples()
    ]
    parts = [
        "# Text classifier",
        f"{kind} by tune-ssl. It has {len(model.labels):,} labels, and picks one even for a text that fits none. "
        + limits,
        _block("python", USAGE[saved_as].format(trust=trust)),
        "## What to expect",
        _table(["Scored on", "Loss before calibration", "Accuracy", "Macro-F1"], rows),
        grounds,
        "## Leaving doubtful texts unlabeled",
        f"Its probabilities are calibrated by a temperature of {model.config.temperature:.2f}. On the validation "
        "texts, with no correction for the picking:",
        _table(["`--min-probability`", "Share labeled", "Accuracy on those"], shares),
        "## Origin",
        _block("json", json.dumps({**source, "labels": model.labels}, indent=2, ensure_ascii=False)),
    ]
    return "\n\n".join(parts) + "\n"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows))


def _block(language: str, text: str) -> str:
    """Fenced by more backticks than a label can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
