"""The one writer of a study folder."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import yaml

from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.storage import schema
from tune_ssl.storage.predictions import PredictionFiles, file_of, texts_to_keep
from tune_ssl.storage.reader import Results

Rows = dict[str, list[dict[str, Any]]]
"""One trial's rows, by table."""

WRITING_SHARE = 0.05
"""Tables are rewritten whole, so the larger they grow the less often: writing takes at most this share of the time."""


def existing_study(folder: StoragePath, description: Mapping[str, Any]) -> Results | None:
    """The study in `folder`, if there is one. A study that the described search can't add to is refused."""
    if not (folder / schema.DESCRIPTION_FILE).exists():
        check_is_free(folder)
        return None
    study = Results.open(folder)
    was, now = study.description["data"], description["data"]
    differences = data_differences(study, now["fingerprints"])
    if differences:
        differences.insert(0, f"it ran on {was['name']}, and this search reads {now['name']}")
        if was.get("folds", 0) != now["folds"]:
            differences.append(f"it has {was.get('folds') or 'no'} folds, and this search {now['folds'] or 'none'}")
    if study.description["quick"] != description["quick"]:
        differences.append(f"it ran {'with' if study.description['quick'] else 'without'} --quick")
    if differences and len(study.trials):
        raise InputError(f"{folder} is another study: {'; '.join(differences)}. Choose a new folder with --study.")
    return study


def check_is_free(folder: StoragePath) -> None:
    """Refuse a folder in which a new study would write over a user's own file."""
    if folder.info().is_file:
        raise InputError(f"{folder} is a file, and a study is a folder. Choose another with --study.")
    if taken := [name for name in schema.OWN_NAMES if (folder / name).exists()]:
        raise InputError(
            f"{folder} is not a study, and holds {', '.join(taken)}, which a study would write over. "
            "Choose a new or empty folder for the study."
        )


def data_differences(study: Results, now: Mapping[str, Any]) -> list[str]:
    """The differences between a study's data and a corpus's fingerprints, in words."""
    was = study.description["data"]["fingerprints"]
    parts = {part: [marks.get(part, {"rows": 0}) for marks in (was, now)] for part in {**was, **now}}
    differences = [
        f"its {part} texts differ ({there['rows']:,} rows there, {here['rows']:,} here)"
        for part, (there, here) in parts.items()
        if there != here
    ]
    if differences and study.description["format"] < 3 and "labeled" in study.description["data"].get("options", {}):
        differences.append(
            "if the files are the same, the cause is that an earlier release read their near-copies, label spellings, "
            "rows without a label or invisible marks in another way"
        )
    return differences


def write_table(study: StoragePath, name: str, table: pd.DataFrame, description: Mapping[str, Any]) -> None:
    table.attrs = _marks(description)
    (study / f"{name}.parquet").write(table.to_parquet(index=False))


def _marks(description: Mapping[str, Any]) -> dict[str, Any]:
    return {"data": description["data"]["name"], "quick": description["quick"]}


class StudyWriter:
    """Collects a search's rows, and saves the tables whole. Use it while holding `locking.locked`."""

    def __init__(
        self,
        folder: StoragePath,
        description: dict[str, Any],
        existing: Results | None,
        splits: pd.DataFrame,
        new_trials: int,
        check_lock: Callable[[], None] = lambda: None,
    ):
        self.folder, self._check_lock = folder, check_lock
        self._marks = _marks(description)
        self._tables = {
            name: getattr(existing, name) if existing else schema.table_of(name) for name in schema.TRIAL_TABLES
        }
        self._unwritten: dict[str, Rows] = {}
        self._journal = b""
        self._best = _best_arm(self._tables["trials"], description.get("metric", "loss"))
        self._next_write = 0.0
        earlier = existing.description["commands"] if existing and len(existing.trials) else []
        commands = list(dict.fromkeys([*earlier, *description["commands"]]))
        self.description = {"format": schema.FORMAT, **description, "commands": commands}
        self._command = {"command": commands.index(description["commands"][0])}
        if earlier and existing:
            self.description["spaces"] = sorted({*existing.description.get("spaces", []), *description["spaces"]})
        if existing:  # Trials of earlier searches may have imported what this one doesn't.
            self.description["imports"] = existing.description.get("imports", {}) | description["imports"]
            self.description["folders"] = list(
                dict.fromkeys(description["folders"] + existing.description.get("folders", []))
            )
        if existing and not len(existing.trials):  # Such a study takes any data, and these may be of other data.
            for name in "reference.parquet", "splits.parquet", schema.REFERENCE_PREDICTIONS:
                (folder / name).delete()
            for name in (folder / schema.PREDICTIONS_FOLDER).files():
                (folder / schema.PREDICTIONS_FOLDER / name).delete()
        self._predictions = PredictionFiles(folder, splits)
        kept = existing.description.get("kept_texts") if earlier and existing else None
        self.description["kept_texts"] = min(
            kept or description["data"]["fingerprints"]["validation"]["rows"],
            texts_to_keep(len(self._tables["trials"]) + new_trials),
        )
        text = yaml.safe_dump(self.description, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
        (folder / schema.DESCRIPTION_FILE).write(text.encode())
        if not (folder / "splits.parquet").exists():
            write_table(folder, "splits", splits, description)
        if not (folder / "trials.parquet").exists():
            self._write_tables()

    def add(self, trial_id: str, rows: Rows) -> None:
        """Record a trial, in place of any earlier attempt at it."""
        self._unwritten[trial_id] = rows | {"trials": [row | self._marks | self._command for row in rows["trials"]]}

    @property
    def due(self) -> bool:
        """Whether it is time to save. A crash between two saves loses rows, but none of their stages."""
        return time.monotonic() >= self._next_write

    def save(self, progress: Mapping[str, Any], journal: bytes | None = None) -> None:
        started = time.monotonic()
        self._check_lock()
        if journal and journal != self._journal:
            (self.folder / schema.JOURNAL_FILE).write(journal)
            self._journal = journal
        if self._unwritten:
            self._write_tables()
        (self.folder / schema.PROGRESS_FILE).write(json.dumps({**self._marks, "best": self._best, **progress}).encode())
        self._next_write = started + max(1.0, (time.monotonic() - started) / WRITING_SHARE)

    def _write_predictions(self) -> None:
        by_file: dict[str, dict[str, Any]] = defaultdict(dict)
        for trial_id, rows in self._unwritten.items():
            by_file[file_of(rows["trials"][0]["configuration_id"])][trial_id] = {
                row["arm"]: self._predictions.as_block(row["predictions"], texts=self.description["kept_texts"])
                for row in rows["predictions"]
            }
        for name, trials in by_file.items():
            self._predictions.replace(name, trials)

    def _write_tables(self) -> None:
        self._write_predictions()
        for name, table in self._tables.items():
            added = schema.table_of(name, (row for rows in self._unwritten.values() for row in rows[name]))
            table = pd.concat([table[~table.trial_id.isin(list(self._unwritten))], added], ignore_index=True)
            write_table(self.folder, name, table, self.description)
            self._tables[name] = table
        self._unwritten.clear()
        self._best = _best_arm(self._tables["trials"], self.description.get("metric", "loss"))


def _best_arm(trials: pd.DataFrame, metric: str) -> dict[str, Any] | None:
    """The best mean over seeds, for a list of studies that opens none of them."""
    means = trials.groupby(["model", "configuration_id"])[[f"{arm}_{metric}" for arm in schema.ARMS]].mean()
    if (signed := (METRIC_SIGNS[metric] * means).max(axis=1).dropna()).empty:
        return None
    return {"metric": metric, "score": METRIC_SIGNS[metric] * signed.max(), "model": signed.idxmax()[0]}
