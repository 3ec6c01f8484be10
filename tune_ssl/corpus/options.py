"""The options that say which data to read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError, unknown
from tune_ssl.paths import is_path, local_path
from tune_ssl.storage.schema import TABLE_IN_MEMORY
from tune_ssl.tables.delimited import Dialect
from tune_ssl.tables.dialects import BY_FILE, check_files, dialect_of, moved

NAMED_DATA = ("thesis", "demo", "demo-shuffled")
MAX_FOLDS = 20
_TABLES = ("labeled", "validation", "test", "parallel")
_REPEATABLE = ("unlabeled", "text_column", "missing_label", *BY_FILE)


@dataclass(frozen=True, eq=False)
class DataOptions:
    """A source is a path, a Hub id, or from Python a DataFrame, a `datasets.Dataset` or a list of texts."""

    data: str | Path | None = None
    labeled: Any = None
    validation: Any = None
    test: Any = None
    unlabeled: tuple[Any, ...] = ()
    text_column: tuple[str | int, ...] = ()
    label_column: str | int | None = None
    no_header: bool = False
    encoding: tuple[str, ...] = ()
    """Like the next two, values as `VALUE` for all files or as `FILE=VALUE` for one."""
    separator: tuple[str, ...] = ()
    quote: tuple[str, ...] = ()
    labels_as_written: bool = False
    missing_label: tuple[str, ...] = ()
    parallel: Any = None
    folds: str | int | None = None
    """`auto`, the default; `none`; or a number."""

    @classmethod
    def names(cls) -> list[str]:
        return [option.name for option in fields(cls)]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "DataOptions":
        given = {name: options[name] for name in cls.names() if options.get(name) is not None}
        # A list of strings is a list of paths and ids. Texts in memory come as a Series, or as a list within the list.
        given.update((name, several(given[name])) for name in _REPEATABLE if name in given)
        return cls(**given)

    @classmethod
    def only(cls, options: Mapping[str, Any]) -> "DataOptions":
        """As `of`, where no other option belongs."""
        if stray := [name for name in options if name not in cls.names()]:
            raise InputError(unknown("option", stray[0], cls.names()))
        return cls.of(options)

    def __post_init__(self) -> None:
        if str(self.folds).lower() not in ("auto", "none", *map(str, range(2, MAX_FOLDS + 1))):
            raise InputError(f"--folds takes auto, none or a number from 2 to {MAX_FOLDS}, not '{self.folds}'.")
        anywhere = ("data", "folds") if self.parallel is None else ("data", "folds", "parallel", *BY_FILE)
        own = [f"--{name.replace('_', '-')}" for name in self.given() if name not in anywhere]
        if own and self.data is not None:
            raise InputError(
                f"--data and {own[0]} don't go together: --data is a whole corpus. For your own texts, give --labeled."
            )
        if own and self.labeled is None:
            raise InputError(f"{own[0]} goes with --labeled, which names your labeled texts.")
        check_files(self.given(), [*(getattr(self, name) for name in _TABLES), *self.unlabeled])

    @property
    def fold_count(self) -> int | None:
        """0 for one split, and None to go by the size of the data."""
        return {"auto": None, "none": 0}.get(name := str(self.folds or "auto").lower(), name.isdigit() and int(name))

    def split_like(self, data: Mapping[str, Any]) -> "DataOptions":
        """With `auto` standing for the folds of an existing study. `data` is that entry of its description."""
        folds = data.get("options", {}).get("folds") if data.get("folds") else "none"
        return replace(self, folds=folds) if self.fold_count is None and self.labeled is not None else self

    def dialect(self, source: Any) -> Dialect:
        return dialect_of(source, self.given())

    def given(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.names()}
        return {
            name: value
            for name, value in values.items()
            if value is not None and value is not False and not (isinstance(value, tuple) and not value)
        }

    def map_sources(self, change: Callable[[Any, str], Any]) -> "DataOptions":
        """With each source changed, given the source and a name for its role."""
        tables = {name: change(getattr(self, name), name) for name in _TABLES if getattr(self, name) is not None}
        folder = {} if self.data is None or self.data in NAMED_DATA else {"data": change(self.data, "data")}
        unlabeled = tuple(
            change(source, f"unlabeled-{number}") for number, source in enumerate(self.unlabeled, start=1)
        )
        changed = [(getattr(self, name), new) for name, new in tables.items()]
        changed += zip(self.unlabeled, unlabeled, strict=True)
        by_file: dict[str, Any] = {
            name: tuple(moved(each, changed) for each in getattr(self, name)) for name in BY_FILE
        }
        return replace(self, **tables, **folder, **by_file, unlabeled=unlabeled)

    def words(self) -> list[str]:
        """As on the command line."""
        words = []
        for name, value in self.map_sources(_written).given().items():
            for each in value if isinstance(value, tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]
        return words

    def stored(self) -> dict[str, Any]:
        """For `study.yaml`, so that the data can be read again from any folder."""

        def absolute(source: Any, role: str) -> str:
            exists = is_path(source) and local_path(source).exists()
            return str(local_path(source).resolve()) if exists else _written(source, role)

        given = self.map_sources(absolute).given()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def several(given: Any) -> tuple[Any, ...]:
    """The values of an option that can be repeated."""
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


def _written(source: Any, role: str) -> str:
    return str(source) if is_path(source) else TABLE_IN_MEMORY
