"""Reading a study, at any moment of its run."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from tune_ssl.config import FOLLOWS, SETTING_NAMES
from tune_ssl.errors import InputError
from tune_ssl.results import schema


class Results:
    """A study's folder as it was when opened. Open it again to see what a running search has added."""

    def __init__(self, path: Path, description: dict[str, Any], tables: dict[str, pd.DataFrame]):
        self.path = path
        self.description = description
        """What `study.yaml` holds."""
        self.trials = tables["trials"]
        """A row for each configuration and seed."""
        self.epochs = tables["epochs"]
        """A row for each trial, stage and epoch."""
        self.rungs = tables["rungs"]
        """A row for each trial and each length of pretraining at which ASHA scored it."""

    @classmethod
    def open(cls, path: str | Path) -> Self:
        folder = Path(path).expanduser()
        if not (folder / schema.DESCRIPTION_FILE).is_file():
            beside = sorted(str(file.parent) for file in Path("studies").glob(f"*/{schema.DESCRIPTION_FILE}"))
            remedy = f"Studies here: {', '.join(beside)}." if beside else "`tune-ssl search` makes one."
            raise InputError(f"{folder} is not a study: it has no {schema.DESCRIPTION_FILE}. {remedy}")
        description = _read_description(folder / schema.DESCRIPTION_FILE)
        # The reverse of the order of writing, so that each trial read has its epochs and rungs.
        tables = {name: _read_table(folder, name) for name in reversed(schema.TABLES)}
        known = tables["trials"].trial_id
        return cls(folder, description, {name: table[table.trial_id.isin(known)] for name, table in tables.items()})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r}, {len(self.trials)} trials, {self.caption})"

    @property
    def caption(self) -> str:
        return caption(self.description["data"]["name"], self.description["quick"])

    @cached_property
    def varied(self) -> list[str]:
        """The settings that differ between configurations, without those that only follow another."""
        trials = self.trials
        differing = [name for name in SETTING_NAMES if name != "seed" and trials[name].nunique(dropna=False) > 1]
        return [name for name in differing if name not in FOLLOWS or not trials[name].equals(trials[FOLLOWS[name]])]

    @property
    def running(self) -> bool:
        lock = self.path / schema.LOCK_FILE
        try:
            if lock.exists():
                with FileLock(lock, timeout=0):
                    pass
        except Timeout:
            return True
        except OSError:
            pass  # Nobody searches in a folder that can't be written.
        return False

    @property
    def progress(self) -> dict[str, Any]:
        """What the latest search last said of itself."""
        return self._read_json(schema.PROGRESS_FILE)

    @property
    def reference(self) -> dict[str, float]:
        """The validation `loss` and `accuracy` of a TF-IDF logistic regression, once a search has fitted it."""
        return self._read_json(schema.REFERENCE_FILE)

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError):
            return {}


def caption(data: str, quick: bool) -> str:
    """What every output says about where its numbers come from."""
    return f"data: {data}" + ("; quick: small models, few epochs" if quick else "")


def _read_description(file: Path) -> dict[str, Any]:
    try:
        description = yaml.safe_load(file.read_bytes())
        version = int(description["format"])
        if missing := {"name", "data", "quick", "objective", "commands"} - set(description):
            raise KeyError(*missing)
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise _damaged(file, error) from error
    if version > schema.FORMAT:
        raise InputError(
            f"{file} has format {version}, and this release reads up to {schema.FORMAT}. Upgrade tune-ssl."
        )
    return description


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    file, types = folder / f"{name}.parquet", schema.TABLES[name]
    if not file.exists():
        return schema.table_of(name)
    try:
        # One open file, since a search may replace the path between the reads of its footer and its columns.
        with file.open("rb") as opened:
            return pd.read_parquet(opened)[list(types)].astype(types)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise _damaged(file, error) from error


def _damaged(file: Path, error: Exception) -> InputError:
    return InputError(
        f"{file} is damaged ({type(error).__name__}: {str(error).splitlines()[0][:150]}). Restore it from a copy, or "
        "search again with another --study: stages that are in the cache won't be trained again."
    )
