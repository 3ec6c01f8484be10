"""Rows of CSV and TSV files, parsed strictly by the `csv` module.

The dialect is the one that gives the rows one width. Sniffers won't do for free text: they take two apostrophes for
a quoted cell and merge the rows between them, or skip as a preamble every row above one with a stray separator.
"""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any

from tune_ssl.errors import InputError

SEPARATORS = "\t;,|"
MAX_CELL_CHARACTERS = 2**24
SAMPLE_CHARACTERS = 2**18
_QUOTINGS = [{"quotechar": quote, "escapechar": escape} for quote in "\"'" for escape in (None, "\\")]
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


def delimited_rows(file: IO[str], is_header: Callable[[list[str]], bool]) -> Iterator[list[str]]:
    """`file` has to be seekable. A line that `is_header` settles the separator."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    sample = file.readlines(SAMPLE_CHARACTERS)
    separator = _separator(sample, is_header)
    file.seek(0)
    if separator == "\t" and _is_one_row_a_line(file):
        # Programs write such files with no quoting at all, so a quote that opens may never close.
        file.seek(0)
        yield from ([_unquoted(cell) for cell in line.rstrip("\n").split("\t")] for line in file)
        return
    file.seek(0)
    dialect = max(({"delimiter": separator, **quoting} for quoting in _QUOTINGS), key=lambda each: _fit(sample, each))
    rows, start = _reader(file, dialect), 1
    try:
        for row in rows:
            yield row
            start = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"the row that starts on line {start:,} can't be read ({error}). A cell that starts with a quote has to "
            'end with one, and a quote inside it is doubled: "a ""good"" day".'
        ) from error


def _reader(lines: Any, dialect: dict[str, Any]) -> Any:
    return csv.reader(lines, strict=True, skipinitialspace=True, **dialect)


def _separator(sample: list[str], is_header: Callable[[list[str]], bool]) -> str:
    """A NUL, which no line holds, where there is one column."""
    for line in sample[:20]:
        for separator in "\0" + SEPARATORS:
            if is_header([cell.strip(" \"'\n") for cell in line.split(separator)]):
                return separator
    fits = {each: max(_fit(sample, {"delimiter": each, **quoting})[0] for quoting in _QUOTINGS) for each in SEPARATORS}
    if _is_one_row_a_line(sample):
        return "\t"
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] > 0.6 else "\0"


def _fit(sample: list[str], dialect: dict[str, Any]) -> tuple[float, bool]:
    """The share of lines in rows of the usual width; and, to break a tie, whether most rows show this quote."""
    rows, lines_by_width, read = _reader(sample, dialect), Counter[int](), 0
    with contextlib.suppress(csv.Error):
        for row in rows:
            # A single quote that spans lines is far likelier to be two apostrophes.
            if dialect["quotechar"] == '"' or rows.line_num == read + 1:
                lines_by_width[len(row)] += rows.line_num - read
            read = rows.line_num
    blank = lines_by_width.pop(0, 0)
    if dialect["delimiter"] != "\0":
        del lines_by_width[1]
    quote, edge = dialect["quotechar"], re.escape(dialect["delimiter"])
    quoted = sum(bool(re.search(rf"(^|{edge}) *{quote}.*{quote}({edge}|$)", line[:1000])) for line in sample[:100])
    return max(lines_by_width.values(), default=0) / max(1, len(sample) - blank), 2 * quoted >= len(sample[:100])


def _is_one_row_a_line(lines: Any) -> bool:
    """Whether, below any title, every line that isn't blank has the same number of tabs."""
    tabs = (line.count("\t") for line in lines if line.strip())
    counts = set(itertools.dropwhile(lambda count: not count, tabs))
    return len(counts) == 1


def _unquoted(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
