"""Rows of CSV and TSV files, parsed strictly by the `csv` module.

The separator is the one that the header shows, or that gives the rows one width. Sniffers won't do for free text:
they take two apostrophes for a quoted cell and merge the rows between them, or skip as a preamble every row above
one with a stray separator.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from tune_ssl.errors import InputError
from tune_ssl.tables.files import lines_of

SEPARATORS = "\t;,|"
ONE_COLUMN = "\uffff"
"""A separator that no line holds."""
MAX_CELL_CHARACTERS = 2**24
SAMPLE_CHARACTERS = 2**18
MAX_SINGLE_QUOTED_LINES = 100
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


@dataclass(frozen=True)
class Dialect:
    """What the user has said of a file. What is None is left to the file."""

    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    """Empty where quotes are ordinary characters."""
    no_header: bool = False


def delimited_rows(file: IO[str], is_header: Callable[[list[str]], bool], dialect: Dialect) -> Iterator[list[str]]:
    """`file` has to be seekable."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    sample, size = [], 0
    for line in lines_of(file):
        sample.append(line)
        if (size := size + len(line)) >= SAMPLE_CHARACTERS:
            break
    separator, quote = dialect.separator or _separator(sample, is_header), dialect.quote
    # Programs write such files with no quoting at all, so a quote that opens may never close.
    if quote is None and separator == "\t" and _is_one_row_a_line(lines_of(file)):
        yield from ([_unquoted(cell) for cell in line.rstrip("\n").split("\t")] for line in lines_of(file))
        return
    rows = csv.reader(
        _with_standard_quotes(lines_of(file), sample, separator) if quote is None else lines_of(file),
        delimiter=separator,
        quotechar=quote or '"',
        quoting=csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL,
        strict=True,
        skipinitialspace=True,
    )
    start = 1
    try:
        for row in rows:
            if quote is None and separator == "\t" and any(cell.count("\t") >= cell.count("\n") > 0 for cell in row):
                raise csv.Error("it has a quoted cell that looks like several rows")
            yield row
            start = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"the row that starts on line {start:,} can't be read ({error}). A cell that starts with a quote has to "
            'end with one, and a quote inside it is doubled: "a ""good"" day". '
            "If the file has other rules, name them with --separator and --quote."
        ) from error


def _separator(sample: list[str], is_header: Callable[[list[str]], bool]) -> str:
    for line, separator in itertools.product(sample[:20], ONE_COLUMN + SEPARATORS):
        if is_header([cell.strip(" \"'\n") for cell in line.split(separator)]):
            return separator
    if _is_one_row_a_line(sample):
        return "\t"
    shares = {each: _even_share(_with_standard_quotes(sample, sample, each), each) for each in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.6 else ONE_COLUMN


def _even_share(lines: Iterable[str], separator: str) -> float:
    """The share of the rows that have the usual number of cells, if that is two or more."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row)
    return max((rows for width, rows in widths.items() if width > 1), default=0) / max(1, widths.total())


def _with_standard_quotes(lines: Iterable[str], sample: list[str], separator: str) -> Iterable[str]:
    """The lines, rewritten if the sample shows cells in single quotes, or quotes that a backslash escapes."""
    edge = re.escape(separator)
    opening, closing = rf"(?:^|(?<={edge})) *", rf"(?={edge}|$)"
    cell = re.compile(rf"{opening}'((?:\\.|''|[^\\]){{0,100000}}?)'{closing}", re.DOTALL)
    filled = [line for line in sample if line.strip()]
    mostly_single = 2 * sum(bool(cell.search(line)) for line in filled) >= len(filled)
    if any(re.search(opening + '"', line) for line in sample):
        if _is_well_formed(sample, separator):
            return lines
        if mostly_single:  # The double quotes are then part of the texts.
            rows = csv.reader(lines, delimiter=separator, quotechar="'", skipinitialspace=True)
            return (separator.join('"' + each.replace('"', '""') + '"' for each in row) + "\n" for row in rows)
        return map(_doubling_quotes, lines) if any('\\"' in line for line in sample) else lines

    def requoted(line: str) -> str:
        return cell.sub(
            lambda found: '"' + re.sub(r"\\(['\"\\])|'(')", r"\1\2", found[1]).replace('"', '""') + '"', line
        )

    def whole_rows() -> Iterator[str]:
        remaining = iter(lines)
        for row in remaining:
            for _ in range(MAX_SINGLE_QUOTED_LINES):
                if not re.search(opening + "'", cell.sub("", row)) or not (more := next(remaining, "")):
                    break
                row += more
            yield from io.StringIO(requoted(row))

    if mostly_single:
        return whole_rows()
    # Where only some texts are quoted, a lone quote is an apostrophe.
    return (
        map(requoted, lines)
        if _even_share(map(requoted, sample), separator) > _even_share(sample, separator)
        else lines
    )


def _is_well_formed(sample: list[str], separator: str) -> bool:
    """Whether strict reading gets as far as where the sample is cut off."""
    rows = csv.reader(sample, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        for _ in rows:
            pass
    except csv.Error as error:
        return "end of data" in str(error) and sum(map(len, sample)) >= SAMPLE_CHARACTERS
    return True


def _doubling_quotes(line: str) -> str:
    return re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)


def _is_one_row_a_line(lines: Iterable[str]) -> bool:
    """Whether, below any title, every line that isn't blank has the same number of tabs."""
    tabs = (line.count("\t") for line in lines if line.strip())
    return len(set(itertools.dropwhile(lambda count: not count, tabs))) == 1


def _unquoted(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
