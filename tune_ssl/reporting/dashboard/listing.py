"""A folder's studies, each from its small file of progress alone."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tune_ssl.analysis.standings import RUNNING, state_of
from tune_ssl.paths import StoragePath
from tune_ssl.storage.locking import is_locked
from tune_ssl.storage.reader import caption, read_progress
from tune_ssl.storage.schema import DESCRIPTION_FILE, PROGRESS_FILE
from tune_ssl.wording import duration, metric_name, score_text

READERS = 16
"""An object store takes tens of milliseconds for each answer."""


def find_study(root: StoragePath, name: str) -> StoragePath | None:
    """Only a name from the listing leads anywhere, so none leads out of the folder."""
    folder = _candidates(root).get(name)
    return folder if folder and (folder / DESCRIPTION_FILE).exists() else None


def _candidates(root: StoragePath) -> dict[str, StoragePath]:
    if (root / DESCRIPTION_FILE).exists():
        return {root.name: root}
    return {name: root / name for name in root.folders() if not name.startswith(".")}


def list_studies(root: StoragePath) -> list[dict[str, Any]]:
    """Those that are running first, and then the latest."""
    with ThreadPoolExecutor(1 if root.local else READERS) as readers:
        rows = [row for row in readers.map(_row, _candidates(root).values()) if row]
    return sorted(rows, key=lambda row: (row["state"] != RUNNING, -row["changed"]))


def _row(study: StoragePath) -> dict[str, Any] | None:
    if not (study / DESCRIPTION_FILE).exists():
        return None
    progress = read_progress(study)
    state, best = state_of(is_locked(study), progress), progress.get("best")
    return {
        "name": study.name,
        "state": state,
        "trials": f"{progress['finished']:,} of {progress['trials']:,}" if "trials" in progress else "",
        "left": duration(progress["seconds_left"]) if state == RUNNING and "seconds_left" in progress else "",
        "best": f"{metric_name(best['metric'])} {score_text(best['metric'], best['score'])}" if best else "",
        "model": best["model"] if best else "",
        "data": caption(progress["data"], progress["quick"]).removeprefix("data: ") if "data" in progress else "",
        "changed": (study / PROGRESS_FILE).info().mtime_ns or 0,
    }
