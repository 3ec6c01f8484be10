"""How a sentence-transformers repository says that its network is to be read."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from tune_ssl.errors import InputError

FILES = ("modules.json", "1_Pooling/config.json", "config_sentence_transformers.json")
_POOLINGS = {"mean_tokens": "mean", "mean": "mean", "cls_token": "first", "cls": "first", "lasttoken": "last"}


class Declarations(NamedTuple):
    pooling: str | None
    normalizes: bool
    prefix: str

    @classmethod
    def of(cls, folder: Path) -> "Declarations":
        modules, pooling, prompts = (_read(folder / name) for name in FILES)
        modes = [key.removeprefix("pooling_mode_") for key, is_on in pooling.items() if "mode_" in key and is_on]
        mode = str(pooling.get("pooling_mode") or " and ".join(modes))
        if mode and mode not in _POOLINGS:
            raise InputError(f"it asks for the pooling {mode}. Only the mean, the first token and the last are known.")
        named = {name.lower(): text for name, text in (prompts.get("prompts") or {}).items()}
        prefix = named.get("classification") or named.get(str(prompts.get("default_prompt_name")).lower()) or ""
        return cls(_POOLINGS.get(mode), any(each["type"].endswith("Normalize") for each in modules), prefix)


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}
