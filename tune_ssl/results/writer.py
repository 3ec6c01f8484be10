"""The one writer of a study folder."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from tune_ssl.errors import InputError
from tune_ssl.files import PARTIAL_SUFFIX, write_atomically
from tune_ssl.results import schema
from tune_ssl.results.reader import Results

Rows = dict[str, list[dict[str, Any]]]
"""One trial's rows, by table."""

WRITING_SHARE = 0.05
"""Tables are rewritten whole, so the larger they grow the less often: writing takes at most this share of the time."""


def existing_study(folder: Path, description: Mapping[str, Any]) -> Results | None:
    """The study in `folder`, if there is one. A study that the described search can't add to is refused."""
    if not (folder / schema.DESCRIPTION_FILE).exists():
        if folder.is_file() or any((folder / f"{name}.parquet").exists() for name in schema.TABLES):
            raise InputError(f"{folder} holds something that is not a study. Choose another folder with --study.")
        return None
    study = Results.open(folder)
    was, now = study.description["data"], description["data"]
    differences = []
    for part in was["fingerprints"] | now["fingerprints"]:
        there, here = (data["fingerprints"].get(part, {"rows": 0}) for data in (was, now))
        if there != here:
            differences.append(f"its {part} texts differ ({there['rows']:,} rows there, {here['rows']:,} here)")
    if differences:
        differences.insert(0, f"it ran on {was['name']}, and this search reads {now['name']}")
    if study.description["quick"] != description["quick"]:
        differences.append(f"it ran {'with' if study.description['quick'] else 'without'} --quick")
    if differences and len(study.trials):
        raise InputError(f"{folder} is another study: {'; '.join(differences)}. Choose a new folder with --study.")
    return study


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a study against other writers. The system lets go of the lock when its holder dies."""
    lock = FileLock(folder / schema.LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0.5)  # `status` holds it for an instant.
    except Timeout:
        raise InputError(
            f"Another search is writing to {folder}. Follow it with `tune-ssl status {folder}`, "
            "or choose another folder with --study."
        ) from None
    except OSError as error:
        raise InputError(f"Can't make a study at {folder}: {error.strerror}. Choose another with --study.") from error
    try:
        for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield
    finally:
        lock.release()


class StudyWriter:
    """Use it while holding `locked`."""

    def __init__(self, folder: Path, description: dict[str, Any], existing: Results | None):
        self.folder = folder
        self._marks = {"data": description["data"]["name"], "quick": description["quick"]}
        self._tables = {name: getattr(existing, name) if existing else schema.table_of(name) for name in schema.TABLES}
        self._unwritten: dict[str, Rows] = {}
        self._journal = b""
        self._next_write = 0.0
        earlier = existing.description["commands"] if existing and len(existing.trials) else []
        commands = list(dict.fromkeys([*earlier, *description["commands"]]))
        self.description = {"format": schema.FORMAT, **description, "commands": commands}
        text = yaml.safe_dump(self.description, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
        write_atomically(folder / schema.DESCRIPTION_FILE, text.encode())
        if not (folder / "trials.parquet").exists():
            self._write_tables()

    def add(self, trial_id: str, rows: Rows) -> None:
        """Record a trial, in place of any earlier attempt at it."""
        self._unwritten[trial_id] = rows | {"trials": [row | self._marks for row in rows["trials"]]}

    @property
    def due(self) -> bool:
        """Whether it is time to save. A crash between two saves loses rows, but none of their stages."""
        return time.monotonic() >= self._next_write

    def save(self, progress: Mapping[str, Any], journal: bytes | None = None) -> None:
        started = time.monotonic()
        if journal and journal != self._journal:
            write_atomically(self.folder / schema.JOURNAL_FILE, journal)
            self._journal = journal
        if self._unwritten:
            self._write_tables()
        write_atomically(self.folder / schema.PROGRESS_FILE, json.dumps({**self._marks, **progress}).encode())
        self._next_write = started + max(1.0, (time.monotonic() - started) / WRITING_SHARE)

    def _write_tables(self) -> None:
        for name, table in self._tables.items():
            added = schema.table_of(name, (row for rows in self._unwritten.values() for row in rows[name]))
            table = pd.concat([table[~table.trial_id.isin(list(self._unwritten))], added], ignore_index=True)
            table.attrs = dict(self._marks)
            write_atomically(self.folder / f"{name}.parquet", table.to_parquet(index=False))
            self._tables[name] = table
        self._unwritten.clear()
