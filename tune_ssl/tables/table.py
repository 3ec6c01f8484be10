"""Reading the wanted columns of a table, row by row."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.tables.annotations import is_fasttext
from tune_ssl.tables.columns import Column, names_columns, with_header, without_header
from tune_ssl.tables.delimited import SEPARATORS, Dialect
from tune_ssl.tables.formats import Row, as_text, file_rows, format_of, memory_rows

SAMPLE_ROWS = 200
UNSAID = Dialect()


class Table:
    """The wanted columns of a file or of a table in memory, as text. Title rows are passed over.

    So are blank rows and repeats of the header, unless `every_row` asks for those that stand between rows of data.
    """

    def __init__(
        self, source: Any, columns: Sequence[Column], name: str, dialect: Dialect = UNSAID, every_row: bool = False
    ):
        self.name, self._source, self._columns = name, source, columns
        self._dialect, self._every_row = dialect, every_row
        self.kind: str | None = None
        """The file's format, once reading has begun."""
        self.header: list[str] = []
        """What all columns are called, once reading has begun."""
        self.places: list[int] = []
        """Those of the wanted columns."""
        self.row: Row = []
        """All cells of the latest row."""
        self.strays: list[str] = []
        """What it holds to the right of the last named column, as a stray separator would cause."""

    @property
    def headings(self) -> list[str]:
        """What the wanted columns turned out to be called."""
        return [self.header[place] or f"column {place + 1}" for place in self.places]

    def __iter__(self) -> Iterator[list[str]]:
        try:
            yield from self._read()
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error.__cause__
        except OSError as error:
            raise InputError(f"{self.name} can't be read: {error.strerror or error}.") from error

    def _read(self) -> Iterator[list[str]]:
        self.kind = kind = self._kind()
        rows = file_rows(self._source, kind, self._dialect, self._is_header) if kind else memory_rows(self._source)
        if kind == "lines":
            self.header, self.places = ["each line"], [0]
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
            if typed and self._dialect.no_header
            else with_header(texts, self._columns, typed)
        )
        if self._every_row and start > 1 and len(header) == 1:
            raise InputError(
                f"the rows above '{header[0]}' could be a title or texts. Remove them, or if it has no header, add "
                "--no-header."
            )
        self.header, self.places = header, places
        named = max(place + 1 for place, name in enumerate(header) if name or place in places) if start else len(header)

        rows = itertools.islice(rows, list(sample)[start - 1] + 1 if start else min(sample), None)
        for row in self._without_blanks(rows, len(header)) if typed else rows:
            if len(row) > len(header) and _has_content(row[len(header) :]):
                raise InputError(
                    f"the row {str(row)[1:-1][:80]} has {len(row)} cells where the table has {len(header)}. "
                    "Put double quotes around a text that holds the separator, or name the file's own rules with "
                    "--separator and --quote."
                )
            self.row, self.strays = row, [as_text(cell) for cell in row[named:] if cell] if typed else []
            # Files joined end to end repeat their header.
            if self._every_row or not (start and typed and row == header):
                yield [as_text(row[place]) if place < len(row) else "" for place in places]

    def _without_blanks(self, rows: Iterable[Row], width: int) -> Iterator[Row]:
        blanks = 0
        for row in rows:
            # In one column, "" is how a blank text is written.
            if _has_content(row) or (self._every_row and row == [""] and width == 1):
                yield from itertools.repeat([], blanks)
                yield row
                blanks = 0
            elif self._every_row and (len(row) > 1 or width == 1):
                blanks += 1

    def _kind(self) -> str | None:
        if not isinstance(self._source, Path):
            return None
        kind, first = format_of(self._source), self._columns[0]
        if kind not in (None, "lines"):
            return kind
        lines = [
            line for (line,) in itertools.islice(file_rows(self._source, "lines", self._dialect, bool), SAMPLE_ROWS)
        ]
        marked = [is_fasttext(line) for line in lines if line.strip()]
        if marked and (marked[0] if len(self._columns) > 1 else 2 * sum(marked) > len(marked)):
            return "fasttext"
        if any(not column.or_usual for column in self._columns[1:]) or (
            first.chosen is not None and not first.or_usual
        ):
            return "delimited"
        return "delimited" if lines and self._has_header(lines, alone=not kind) else "lines"

    def _has_header(self, lines: list[str], alone: bool) -> bool:
        """Plain text is a table only if its first line can't well be a text, as "question" or "Hi, question" can.

        The word "text" heads a column `alone` only where the file's name doesn't promise lines.
        """
        if lines[0].strip(' "').lower() == "text":
            return alone and self._is_header(["text"])
        for separator in self._dialect.separator or SEPARATORS:
            cells = [cell.strip(' "') for cell in lines[0].split(separator)]
            is_prose = f"{separator} " in lines[0] and not (
                "text" in map(str.lower, cells) and all(separator in line for line in lines if line)
            )
            if (
                len(cells) > 1
                and not is_prose
                and (len(lines) == 1 or any(separator in line for line in lines[1:]))
                and all(len(cell.split()) < 3 for cell in cells)
                and self._is_header(cells)
            ):
                return True
        return False

    def _is_header(self, row: list[str]) -> bool:
        return not self._dialect.no_header and names_columns(row, self._columns)


def _has_content(row: Row) -> bool:
    return any(cell.strip() if isinstance(cell, str) else cell is not None for cell in row)
