"""Reading a study, at any moment of its run."""

import functools
import io
import json
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import pandas as pd

from tune_ssl.errors import InputError, damaged
from tune_ssl.paths import StoragePath
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.equivalence import DataSize
from tune_ssl.spec.settings import FOLLOWS, SETTING_NAMES
from tune_ssl.storage import schema
from tune_ssl.storage.description import parse_description
from tune_ssl.storage.locking import is_locked
from tune_ssl.storage.predictions import Blocks, PredictionFiles, file_of

Options = ParamSpec("Options")
Table = TypeVar("Table")


class Results:
    """A study's folder as it was when opened. Open it again to see what a running search has added."""

    def __init__(self, location: StoragePath, description: dict[str, Any], tables: dict[str, pd.DataFrame]):
        self.location = location
        self.description = description
        """What `study.yaml` holds."""
        self.trials = tables["trials"]
        """A row for each configuration and seed."""
        self.epochs = tables["epochs"]
        """A row for each trial, stage and epoch."""
        self.rungs = tables["rungs"]
        """A row for each trial and each length of pretraining at which ASHA scored it."""

    @classmethod
    def open(cls, path: str | Path | StoragePath) -> Self:
        location = StoragePath.of(path)
        description = _read_description(location)
        # The reverse of the order of writing, so that each trial read has its epochs and rungs.
        tables = {name: read_table(location, name) for name in reversed(schema.TRIAL_TABLES)}
        known = tables["trials"].trial_id
        return cls(location, description, {name: table[table.trial_id.isin(known)] for name, table in tables.items()})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.location)!r}, {len(self.trials)} trials, {self.caption})"

    @property
    def path(self) -> Any:
        """The folder as a `Path`, or its URI."""
        return self.location.local or str(self.location)

    @property
    def caption(self) -> str:
        return caption(self.description["data"]["name"], self.description["quick"])

    @property
    def metric(self) -> str:
        """What picks the winners and gets the verdicts."""
        return self.description.get("metric", "loss")

    @cached_property
    def varied(self) -> list[str]:
        """The settings that differ between configurations, without those that only follow another."""
        trials = self.trials
        differing = [name for name in SETTING_NAMES if name != "seed" and trials[name].nunique(dropna=False) > 1]
        return [name for name in differing if name not in FOLLOWS or not trials[name].equals(trials[FOLLOWS[name]])]

    @cached_property
    def data_size(self) -> DataSize:
        data, reference = self.description["data"], self.reference_candidates
        # Formats 1 and 2 lack the size of the largest class, but budgets above it have one and the same reference.
        repeated = reference.labels_per_class[reference.duplicated(["loss", "accuracy"], keep=False)].dropna()
        largest = data.get("largest_class") or min(repeated, default=math.inf)
        return DataSize(data["fingerprints"].get("train", {}).get("rows", math.inf), largest)

    @cached_property
    def training_ids(self) -> pd.Series:
        """For each configuration, an id that is equal for configurations that train the same thing."""
        first = self.trials.drop_duplicates("configuration_id")
        ids = [self.data_size.training_id(schema.settings_of(row)) for row in first.to_dict("records")]
        return pd.Series(ids, index=first.configuration_id, dtype="string")

    @cached_property
    def distinct(self) -> set[str]:
        """The configurations that count. Of several that train the same thing, that is the one with the most seeds."""
        seeds = (self.trials.status == "completed").groupby(self.trials.configuration_id, sort=False).sum()
        return set(self.training_ids[seeds.sort_values(ascending=False, kind="stable").index].drop_duplicates().index)

    @property
    def running(self) -> bool:
        return is_locked(self.location)

    @property
    def progress(self) -> dict[str, Any]:
        """The last progress that the latest search saved."""
        return read_progress(self.location)

    @cached_property
    def reference_candidates(self) -> pd.DataFrame:
        """The validation scores of each TF-IDF logistic regression that was fitted."""
        return read_table(self.location, "reference")

    @cached_property
    def reference(self) -> pd.DataFrame:
        """The best of them for each `labels_per_class` of the study."""
        best = best_first(self.reference_candidates, self.metric).drop_duplicates("labels_per_class")
        return best.sort_index().reset_index(drop=True)

    @cached_property
    def splits(self) -> pd.DataFrame:
        """A row for each labeled text, without the text."""
        return read_table(self.location, "splits")

    @cached_property
    def prediction_files(self) -> PredictionFiles:
        return PredictionFiles(self.location, self.splits)

    @cached_property
    def has_predictions(self) -> bool:
        """Whether every arm that finished has them. Trials of formats 1 to 3 don't."""
        scored = {arm: self.trials[self.trials[f"{arm}_loss"].notna()] for arm in schema.ARMS}
        if any(rows[f"{arm}_temperature"].isna().any() for arm, rows in scored.items()) or self.splits.empty:
            return False
        files = {f"{schema.PREDICTIONS_FOLDER}/{name}" for name in (self.location / schema.PREDICTIONS_FOLDER).files()}
        return all(files.issuperset(map(file_of, rows.configuration_id.unique())) for rows in scored.values())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each trial, arm and scored text; in a large study, for a sample of the texts."""
        known, blocks = set(self.trials.trial_id), Blocks()
        for name in self.trials.configuration_id.unique():
            blocks |= {key: each for key, each in self.prediction_files.read(file_of(name)).items() if key[0] in known}
        return self.prediction_files.table(blocks).to_pandas()

    @cached_property
    def confirmation(self) -> pd.DataFrame:
        """A row for each arm and new seed of the latest `confirm`."""
        return read_table(self.location, "confirmation")


def once_a_study(compute: Callable[Concatenate[Any, Options], Table]) -> Callable[Concatenate[Any, Options], Table]:
    """Keep a table that is drawn from a study alone with that study. Its callers may not change it."""

    @functools.wraps(compute)
    def remembered(study: Results, /, *options: Options.args, **named: Options.kwargs) -> Table:
        known, key = vars(study).setdefault("_drawn", {}), (compute, options, *named.items())
        if key not in known:
            known[key] = compute(study, *options, **named)
        return known[key]

    return remembered


def best_first(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The loss breaks ties, which are common in accuracy."""
    columns = list(dict.fromkeys([metric, "loss"]))
    return scores.sort_values(columns, ascending=[METRIC_SIGNS[name] < 0 for name in columns], kind="stable")


def caption(data: str, quick: bool) -> str:
    """What every output says about where its numbers come from."""
    return f"data: {data}" + ("; quick: small models, few epochs" if quick else "")


def read_progress(study: StoragePath) -> dict[str, Any]:
    try:
        progress = json.loads((study / schema.PROGRESS_FILE).read() or "{}")
    except ValueError:
        return {}
    return progress if isinstance(progress, dict) else {}


def _read_description(study: StoragePath) -> dict[str, Any]:
    file = study / schema.DESCRIPTION_FILE
    if (content := file.read()) is None:
        beside = sorted(str(other.parent) for other in Path("studies").glob(f"*/{schema.DESCRIPTION_FILE}"))
        remedy = f"Studies here: {', '.join(beside)}." if beside else "`tune-ssl search` makes one."
        raise InputError(f"{study} is not a study: it has no {schema.DESCRIPTION_FILE}. {remedy}")
    try:
        return parse_description(content, file)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(file, error) from error


def read_table(study: StoragePath, name: str) -> pd.DataFrame:
    file, types = study / f"{name}.parquet", schema.TABLES[name]
    # In one piece, since a search may replace the file between the reads of its footer and its columns.
    if (content := file.read()) is None:
        return schema.table_of(name)
    try:
        table = pd.read_parquet(io.BytesIO(content))
        if name == "trials" and (newer := [column for column in table if column not in types]):
            raise InputError(f"{file} has the column {newer[0]}, which this release doesn't know. Upgrade tune-ssl.")
        absent = {key: value for key, value in schema.WHERE_ABSENT.get(name, {}).items() if key not in table}
        table = table.assign(**absent)
        return table[list(types)].astype(types)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise damaged(file, error) from error
