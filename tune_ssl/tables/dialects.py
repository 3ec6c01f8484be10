"""The options that say how a file is written. Each value is for all files, or as `FILE=VALUE` for one or a folder."""

import codecs
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.paths import is_path, local_path
from tune_ssl.tables.delimited import Dialect

BY_FILE = ("encoding", "separator", "quote")
_NAMED = {"separator": {"tab": "\t", "\\t": "\t"}, "quote": {"none": ""}}


def dialect_of(source: Any, options: Mapping[str, Any]) -> Dialect:
    """The value for the nearest file or folder wins."""
    values: dict[str, str] = {}
    for name in BY_FILE:
        given = sorted(map(_split, options.get(name, ())), key=lambda each: len(each[0].parts) if each[0] else 0)
        if applying := [value for file, value in given if not file or _is_within(source, file)]:
            values[name] = _parse(name, applying[-1])
    return Dialect(**values, no_header=bool(options.get("no_header")))


def check_files(options: Mapping[str, Any], sources: Iterable[Any]) -> None:
    """Refuse a value that is not valid, or that names a file which is not read."""
    read = [local_path(source).resolve() for source in sources if is_path(source)]
    for name, given in [(option, each) for option in BY_FILE for each in options.get(option, ())]:
        file, value = _split(given)
        _parse(name, value)
        if file and not any(file.is_relative_to(source) for source in read):
            raise InputError(f"--{name} {given} names a file that this command doesn't read. Give its path as there.")


def moved(given: str, changes: Iterable[tuple[Any, Any]]) -> str:
    """The same value, after each source has moved from the first of a pair of `changes` to the second."""
    file, value = _split(given)
    for old, new in changes:
        if file and is_path(old) and _is_within(file, source := local_path(old).resolve()):
            return f"{Path(new, file.relative_to(source))}={value}"
    return given


def _split(given: str) -> tuple[Path | None, str]:
    file, _, value = str(given).rpartition("=")
    return (local_path(file).resolve(), value) if file and value else (None, str(given))


def _is_within(source: Any, folder: Path) -> bool:
    return isinstance(source, Path) and source.resolve().is_relative_to(folder)


def _parse(name: str, value: str) -> str:
    if name == "encoding":
        try:
            "".encode(codecs.lookup(value).name)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding: '{value}' is unknown. Usual ones are utf-8, cp1252, utf-16 and gb18030."
            ) from None
        return value
    if value.lower() in _NAMED[name]:
        return _NAMED[name][value.lower()]
    if len(value) != 1 or value in " \r\n" + '"' * (name == "separator"):
        raise InputError(f"--{name} takes one character, or the word {next(iter(_NAMED[name]))}; not '{value}'.")
    return value
