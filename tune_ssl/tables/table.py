"""Reading the wanted columns of a table, row by row."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.tables.columns import Column, names_columns, with_header, without_header
from tune_ssl.tables.delimited import SEPARATORS
from tune_ssl.tables.formats import Row, as_text, file_rows, format_of, memory_rows

SAMPLE_ROWS = 200


class Table:
    """The wanted columns of a file or of a table in memory, as text. Title rows are passed over.

    So are blank rows, unless `keep_blank` asks for those that stand between rows of data.
    """

    def __init__(
        self,
        source: Any,
        columns: Sequence[Column],
        name: str,
        encoding: str | None = None,
        no_header: bool = False,
        keep_blank: bool = False,
    ):
        self.name, self._source, self._columns = name, source, columns
        self._encoding, self._no_header, self._keep_blank = encoding, no_header, keep_blank
        self.headings: list[str] = []
        """What the columns turned out to be called, once reading has begun."""
        self.strays: list[str] = []
        """What the latest row holds to the right of the last named column, as a stray separator would cause."""

    def __iter__(self) -> Iterator[list[str]]:
        try:
            yield from self._read()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error.__cause__
        except OSError as error:
            raise InputError(f"{self.name} can't be read: {error.strerror or error}.") from error

    def _read(self) -> Iterator[list[str]]:
        kind = self._kind()
        rows = file_rows(self._source, kind, self._encoding, self._is_header) if kind else memory_rows(self._source)
        if kind == "lines":
            self.headings = ["each line"]
            yield from rows
            return
        typed = kind in ("delimited", "spreadsheet")
        ahead, rows = itertools.tee(rows)
        filled = ((number, row) for number, row in enumerate(ahead) if not typed or _has_content(row))
        sample = {
            number: [as_text(cell) if typed else str(cell) for cell in row]
            for number, row in itertools.islice(filled, SAMPLE_ROWS)
        }
        del ahead, filled  # Or `tee` would keep every row for them.
        texts = list(sample.values())
        if not texts or not texts[0]:
            raise InputError("it is empty.")
        header, places, start = (
            without_header(texts, self._columns)
            if typed and self._no_header
            else with_header(texts, self._columns, typed)
        )
        self.headings = [header[place] or f"column {place + 1}" for place in places]
        named = max(place + 1 for place, name in enumerate(header) if name or place in places) if start else len(header)

        rows = itertools.islice(rows, list(sample)[start - 1] + 1 if start else min(sample), None)
        for row in self._without_blanks(rows, len(header)) if typed else rows:
            if len(row) > len(header) and _has_content(row[len(header) :]):
                raise InputError(
                    f"the row {str(row)[1:-1][:80]} has {len(row)} cells where the table has {len(header)}. "
                    "Put double quotes around a text that holds the separator."
                )
            self.strays = [as_text(cell) for cell in row[named:] if cell] if typed else []
            if not (start and typed and row == header):  # Files joined end to end repeat their header.
                yield [as_text(row[place]) if place < len(row) else "" for place in places]

    def _without_blanks(self, rows: Iterable[Row], width: int) -> Iterator[Row]:
        blanks = 0
        for row in rows:
            if _has_content(row):
                yield from itertools.repeat([], blanks)
                yield row
                blanks = 0
            elif self._keep_blank and (row or width == 1):
                blanks += 1

    def _kind(self) -> str | None:
        if not isinstance(self._source, Path):
            return None
        kind, first = format_of(self._source), self._columns[0]
        if kind not in (None, "lines"):
            return kind
        if len(self._columns) > 1 or (first.chosen is not None and not first.or_usual):
            return "delimited"
        # Plain text is a table only if its first line is a header. In a .txt file, one word alone is a text.
        (line,) = next(file_rows(self._source, "lines", self._encoding, self._is_header), [""])
        headers = ([cell.strip(' "') for cell in line.split(separator)] for separator in SEPARATORS)
        plausible = (
            cells for cells in headers if (len(cells) > 1 or not kind) and all(len(cell.split()) < 3 for cell in cells)
        )
        return "delimited" if any(map(self._is_header, plausible)) else "lines"

    def _is_header(self, row: list[str]) -> bool:
        return not self._no_header and names_columns(row, self._columns)


def _has_content(row: Row) -> bool:
    return any(cell.strip() if isinstance(cell, str) else cell is not None for cell in row)
