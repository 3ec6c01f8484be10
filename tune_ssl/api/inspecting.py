"""The verbs that show data, spaces and the cache."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_ssl.corpus.dataset import Datasets, on_labeled_text
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.pretext_text import TooLittleText
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.summary import summarize
from tune_ssl.errors import InputError, unknown
from tune_ssl.paths import studies_root
from tune_ssl.spec.settings import Settings, parse_value
from tune_ssl.spec.space_files import built_in_spaces, load_space
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.conflicts import conflict
from tune_ssl.tuning.fitting import within_the_text
from tune_ssl.tuning.request import CACHE_NAME


def data(data: str | Path | None = None, *, set: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Any]:
    """What the data options read: rows, classes, splits, vocabulary and samples."""
    settings = Settings.model_validate({name: parse_value(name, value) for name, value in (set or {}).items()})
    datasets = Datasets(load_corpus(DataOptions.only({"data": data, **options})))
    if reason := conflict(settings, datasets):
        raise InputError(f"These settings can't run: {reason}.")
    notes = []
    if "pretext_size" not in (set or {}):
        try:
            datasets.for_settings(settings := within_the_text(settings, datasets))
        except TooLittleText as error:  # A first look at a few rows should still show how they were read.
            settings, notes = on_labeled_text(settings), [f"A search would stop here: {error}"]
    summary = summarize(datasets.corpus, datasets.for_settings(settings))
    return summary | ({"notes": summary["notes"] + notes, "windows": {}, "window_samples": []} if notes else {})


def spaces(name: str | None = None) -> dict[str, str] | str:
    """The built-in spaces and what each is for; or the YAML of the named one."""
    built_in = built_in_spaces()
    if name is None:
        return {each: load_space(each).description for each in built_in}
    if name not in built_in:
        raise InputError(unknown("space", name, built_in))
    return built_in[name].read_text("utf-8")


def cache(cache: str | Path | None = None, *, prune: bool = False, keep: str | None = None) -> dict[str, Any]:
    """The size of a stage cache. With `prune`, it is first emptied, or cut down to `keep`, such as "2GB"."""
    amount = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b?", str(keep or 0).strip().lower())
    if not amount or (keep and not prune):
        raise InputError(f"--keep goes with --prune, and takes a size such as 500MB or 2GB; it was given '{keep}'.")
    stages = StageCache(cache or studies_root() / CACHE_NAME)
    freed = stages.prune(int(float(amount[1]) * 1000 ** " kmgt".index(amount[2] or " "))) if prune else 0
    return {"cache": str(stages.folder), **stages.usage(), "freed_bytes": freed}
