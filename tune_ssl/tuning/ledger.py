"""What a study has done so far, configuration by configuration."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tune_ssl.config import Settings
from tune_ssl.results.reader import Results
from tune_ssl.results.schema import settings_of
from tune_ssl.space.space import Configuration


@dataclass(frozen=True)
class Verdict:
    status: str
    value: float | None = None
    """The objective's mean over the seeds, if all of them completed."""


class Ledger:
    def __init__(self, study: Results | None, objective: str, asha: bool):
        self._objective, self._asha = objective, asha
        self._rows: dict[str, dict[int, Mapping[str, Any]]] = defaultdict(dict)
        for row in study.trials.to_dict("records") if study else []:
            self.add(row)

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows[row["configuration_id"]][row["seed"]] = row

    def configurations(self) -> Iterator[Settings]:
        """Those with any row, oldest first."""
        return (settings_of(next(iter(rows.values()))).replace(seed=0) for rows in self._rows.values())

    def survived(self, configuration: str) -> bool:
        """Whether it has a completed trial. Its further seeds are then not pruned."""
        return any(row["status"] == "completed" for row in self._rows.get(configuration, {}).values())

    def missing_seeds(self, configuration: Configuration) -> tuple[int, ...]:
        """Failed trials are missing. So are pruned ones, to a search that doesn't prune."""
        statuses = {seed: row["status"] for seed, row in self._rows.get(configuration.id, {}).items()}
        if self._asha and set(statuses.values()) & {"pruned", "completed", "failed"} == {"pruned"}:
            return ()
        return tuple(seed for seed in configuration.seeds if statuses.get(seed) not in ("completed", "diverged"))

    def verdict(self, configuration: Configuration) -> Verdict:
        known = self._rows.get(configuration.id, {})
        rows = [known[seed] for seed in configuration.seeds if seed in known]
        statuses = {row["status"] for row in rows}
        for status in "failed", "diverged", "pruned":
            if status in statuses:
                return Verdict(status)
        if len(rows) < len(configuration.seeds):
            return Verdict("pruned" if any(row["status"] == "pruned" for row in known.values()) else "failed")
        return Verdict("completed", statistics.fmean(row[self._objective] for row in rows))
