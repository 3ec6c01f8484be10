"""Finding the wanted columns of a table, and reading them row by row."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.tables.formats import HEADER_SEARCH_ROWS, Row, as_text, file_rows, format_of, memory_rows

TEXT_NAMES = (
    "text",
    "sentence",
    "utterance",
    "query",
    "message",
    "body",
    "content",
    "review",
    "comment",
    "tweet",
    "question",
    "description",
    "document",
)
LABEL_NAMES = ("label_text", "label", "labels", "category", "intent", "class", "target", "sentiment", "topic", "tag")
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]
    """What it may be called, the likeliest first."""
    option: str | None = None
    """The option that chooses it, if there is one."""
    chosen: str | int | None = None
    """That option's value: a name, or a number from 1."""
    or_usual: bool = False
    """Whether the choice was made for another table, so that a usual name may stand in for it."""

    @property
    def number(self) -> int | None:
        return int(self.chosen) if self.chosen is not None and str(self.chosen).isdecimal() else None

    def find(self, header: Sequence[str]) -> int | None:
        names = [name.strip().lower() for name in header]
        if self.number is not None and 1 <= self.number <= len(header):
            return self.number - 1
        chosen = [] if self.chosen is None else [str(self.chosen).strip().lower()]
        for name in [*chosen, *(self.names if self.or_usual or not chosen else [])]:
            if names.count(name) > 1:
                raise InputError(
                    f"it has {names.count(name)} columns named '{name}'. Choose one by its number with {self.option}."
                )
            if name in names:
                return names.index(name)
        return None


class Table:
    """The wanted columns of a file or of a table in memory, as text. Title rows and blank rows are passed over."""

    def __init__(
        self, source: Any, columns: Sequence[Column], name: str, encoding: str | None = None, no_header: bool = False
    ):
        self.name, self._source, self._columns = name, source, columns
        self._encoding, self._no_header = encoding, no_header
        self.headings: list[str] = []
        """What the columns turned out to be called, once reading has begun."""

    def __iter__(self) -> Iterator[list[str]]:
        try:
            yield from self._read()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error.__cause__
        except OSError as error:
            raise InputError(f"{self.name} can't be read: {error.strerror or error}.") from error

    def _read(self) -> Iterator[list[str]]:
        kind = self._kind()
        if kind == "lines":
            self.headings = ["each line"]
            yield from file_rows(self._source, kind, self._encoding, self._is_header)
            return
        all_rows = file_rows(self._source, kind, self._encoding, self._is_header) if kind else memory_rows(self._source)
        # Only a typed file has blank rows that stand for nothing, a title, or no header.
        typed = kind in ("delimited", "spreadsheet")
        rows = filter(_has_content, all_rows) if typed else all_rows
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        if not sample or not sample[0]:
            raise InputError("it is empty.")
        header, places, start = self._locate(sample, typed)
        self.headings = [header[place] if header else f"column {place + 1}" for place in places]
        width = len(header) if header else _usual_width(sample)
        for row in itertools.chain(sample[start:], rows):
            if len(row) != width:
                if _has_content(row[width:]):
                    raise InputError(
                        f"the row {str(row)[1:-1][:80]} has {len(row)} cells where the table has {width}. "
                        "Put double quotes around a text that holds the separator."
                    )
                row = row + [""] * width
            cells = [as_text(row[place]) for place in places]
            if not (
                typed and cells == self.headings and list(map(as_text, row)) == header
            ):  # Files joined end to end repeat their header.
                yield cells

    def _kind(self) -> str | None:
        if not isinstance(self._source, Path):
            return None
        kind = format_of(self._source)
        if kind not in (None, "lines"):
            return kind
        if len(self._columns) > 1 or (
            kind is None and self._columns[0].chosen is not None and not self._columns[0].or_usual
        ):
            return "delimited"
        if kind is None and not self._no_header:
            # Text that only has a line of its own for each row is no table; one that names its text column is.
            with contextlib.closing(file_rows(self._source, "lines", self._encoding, self._is_header)) as lines:  # type: ignore[type-var]
                first = next(lines, [""])[0]
            if any(self._is_header([cell.strip(' "') for cell in first.split(separator)]) for separator in "\t;,|"):
                return "delimited"
        return "lines"

    def _is_header(self, row: list[str]) -> bool:
        named = [column for column in self._columns if column.number is None]
        return bool(named) and not self._no_header and all(column.find(row) is not None for column in named)

    def _locate(self, sample: list[Row], typed: bool) -> tuple[list[str], list[int], int]:
        """The header, the place of each wanted column, and the first row of data."""
        texts = [
            [cell if isinstance(cell, str) else str(cell) for cell in row]
            for row in sample[: HEADER_SEARCH_ROWS if typed else 2]
        ]
        if typed and self._no_header:
            places = self._places_without_header(sample)
            if None not in places:
                return [], places, 0  # type: ignore[return-value]
            raise self._not_found([], texts[0])
        filled = Counter(sum(map(bool, row)) for row in texts).most_common(1)[0][0]
        first_full = (
            next(number for number, row in enumerate(texts) if sum(map(bool, row)) >= min(2, filled)) if typed else 0
        )
        number = next(
            (number for number, row in enumerate(texts if typed else texts[:1]) if self._is_header(row)), first_full
        )
        header = texts[number]
        places = [column.find(header) for column in self._columns]
        if None in places or len(set(places)) < len(places):
            raise self._not_found(header, texts[number + 1] if number + 1 < len(texts) else [])
        if typed and len(places) > 1 and not self._is_header(header):
            label = places[1]
            if any(row[label:][:1] == sample[number][label:][:1] for row in sample[number + 1 :]):
                raise InputError(
                    f"its first row looks like data, with the label '{header[label or 0]}'. If it has no header, add --no-header."
                )
        return header, places, number + 1  # type: ignore[return-value]

    def _places_without_header(self, sample: list[Row]) -> list[int | None]:
        width = _usual_width(sample)
        places = [column.find([""] * width) for column in self._columns]
        filled = [place for place in range(width) if any(_has_content(row[place : place + 1]) for row in sample)]
        if len(filled) == len(places) and all(column.chosen is None for column in self._columns):
            # Of a text and a label, the text is the one with more different values, or else the longer.
            def variety(place: int) -> tuple[int, int]:
                cells = [as_text(row[place]) for row in sample if len(row) > place]
                return len(set(cells)), sum(map(len, cells))

            filled.sort(key=variety, reverse=True)
            return [*filled]
        return places

    def _not_found(self, header: list[str], example: list[str]) -> InputError:
        listed = [
            f"  {number}. {name[:30] or '(no name)'}: {cell[:50]!r}"
            for number, (name, cell) in enumerate(itertools.zip_longest(header, example, fillvalue=""), start=1)
        ]
        missing = [column for column in self._columns if not header or column.find(header) is None] or self._columns
        wanted = " and ".join(
            f"'{column.chosen or (column.option and column.option[2:-7]) or column.names[0]}'" for column in missing
        )
        options = " and ".join(f"{column.option} NAME|NUMBER" for column in missing if column.option)
        remedy = (
            f"Choose with {options}" + ", and add --no-header if the first row is data" * bool(header)
            if options
            else "Name them so in its header"
        )
        return InputError(
            "\n".join(
                [f"found no column of its own for {wanted}. Its columns, with a sample:", *listed[:20], remedy + "."]
            )
        )


def _has_content(row: Row) -> bool:
    return any(cell.strip() if isinstance(cell, str) else cell is not None for cell in row)


def _usual_width(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
