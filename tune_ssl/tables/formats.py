"""Any table as rows of text: CSV, TSV, JSON, Parquet, spreadsheets, and tables in memory."""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tune_ssl.errors import InputError
from tune_ssl.tables.delimited import delimited_rows

Row = list[Any]
IsHeader = Callable[[list[str]], bool]

BATCH_ROWS = 4096
MAX_LINE_CHARACTERS = 2**20
"""A longer line of a text file is read in pieces."""
MAX_JSON_ARRAY_BYTES = 200 * 2**20
HEADER_SEARCH_ROWS = 20

_BY_START = {b"PAR1": "parquet", b"PK\x03\x04": "spreadsheet", b"\xd0\xcf\x11\xe0": "spreadsheet"}
_BY_SUFFIX = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".txt": "lines",
}
KNOWN_SUFFIXES = (*_BY_SUFFIX, ".parquet", ".xlsx", ".xls", ".ods")


def format_of(path: Path) -> str | None:
    """None where neither the first bytes nor the name say."""
    with path.open("rb") as file:
        start = file.read(64)
    if start[:2] == b"\x1f\x8b":
        raise InputError("it is compressed. Unpack it with gunzip first.")
    known = _BY_START.get(start[:4]) or _BY_SUFFIX.get(path.suffix.lower())
    return known or ("json" if re.match(rb'\s*(\[\s*)?\{\s*"', start.removeprefix(codecs.BOM_UTF8)) else None)


@contextlib.contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with path.open(
            encoding="utf-8-sig" if codecs.lookup(encoding or "utf-8").name == "utf-8" else encoding
        ) as file:
            # UTF-16 without its mark passes for UTF-8 that is half NULs.
            if (start := file.read(4096)).count("\0") > len(start) / 4:
                raise UnicodeError
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding or 'UTF-8'} text. Name its encoding with --encoding; Excel on Windows saves CSV as "
            "cp1252 in western Europe and the Americas, and Unicode text as utf-16."
        ) from error


def file_rows(path: Path, kind: str, encoding: str | None, is_header: IsHeader) -> Iterator[Row]:
    if kind == "parquet":
        yield from _parquet_rows(path)
    elif kind == "spreadsheet":
        yield from _sheet_rows(path, is_header)
    else:
        with opened(path, encoding) as file:
            if kind == "lines":
                yield from ([line.rstrip("\n")] for line in iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""))
            else:
                yield from _json_rows(file, path.stat().st_size) if kind == "json" else delimited_rows(file, is_header)


def memory_rows(table: Any) -> Iterator[Row]:
    """Of a DataFrame, a `datasets.Dataset`, or a list of texts."""
    if isinstance(table, pd.DataFrame):
        yield list(map(str, table.columns))
        yield from map(list, table.itertuples(index=False))
    elif hasattr(table, "features"):
        yield list(table.features)
        # A class label is stored as its number, and as -1 where it is withheld.
        names = [dict(enumerate(getattr(feature, "names", []))) for feature in table.features.values()]
        for batch in table.with_format(None).iter(BATCH_ROWS):
            columns = (
                map(known.get, batch[name]) if known else batch[name]
                for name, known in zip(table.features, names, strict=True)
            )
            yield from map(list, zip(*columns, strict=True))
    elif isinstance(table, Iterable) and not isinstance(table, Mapping):
        yield ["text"]
        yield from ([text] for text in table)
    else:
        raise InputError(
            f"a {type(table).__name__} is no table. Give a file, a Hub id, a DataFrame or one split of a dataset."
        )


def as_text(cell: Any) -> str:
    """A cell as its user would write it: nothing for a missing value, and 3 for a spreadsheet's 3.0."""
    if isinstance(cell, str):
        return cell
    if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
        raise InputError(
            f"the cell {str(cell)[:40]} is not one text or one label. Pick another column, or flatten this one."
        )
    return "" if pd.isna(cell) else str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _parquet_rows(path: Path) -> Iterator[Row]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(BATCH_ROWS):
                yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))
    except pa.ArrowException as error:
        raise InputError(f"it is not a whole Parquet file: {error}") from error


def _sheet_rows(path: Path, is_header: IsHeader) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: rows
            for name in book.sheet_names
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
        }
    except CalamineError as error:
        raise InputError(
            f"it can't be opened as a spreadsheet ({error}). Save it as xlsx or CSV, or unpack it."
        ) from error
    headed = [
        name
        for name, rows in sheets.items()
        if any(is_header(list(map(as_text, row))) for row in rows[:HEADER_SEARCH_ROWS])
    ]
    if len(candidates := headed or list(sheets)) > 1:
        raise InputError(
            f"the sheets {', '.join(candidates)} could each be meant. Save the one to read as a file of its own."
        )
    yield from sheets[candidates[0]] if candidates else []


def _json_rows(file: IO[str], size: int) -> Iterator[Row]:
    """The columns are the keys of the first records, in any letter case. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)

    def decode(text: str, line: int) -> Any:
        try:
            return decoder.decode(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"line {line + getattr(error, 'lineno', 1) - 1:,} is not JSON ({error}). Write one object a line."
            ) from None

    def fields(record: Any) -> dict[str, Any]:
        if not isinstance(record, dict):
            raise InputError(f'it holds {str(record)[:40]!r} where a record such as {{"text": "..."}} belongs.')
        return {
            key.strip().lower(): json.dumps(value) if isinstance(value, bool) else value
            for key, value in record.items()
        }

    is_array = file.read(4096).lstrip().startswith("[")
    file.seek(0)
    if is_array and size > MAX_JSON_ARRAY_BYTES:
        raise InputError(
            f"it is one JSON array of more than {MAX_JSON_ARRAY_BYTES // 2**20} MiB. Write one object a line."
        )
    lines = (decode(line.rstrip(), number) for number, line in enumerate(file, start=1) if line.strip())
    records = map(fields, decode(file.read(), 1) if is_array else lines)
    first = list(itertools.islice(records, BATCH_ROWS))
    yield (keys := list(dict.fromkeys(key for record in first for key in record)))
    yield from ([record.get(key) for key in keys] for record in itertools.chain(first, records))
