"""The verbs that read a study."""

import json
from pathlib import Path
from typing import Any

from tune_ssl.analysis.standings import status_of
from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath, studies_root
from tune_ssl.storage.schema import COMPARISON_FILE, REPORT_FILE
from tune_ssl.study import Study
from tune_ssl.wording import printable


def report(study: str | Path | Study, *others: str | Path | Study, output: str | Path | None = None) -> Path | str:
    """Write the page of a study, or of several to compare them, and return its path."""
    from tune_ssl.reporting.page.render import render

    studies = [each if isinstance(each, Study) else Study.open(each) for each in (study, *others)]
    path = StoragePath.of(output) if output else studies[0].location / (COMPARISON_FILE if others else REPORT_FILE)
    if not path.name.lower().endswith((".html", ".htm")):
        raise InputError(f"--output takes the name of an HTML file, such as report.html, not '{output}'.")
    path.write(render(studies).encode())
    return Path(str(path)) if path.local and "://" not in str(path) else str(path)


def dashboard(folder: str | Path | None = None, *, port: int = 8266) -> None:
    """Serve a folder or URI of studies to this machine's browsers, until interrupted."""
    from tune_ssl.reporting.dashboard.server import serve

    root = StoragePath.of(folder) if folder else studies_root()
    if folder and root.local and not root.local.is_dir():
        raise InputError(f"{root} is not a folder. Give the one that holds your studies.")
    serve(
        root, port, lambda url: print(printable(f"The studies in {root} are at {url}. Ctrl-C ends this."), flush=True)
    )


def report_values(study: Study) -> dict[str, Any]:
    """A report's numbers as plain JSON values."""
    names = (
        "comparisons",
        "tuned_gain",
        "winners",
        "per_class",
        "confusions",
        "calibration",
        "cost",
        "importance",
        "hypotheses",
        "still_improving",
        "reference",
        "confirmation",
    )
    tables = {name: getattr(study, name) for name in names}
    records = {
        name: json.loads(table.reset_index(drop=not table.index.name).to_json(orient="records", double_precision=15))
        for name, table in tables.items()
    }
    return status_of(study) | {"answer": study.answer, "findings": study.findings} | records
