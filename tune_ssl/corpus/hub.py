"""Datasets from the Hugging Face Hub, with a quick answer when it is out of reach."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import datasets
from huggingface_hub import HfApi

from tune_ssl.corpus.tables import Columns, find_columns, missing_columns
from tune_ssl.errors import InputError

REACH_SECONDS = 5
_REMEDY = "Pass --data DIR to read the same files from a folder, or --data demo for a synthetic corpus."


@dataclass(frozen=True)
class HubDataset:
    id: str
    revision: str | None

    @property
    def is_local(self) -> bool:
        """`datasets` loads a folder that is named like the id in place of the Hub's copy."""
        return Path(self.id).is_dir()

    def __str__(self) -> str:
        return f"the folder {self.id}" if self.is_local else f"{self.id}@{(self.revision or 'main')[:7]}"


def read_hub_splits(source: HubDataset, splits: Sequence[str], wanted: Columns) -> list[dict[str, list[str]]]:
    """The wanted columns of each split, as text."""
    obstacle = None if source.is_local else _obstacle(source)
    try:
        # Offline, `datasets` reads an earlier download or fails at once, where it would retry for minutes.
        with mock.patch.multiple(datasets.config, HF_HUB_OFFLINE=bool(obstacle), HF_UPDATE_DOWNLOAD_COUNTS=False):
            loaded = datasets.load_dataset(source.id, revision=source.revision, split=list(splits))
    except Exception as error:
        raise InputError(
            f"Could not load {source} from the Hugging Face Hub: {obstacle or error}. {_REMEDY}"
        ) from error
    return [_columns(source, table, wanted) for table in loaded]


def _obstacle(source: HubDataset) -> str | None:
    """Why the Hub won't serve the dataset now. It asks from a thread, as no time-out covers a name look-up."""
    answers: list[str | None] = []

    def ask() -> None:
        try:
            HfApi().dataset_info(source.id, revision=source.revision, timeout=REACH_SECONDS)
            answers.append(None)
        except Exception as error:
            answers.append(f"it can't be reached, or it refused ({str(error).strip().partition(chr(10))[0][:200]})")

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(REACH_SECONDS)
    return answers[0] if answers else f"it can't be reached, with no answer in {REACH_SECONDS} seconds"


def _columns(source: HubDataset, table: datasets.Dataset, wanted: Columns) -> dict[str, list[str]]:
    places = find_columns(table.column_names, wanted)
    if places is None:
        raise missing_columns(str(source), table.column_names, wanted)
    columns = {}
    for column, place in places.items():
        name = table.column_names[place]
        cells, feature = table.data.column(name).to_pylist(), table.features[name]
        if isinstance(feature, datasets.ClassLabel):
            cells = [None if cell is None or cell < 0 else feature.names[cell] for cell in cells]
        columns[column] = ["" if cell is None else str(cell) for cell in cells]
    return columns
