"""The files that hold what each classifier predicted for each scored text."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tune_ssl.errors import damaged
from tune_ssl.paths import StoragePath
from tune_ssl.scoring.predictions import Predictions
from tune_ssl.storage.schema import ARMS, PREDICTIONS_FOLDER

MAX_ROWS, FEWEST_TEXTS = 10_000_000, 500
COLUMNS = ("trial_id", "arm", "text_id", "label", "predicted", "loss", "probability")

Blocks = dict[tuple[str, str], Predictions]
"""By trial and arm. Each has its texts in the order of `PredictionFiles.order`, and may end early."""


def texts_to_keep(trials: int) -> int:
    """So many texts of each arm keep a study within `MAX_ROWS`."""
    return max(FEWEST_TEXTS, MAX_ROWS // len(ARMS) // max(1, trials))


def file_of(configuration_id: str) -> str:
    """A file for each configuration, so that adding trials never rewrites much."""
    return f"{PREDICTIONS_FOLDER}/{configuration_id}.parquet"


class PredictionFiles:
    def __init__(self, study: StoragePath, splits: pd.DataFrame):
        self._study, self._splits = study, splits
        self._orders: dict[str, np.ndarray] = {}

    @cached_property
    def classes(self) -> pa.Array:
        return pa.array(sorted(self._splits.label.unique()), pa.string())

    def order(self, split: str) -> np.ndarray:
        """A split's text ids in a fixed random order with copies side by side, so that any start of it is a sample."""
        if split not in self._orders:
            rows = self._splits[self._splits.split == split]
            hashes = self._splits.text_hash.to_numpy()[rows.copy_of]
            self._orders[split] = rows.text_id.to_numpy()[np.argsort(hashes, kind="stable")]
        return self._orders[split]

    def copies(self, split: str) -> np.ndarray:
        """In that order, a number that only a text's copies share."""
        return self._splits.copy_of.to_numpy()[self.order(split)]

    def as_block(self, predictions: Predictions, split: str = "validation", texts: int | None = None) -> Predictions:
        """From predictions in the corpus's own order."""
        return predictions.take(self.order(split)[:texts] - self.order(split).min())

    def table(self, blocks: Blocks, split: str = "validation") -> pa.Table:
        sizes = [len(each.loss) for each in blocks.values()]

        def repeated(place: int) -> pa.Array:
            keys = pa.array([key[place] for key in blocks], pa.string()).dictionary_encode()
            return keys.take(np.repeat(np.arange(len(sizes)), sizes))

        def joined(name: str, kind: type) -> np.ndarray:
            return np.concatenate([np.empty(0), *(getattr(each, name) for each in blocks.values())]).astype(kind)

        ids = np.concatenate([np.empty(0, np.int32), *(self.order(split)[:size] for size in sizes)])
        labels = (pa.DictionaryArray.from_arrays(joined(name, np.int32), self.classes) for name in COLUMNS[3:5])
        numbers = (joined(name, np.float32) for name in COLUMNS[5:])
        return pa.table([repeated(0), repeated(1), ids, *labels, *numbers], names=COLUMNS)

    def write(self, name: str, blocks: Blocks, split: str = "validation") -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(self.table(blocks, split), sink, use_dictionary=list(COLUMNS[:5]), compression="zstd")
        (self._study / name).write(sink.getvalue().to_pybytes())

    def replace(self, name: str, trials: Mapping[str, Mapping[str, Predictions]]) -> None:
        """Put these trials' blocks, by arm, in place of any that the file has of them."""
        blocks = {key: block for key, block in self.read(name).items() if key[0] not in trials}
        blocks |= {(trial, arm): block for trial, arms in trials.items() for arm, block in arms.items()}
        if blocks:
            self.write(name, blocks)

    def read(self, name: str) -> Blocks:
        if (content := (file := self._study / name).read()) is None:
            return {}
        try:
            table = pq.ParquetFile(pa.BufferReader(content)).read(COLUMNS, use_threads=False)
            ids, loss, probability = (table[column].to_numpy() for column in ("text_id", "loss", "probability"))
            starts = np.flatnonzero(ids == ids[0])
            keys = zip(*([table[column][start].as_py() for start in starts] for column in COLUMNS[:2]), strict=True)
            whole = Predictions(self._numbers(table["label"]), self._numbers(table["predicted"]), loss, probability)
        except (OSError, LookupError, AttributeError, ValueError) as error:
            raise damaged(file, error) from error
        return dict(zip(keys, map(whole.take, map(slice, starts, [*starts[1:], None])), strict=True))

    def _numbers(self, labels: pa.ChunkedArray) -> np.ndarray:
        parts = (pc.index_in(each.dictionary, self.classes).to_numpy()[each.indices] for each in labels.chunks)
        return np.concatenate(list(parts)).astype(np.int16)
