"""A study's recorded searches as commands, or as Python calls, that can be run again where the study is now."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import OBJECT_IN_MEMORY, SPACE_IN_MEMORY, TABLE_IN_MEMORY

Options = list[tuple[str, str | None]]
_FLAGS = ("--quick", "--asha", "--no-header", "--labels-as-written")
_IN_MEMORY = {SPACE_IN_MEMORY, TABLE_IN_MEMORY, OBJECT_IN_MEMORY}
_NUMBERS = ("seeds", "samples", "search_seed", "cpus_per_trial", "gpus_per_trial")


def searches(study: Results) -> list[str]:
    """Every search that added to the study."""
    return _written(study, [_options(command) for command in study.description["commands"]])


def with_seeds(study: Results, seeds: int, configurations: Iterable[str]) -> str:
    """What gives these configurations so many seeds: the searches that ran them, on one line."""
    commands, trials = study.description["commands"], study.trials
    numbers = trials[trials.configuration_id.isin(list(configurations))].groupby("configuration_id").command.max()
    # Studies of formats 1 and 2 don't say which search ran a trial.
    chosen = commands if numbers.isna().any() else [commands[number] for number in sorted(set(numbers))]
    kept = (
        [(name, value) for name, value in _options(command) if name != "--seeds" and not str(value).startswith("seed=")]
        for command in chosen
    )
    lines = _written(study, [[*options, ("--seeds", str(seeds))] for options in kept])
    return (" && " if lines[0].startswith("tune-ssl") else "; ").join(lines)


def _options(command: str) -> Options:
    words = iter(shlex.split(command)[2:])
    return [(word, None if word in _FLAGS else next(words, "")) for word in words]


def _written(study: Results, searches: list[Options]) -> list[str]:
    here = [
        [
            *((flag, _found_here(study, flag, value)) for flag, value in options if flag != "--study"),
            ("--study", str(study.location) + study.location.query),
        ]
        for options in searches
    ]
    in_memory = any(value in _IN_MEMORY for options in here for _, value in options)
    return list(dict.fromkeys(map(_call if in_memory or study.description.get("python") else _command, here)))


def _found_here(study: Results, flag: str, value: str | None) -> str | None:
    """The recorded absolute path, where a relative one was for another working folder."""
    paths = study.description["data"].get("options", {}) | {"space": study.description.get("space_file")}
    stored = paths.get(flag.removeprefix("--"))
    for path in (Path(str(each)) for each in (stored if isinstance(stored, list) else [stored])):
        if value and path.is_absolute() and path.name == Path(value).name and not Path(value).exists():
            return str(path)
    return value


def _command(options: Options) -> str:
    return shlex.join(["tune-ssl", "search", *(word for option in options for word in option if word is not None)])


def _call(options: Options) -> str:
    """What came from memory stands as a variable of its argument's name."""
    given: dict[str, list[Any]] = defaultdict(list)
    for flag, value in options:
        given[flag.removeprefix("--").replace("-", "_")].append(True if value is None else value)
    arguments = []
    for name, values in given.items():
        if name == "set":
            text = repr({key: _axis(value) for key, _, value in (each.partition("=") for each in values)})
        elif _IN_MEMORY.intersection(values):
            text = name
        else:
            text = repr(_value(values[0]) if name in _NUMBERS else values if len(values) > 1 else values[0])
        arguments.append(text if name == "space" else f"{name}={text}")
    return f"tune_ssl.search({', '.join(arguments)})"


def _axis(text: str) -> Any:
    return [_value(each) for each in text.split(",")] if "," in text and text[0] not in "[{" else _value(text)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
