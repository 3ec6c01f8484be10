"""The short model card beside an exported classifier."""

import json
import re
from collections.abc import Mapping
from typing import Any

from tune_ssl.inference.model import Model
from tune_ssl.spec.settings import Settings

CARD_FILE = "README.md"


def model_card(
    settings: Settings, arm: str, source: str, model: Model, scores: Mapping[str, Any], confirmed: bool
) -> str:
    labels = model.labels
    starts = {
        "started from published weights": settings.pretrained,
        "started from a file of word vectors": settings.vectors,
        "pretrained on unlabeled text": settings.pretrains,
    }
    before = ", ".join(step for step, taken in starts.items() if taken and arm == "ssl")
    training = f"{before} and then fine-tuned" if before else "trained on labeled text alone"
    rows = [
        f"| {split} | {scores[f'{split}_loss']:.4f} | {scores[f'{split}_accuracy']:.1%} |"
        for split in ("validation", "test")
        if f"{split}_loss" in scores
    ]
    check = (
        "It was confirmed on new seeds."
        if confirmed
        else "It was not confirmed on new seeds; `tune-ssl confirm` does that."
    )
    trust = f', trust_code="{settings.model}"' if model.config.network.code else ""
    lines = [
        "# Text classifier",
        "",
        f"A `{settings.model}` network with {len(labels):,} labels, {training} by tune-ssl. {check}",
        "",
        "| Split | Loss | Accuracy |",
        "|---|---|---|",
        *rows,
        "",
        "Its settings, seed and epoch were picked on the validation split, which flatters that row. It reads the first",
        f"{model.tokens_read} tokens of a text, and picks one of its labels even for a text that fits none.",
        "The published network's license applies."
        if settings.pretrained
        else "`tokenizer.json` holds words of the training text.",
        "",
        _block("python", f'import tune_ssl\n\ntune_ssl.load("path/to/this/folder"{trust}).predict(["a text"])'),
        "",
        _block(
            "json",
            json.dumps(
                {"source": source, "settings": settings.resolved(), "labels": labels}, indent=2, ensure_ascii=False
            ),
        ),
    ]
    return "\n".join(lines) + "\n"


def _block(language: str, text: str) -> str:
    """Fenced by more backticks than a label can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
