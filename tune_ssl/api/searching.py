"""The verbs that plan and run a search."""

import contextlib
import io
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from tune_ssl.api.reading import report
from tune_ssl.results.schema import REPORT_FILE
from tune_ssl.study import Study
from tune_ssl.terminal.console import console
from tune_ssl.terminal.progress import ProgressDisplay
from tune_ssl.terminal.results import print_results
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.planning import Plan
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.search import make_plan, run_search
from tune_ssl.wording import count

SpaceSource = str | Path | Mapping[str, Any]


def search(space: SpaceSource, *, quiet: bool = False, **options: Any) -> Study:
    """Run the trials of `space` that its study lacks, and return the study.

    `space` is a built-in name, a YAML file, or a mapping with a file's keys. The options are those of
    `tune-ssl search`, with underscores:

    - the data: `data`, or `labeled`, `validation`, `test`, `unlabeled`, `text_column`, `label_column`, `no_header`,
      `encoding`, `separator`, `quote`, `missing_label`, `labels_as_written`; and `parallel`. A table may be a
      DataFrame or a `datasets.Dataset`.
    - the trials: `set` (a mapping from a setting to a value or a list), `quick`, `seeds`.
    - the search: `algorithm`, `samples`, `asha`, `objective`, `search_seed`, `time_budget`.
    - where and how: `study`, `cache`, `address`, `precision`, `cpus_per_trial`, `gpus_per_trial`.

    With `quiet`, nothing is printed. A failed trial raises nothing: it is a row of `Study.trials`, with its `error`.
    """
    return search_and_count_failures(Request.of(space, options), quiet, python=True)[0]


def search_and_count_failures(request: Request, quiet: bool, python: bool = False) -> tuple[Study, int]:
    """The study, and the number of trials that failed in this search."""
    with displayed(quiet) as (display, out):
        ending = run_search(Agenda(request, python=python), display)
    study = Study.open(request.study_folder)
    if ending.changed or not (study.place / REPORT_FILE).exists():
        report(study)
    print_results(out, study)
    if ending.not_run:
        out.print(
            f"The time budget ran out with {count(ending.not_run, 'trial')} left. The same command goes on from here."
        )
    return study, ending.failed


def plan(space: SpaceSource, **options: Any) -> Plan:
    """What `search` would do with the same arguments: its trials, its stages, and its time here."""
    with displayed(quiet=False) as (display, _):
        return make_plan(Agenda(Request.of(space, options)), display)


@contextlib.contextmanager
def displayed(quiet: bool) -> Iterator[tuple[ProgressDisplay, Console]]:
    """Progress for standard error, and a console for results."""
    out, err = (console(io.StringIO() if quiet else file) for file in (sys.stdout, sys.stderr))
    with contextlib.closing(ProgressDisplay(err)) as display:
        yield display, out
