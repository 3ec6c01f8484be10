"""The options that say which data to read."""

import codecs
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError, unknown

NAMED_DATA = ("thesis", "demo", "demo-shuffled")
_TABLES = ("labeled", "validation", "test", "parallel")


@dataclass(frozen=True, eq=False)
class DataOptions:
    """A source is a path, a Hub id, or from Python a DataFrame, a `datasets.Dataset` or a list of texts."""

    data: str | Path | None = None
    labeled: Any = None
    validation: Any = None
    test: Any = None
    unlabeled: tuple[Any, ...] = ()
    text_column: str | int | None = None
    label_column: str | int | None = None
    no_header: bool = False
    encoding: str | None = None
    parallel: Any = None

    @classmethod
    def names(cls) -> list[str]:
        return [option.name for option in fields(cls)]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "DataOptions":
        given = {name: options[name] for name in cls.names() if options.get(name) is not None}
        unlabeled = given.get("unlabeled", ())
        # A list of strings is a list of paths and ids. Texts in memory come as a Series, or as a list within the list.
        given["unlabeled"] = tuple(unlabeled) if isinstance(unlabeled, list | tuple) else (unlabeled,)
        return cls(**given)

    @classmethod
    def only(cls, options: Mapping[str, Any]) -> "DataOptions":
        """As `of`, where no other option belongs."""
        if stray := [name for name in options if name not in cls.names()]:
            raise InputError(unknown("option", stray[0], cls.names()))
        return cls.of(options)

    def __post_init__(self) -> None:
        anywhere = ("data",) if self.parallel is None else ("data", "parallel", "encoding")
        own = [f"--{name.replace('_', '-')}" for name in self.given() if name not in anywhere]
        if own and self.data is not None:
            raise InputError(
                f"--data and {own[0]} don't go together: --data is a whole corpus. For your own texts, give --labeled."
            )
        if own and self.labeled is None:
            raise InputError(f"{own[0]} goes with --labeled, which names your labeled texts.")
        check_encoding(self.encoding)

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
        return replace(self, **tables, **folder, unlabeled=unlabeled)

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
            written = _written(source, role)
            return (
                str(Path(written).expanduser().resolve())
                if is_path(source) and Path(written).expanduser().exists()
                else written
            )

        given = self.map_sources(absolute).given()
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


IN_MEMORY = "TABLE_IN_MEMORY"


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _written(source: Any, role: str) -> str:
    return str(source) if is_path(source) else IN_MEMORY


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise InputError(
            f"--encoding: '{encoding}' is unknown. Usual ones are utf-8, cp1252, utf-16 and gb18030."
        ) from None
