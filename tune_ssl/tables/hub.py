"""Datasets from the Hugging Face Hub, with a quick answer when it is out of reach."""

import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.patching import replaced
from tune_ssl.paths import local_path

REACH_SECONDS = 5
_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?(?:@([\w./-]+))?")


@dataclass(frozen=True)
class HubDataset:
    id: str
    config: str | None = None
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> "HubDataset | None":
        """`owner/name`, which `:config` and `@revision` may follow."""
        parts = _ID.fullmatch(text)
        return cls(*parts.groups()) if parts else None

    @property
    def is_local(self) -> bool:
        """`datasets` loads a folder that is named like the id in place of the Hub's copy."""
        return local_path(self.id).is_dir()

    def __str__(self) -> str:
        return f"the folder {self.id}" if self.is_local else f"{self.id}@{(self.revision or 'main')[:7]}"

    def load(self, remedy: str) -> dict[str, Any]:
        """Its splits by name. `remedy` ends the message if it can't be had."""
        import datasets  # It takes a second that other sources don't need.
        from huggingface_hub import HfApi

        if not sys.stderr.isatty():
            datasets.disable_progress_bars()
        obstacle = None if self.is_local else hub_obstacle(HfApi().dataset_info, self.id, self.revision)
        try:
            # Offline, `datasets` reads an earlier download or fails at once, where it would retry for minutes.
            with (
                replaced(datasets.config, "HF_HUB_OFFLINE", bool(obstacle)),
                replaced(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False),
            ):
                return dict(datasets.load_dataset(self.id, self.config, revision=self.revision))
        except Exception as error:
            raise InputError(
                f"Could not load {self} from the Hugging Face Hub: {obstacle or error}. {remedy}"
            ) from error


def hub_obstacle(look_up: Callable[..., object], repository: str, revision: str | None) -> str | None:
    """Why the Hub won't serve a repository now. It asks from a thread, as no time-out covers a name look-up."""
    answers: list[str | None] = []

    def ask() -> None:
        try:
            look_up(repository, revision=revision, timeout=REACH_SECONDS)
            answers.append(None)
        except Exception as error:
            answers.append(f"it can't be reached, or it refused ({' '.join(str(error).split())[:150]})")

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(REACH_SECONDS)
    return answers[0] if answers else f"it can't be reached, with no answer in {REACH_SECONDS} seconds"
