"""Trials whose own class, weights or text have changed since they ran. They are kept apart, and run again."""

import itertools
from collections.abc import Mapping

import pandas as pd

from tune_ssl.paths import StoragePath
from tune_ssl.storage import schema
from tune_ssl.storage.reader import Results
from tune_ssl.storage.writer import write_table


def changed_imports(study: Results, fingerprints: Mapping[str, str]) -> list[str]:
    """Each `setting=value` that stood for something else in trials of the study."""
    recorded = study.description.get("imports", {})
    return [name for name, now in fingerprints.items() if recorded.get(name, now) != now and _using(study, name).any()]


def _using(study: Results, name: str) -> pd.Series:
    setting, _, value = name.partition("=")
    return study.trials[setting].astype(str) == value


def without(study: Results, names: list[str]) -> Results:
    outdated = pd.concat([study.trials.trial_id[_using(study, name)] for name in names])
    tables = {name: getattr(study, name) for name in schema.TRIAL_TABLES}
    return Results(
        study.location, study.description, {name: rows[~rows.trial_id.isin(outdated)] for name, rows in tables.items()}
    )


def set_aside(current: Results) -> StoragePath:
    """Copy the folder's study as it is, and then leave only the `current` trials in it. Return the copy."""
    folder = current.location
    copies = (folder / schema.EARLIER_FOLDER / str(number) for number in itertools.count(1))
    copy = next(each for each in copies if not (each / schema.DESCRIPTION_FILE).exists())
    for part in f"{schema.CONFIRMATION_FOLDER}/", "":
        predictions = (folder / f"{part}{schema.PREDICTIONS_FOLDER}").files()
        names = [
            *(f"{schema.PREDICTIONS_FOLDER}/{name}" for name in predictions),
            *(schema.REFERENCE_PREDICTIONS, schema.CONFIRMATION_PREDICTIONS),
            *(f"{table}.parquet" for table in schema.TABLES),
            schema.DESCRIPTION_FILE,
        ]
        for name in names:
            if (content := (folder / (part + name)).read()) is not None:
                (copy / (part + name)).write(content)
    if not current.confirmation.configuration_id.isin(current.trials.configuration_id).all():
        (folder / "confirmation.parquet").delete()
        (folder / schema.CONFIRMATION_PREDICTIONS).delete()
    for name in reversed(schema.TRIAL_TABLES):
        write_table(folder, name, getattr(current, name), current.description)
    for name in predictions.keys() - {f"{each}.parquet" for each in current.trials.configuration_id}:
        (folder / schema.PREDICTIONS_FOLDER / name).delete()
    return copy
