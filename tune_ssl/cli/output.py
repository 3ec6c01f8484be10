"""What a verb gives back: its values as text or JSON, and its exit status."""

import json
from collections.abc import Callable
from typing import Any

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def show(values: dict[str, Any], as_text: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(values) if as_json else as_text(values))
