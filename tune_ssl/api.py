"""The command line's verbs as Python functions. Bad input raises `InputError`."""

import contextlib
import io
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_ssl.analysis.standings import status_of
from tune_ssl.config import Settings, parse_value
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.summary import summarize
from tune_ssl.errors import InputError
from tune_ssl.results.study import Study
from tune_ssl.space.files import built_in_spaces, load_space
from tune_ssl.terminal.progress import ProgressDisplay
from tune_ssl.terminal.summaries import print_results
from tune_ssl.terminal.text import console, count
from tune_ssl.trial.cache import StageCache
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.planning import Plan, Planner
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.search import run_search

SpaceSource = str | Path | Mapping[str, Any]


def search(space: SpaceSource, *, quiet: bool = False, **options: Any) -> Study:
    """Run the trials of `space` that its study lacks, and return the study.

    `space` is a built-in name, a YAML file, or a mapping with a file's keys. The options are those of
    `tune-ssl search`, with underscores: `data`, `set` (a mapping from a setting to a value or a list), `quick`,
    `seeds`, `algorithm`, `samples`, `asha`, `objective`, `search_seed`, `time_budget`, `study`, `cache`,
    `precision`, `cpus_per_trial` and `gpus_per_trial`. With `quiet`, nothing is printed.

    A failed trial raises nothing: it is a row of `Study.trials`, with its `error`.
    """
    return search_and_count_failures(Request.of(space, options), quiet)[0]


def search_and_count_failures(request: Request, quiet: bool) -> tuple[Study, int]:
    """The study, and the number of trials that failed in this search."""
    out, err = (console(io.StringIO() if quiet else file) for file in (sys.stdout, sys.stderr))
    with contextlib.closing(ProgressDisplay(err)) as display:
        ending = run_search(request, display)
    study = Study.open(request.study_folder)
    print_results(out, study)
    if ending.not_run:
        out.print(
            f"The time budget ran out with {count(ending.not_run, 'trial')} left. The same command goes on from here."
        )
    return study, ending.failed


def plan(space: SpaceSource, **options: Any) -> Plan:
    """What `search` would do with the same arguments: its trials, its stages, and its time on this machine."""
    return Planner(Agenda(Request.of(space, options))).plan()


def data(data: str | Path = "thesis", *, set: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What the data options read: rows, classes, splits, vocabulary and samples."""
    settings = Settings.model_validate({name: parse_value(name, value) for name, value in (set or {}).items()})
    corpus = load_corpus(data)
    return summarize(corpus, Datasets(corpus).for_settings(settings))


def spaces() -> dict[str, str]:
    """The built-in spaces and what each is for."""
    return {name: load_space(name).description for name in built_in_spaces()}


def status(study: str | Path) -> dict[str, Any]:
    """A study's progress and its best configuration so far. It works while the study runs."""
    return status_of(Study.open(study))


def cache(cache: str | Path = "studies/.cache", *, prune: bool = False, keep: str | None = None) -> dict[str, Any]:
    """The size of a stage cache. With `prune`, it is first emptied, or cut down to `keep`, such as "2GB"."""
    amount = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b?", str(keep or 0).strip().lower())
    if not amount or (keep and not prune):
        raise InputError(f"--keep goes with --prune, and takes a size such as 500MB or 2GB; it was given '{keep}'.")
    stages = StageCache(Path(cache).expanduser())
    freed = stages.prune(int(float(amount[1]) * 1000 ** " kmgt".index(amount[2] or " "))) if prune else 0
    return {"cache": str(stages.folder), **stages.usage(), "freed_bytes": freed}
