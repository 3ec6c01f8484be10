"""A study's trials by configuration and seed, to tell what is missing and how a configuration ended."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tune_ssl.spec.settings import Settings
from tune_ssl.spec.space import Configuration
from tune_ssl.storage.schema import settings_of

Row = Mapping[str, Any]


class TrialIndex:
    def __init__(self, rows: Iterable[Row], objective: str, prunes: bool):
        """`prunes` says whether this search has a scheduler."""
        self._objective, self._prunes = objective, prunes
        self._rows: dict[str, dict[int, Row]] = defaultdict(dict)
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        self._rows[row["configuration_id"]][row["seed"]] = row

    def settings(self) -> Iterator[Settings]:
        """The settings of each configuration that has a row, oldest first."""
        return (settings_of(next(iter(rows.values()))).replace(seed=0) for rows in self._rows.values())

    def rows(self, configuration: Configuration) -> list[Row]:
        """The rows of a configuration, of any seed."""
        return list(self._rows.get(configuration.id, {}).values())

    def has_completed(self, configuration: Configuration) -> bool:
        """Whether one of its trials completed. Its further seeds are then not pruned."""
        return any(row["status"] == "completed" for row in self.rows(configuration))

    def missing_seeds(self, configuration: Configuration) -> tuple[int, ...]:
        """The seeds to run. Failed trials are missing, and so are pruned ones to a search that doesn't prune."""
        statuses = {row["seed"]: row["status"] for row in self.rows(configuration)}
        if self._prunes and set(statuses.values()) - {"diverged"} == {"pruned"}:
            return ()
        return tuple(seed for seed in configuration.seeds if statuses.get(seed) not in ("completed", "diverged"))

    def outcome(self, configuration: Configuration) -> tuple[str, float | None]:
        """A configuration's worst status, and the objective's mean if all its seeds completed."""
        known = self.rows(configuration)
        rows = [row for row in known if row["seed"] in configuration.seeds]
        for status in "failed", "diverged", "pruned":
            if any(row["status"] == status for row in rows):
                return status, None
        if len(rows) < len(configuration.seeds):
            return "pruned" if any(row["status"] == "pruned" for row in known) else "failed", None
        return "completed", statistics.fmean(row[self._objective] for row in rows)
