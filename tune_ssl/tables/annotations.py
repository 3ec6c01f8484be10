"""Labels as annotation tools and fastText write them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

NOT_ACCEPTED = ("reject", "ignore")
"""Prodigy's values of `answer` that leave a text without a label."""
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,;|]+)(?!\S)")


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """A Label Studio task as its data and a `label`, a Prodigy choice with its `label`, and any other as it is."""
    if isinstance(record.get("data"), dict) and "text" not in record:
        annotations = record.get("annotations")
        results = (
            result for each in _records(annotations) if not each.get("was_cancelled") for result in _results(each)
        )
        choices = (choice for result in results for choice in result.get("choices") or [])
        others = {key: value for key, value in record.items() if not isinstance(value, dict | list)}
        return others | record["data"] | ({"label": sorted(set(map(str, choices)))} if annotations else {})
    return {**record, "label": record["accept"]} if "accept" in record and "label" not in record else record


def _records(values: Any) -> Iterator[dict[str, Any]]:
    return (value for value in (values if isinstance(values, list) else []) if isinstance(value, dict))


def _results(annotation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return _records([result.get("value") for result in _records(annotation.get("result"))])


def is_fasttext(first_line: str) -> bool:
    return bool(_FASTTEXT_LABEL.search(first_line))


def fasttext_rows(lines: Iterable[str]) -> Iterator[list[Any]]:
    yield ["text", "label"]
    yield from (
        [_FASTTEXT_LABEL.sub("", line).strip(), _FASTTEXT_LABEL.findall(line)] for line in lines if line.strip()
    )
