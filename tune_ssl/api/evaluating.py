"""The verb that scores a model on labeled texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.own import read_one_source
from tune_ssl.errors import InputError, unknown
from tune_ssl.inference.loading import load

OPTIONS = (
    "text_column",
    "label_column",
    "missing_label",
    "labels_as_written",
    "no_header",
    "encoding",
    "separator",
    "quote",
)


def evaluate(model: str | Path, file: Any, *, trust_code: str | Sequence[str] = (), **options: Any) -> dict[str, Any]:
    """`Model.evaluate` on anything that `search` takes as `labeled`, with the options for reading that."""
    if stray := [name for name in options if name not in OPTIONS]:
        raise InputError(unknown("option", stray[0], OPTIONS))
    classifier = load(model, trust_code=trust_code)
    trained = () if options.get("text_column") or options.get("no_header") else classifier.config.text_columns
    source = read_one_source(
        DataOptions.of(options | {"labeled": file} | ({"text_column": trained} if trained else {}))
    )
    values = classifier.evaluate(source.rows.texts, source.rows.labels)
    return values | {"skipped_rows": len(source.without_label), "note": source.note}
