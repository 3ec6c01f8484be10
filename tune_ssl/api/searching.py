"""The verbs that plan and run a search."""

import contextlib
import io
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.console import Console

from tune_ssl.api.reading import report
from tune_ssl.reporting.terminal.console import console
from tune_ssl.reporting.terminal.progress import ProgressDisplay
from tune_ssl.reporting.terminal.results import print_results
from tune_ssl.storage.schema import REPORT_FILE
from tune_ssl.study import Study
from tune_ssl.tuning.planning import Plan
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.search import plan_search, run_search
from tune_ssl.tuning.state import SearchState
from tune_ssl.wording import count

SpaceSource = str | Path | Mapping[str, Any]


def search(space: SpaceSource, *, quiet: bool = False, **options: Any) -> Study:
    """Run the trials of `space` that its study lacks, and return the study.

    `space` is a built-in name, a YAML file, or a mapping with a file's keys. The options are those of
    `tune-ssl search`, with underscores:

    - the data: `data`, or `labeled`, `validation`, `test`, `unlabeled`, `text_column`, `label_column`, `no_header`,
      `encoding`, `separator`, `quote`, `missing_label`, `labels_as_written`, `folds`; and `parallel`. A table may be
      a DataFrame or a `datasets.Dataset`.
    - the trials: `set` (a mapping from a setting to a value or a list), `quick`, `seeds`.
    - the search: `algorithm`, `samples`, `asha`, `objective`, `metric`, `search_seed`, `time_budget`.
    - where and how: `study`, `cache`, `address`, `device`, `precision`, `cpus_per_trial`, `gpus_per_trial`,
      `log_to`.

    Python alone has `callbacks`, `searcher` and `scheduler` for Ray Tune's objects, and `sampler` for Optuna's.

    With `quiet`, nothing is printed. A failed trial raises nothing: it is a row of `Study.trials`, with its `error`.
    """
    return run(Request.of(space, options, from_python=True), quiet)[0]


def run(request: Request, quiet: bool) -> tuple[Study, bool]:
    """Search, write the report and print the results. Return the study, and whether a trial of this search failed."""
    began, state = datetime.now(UTC), SearchState(request)
    had_work = bool(state.unfinished)
    with displayed(quiet) as (display, out):
        has_changed = run_search(state, display)
    study = Study.open(request.study_folder)
    if has_changed or not (study.location / REPORT_FILE).exists():
        report(study)
    print_results(out, study)
    progress = study.progress if had_work and request.time_budget else {}
    if left := progress.get("trials", 0) - progress.get("finished", 0):
        out.print(f"The time budget ran out with {count(left, 'trial')} left. The same command goes on from here.")
    return study, bool((study.trials.finished_at[study.trials.status == "failed"] >= began).any())


def plan(space: SpaceSource, **options: Any) -> Plan:
    """What `search` would do with the same arguments: its trials, its stages, and its time here."""
    with displayed(quiet=False) as (display, _):
        return plan_search(SearchState(Request.of(space, options)), display)


@contextlib.contextmanager
def displayed(quiet: bool) -> Iterator[tuple[ProgressDisplay, Console]]:
    """Progress for standard error, and a console for results."""
    out, err = (console(io.StringIO() if quiet else file) for file in (sys.stdout, sys.stderr))
    with contextlib.closing(ProgressDisplay(err)) as display:
        yield display, out
