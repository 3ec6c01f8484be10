"""Labels as annotation tools and fastText write them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

LABEL_NAMES = ("label_text", "label", "labels", "category", "intent", "class", "target", "sentiment", "topic", "tag")
NOT_ACCEPTED = ("reject", "ignore")
"""Prodigy's values of `answer` that leave a text without a label."""
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,;|]+)(?!\S)")


def flattened(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A Label Studio task as a record for each different answer, a Prodigy choice with a `label`, or the record."""
    if isinstance(record.get("data"), dict) and "text" not in record:
        task = {key: value for key, value in record.items() if not isinstance(value, dict | list)} | record["data"]
        annotations = (each for each in _records(record.get("annotations")) if not each.get("was_cancelled"))
        answers = {
            tuple(sorted({str(choice) for result in _results(each) for choice in result.get("choices") or []}))
            for each in annotations
        }
        return [task | {"label": list(answer)} for answer in sorted(answers) if answer] or [task]
    is_choice = isinstance(record.get("accept"), list) and not any(key.lower() in LABEL_NAMES for key in record)
    return [record | {"label": record["accept"]} if is_choice else record]


def _records(values: Any) -> Iterator[dict[str, Any]]:
    return (value for value in (values if isinstance(values, list) else []) if isinstance(value, dict))


def _results(annotation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return _records([result.get("value") for result in _records(annotation.get("result"))])


def is_fasttext(line: str) -> bool:
    return bool(_FASTTEXT_LABEL.search(line))


def fasttext_rows(lines: Iterable[str]) -> Iterator[list[Any]]:
    yield ["text", "label"]
    yield from ([_FASTTEXT_LABEL.sub("", line).strip(), _FASTTEXT_LABEL.findall(line)] for line in lines)
