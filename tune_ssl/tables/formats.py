"""Any table as rows of text: CSV, TSV, JSON, Parquet, spreadsheets, and tables in memory."""

import codecs
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tune_ssl.errors import InputError
from tune_ssl.tables.annotations import fasttext_rows, flattened
from tune_ssl.tables.delimited import Dialect, delimited_rows
from tune_ssl.tables.files import COMPRESSED_SUFFIXES, lines_of, opened, unpacked

Row = list[Any]
IsHeader = Callable[[list[str]], bool]

BATCH_ROWS = 4096
MAX_LINE_CHARACTERS = 2**20
"""A longer line of a text file is read in pieces."""
MAX_JSON_ARRAY_BYTES = 200 * 2**20
HEADER_SEARCH_ROWS = 20
ONE_LABEL = "A classifier here gives each text one label: keep one for each, or make a yes-or-no column for one label."

_BY_START = {b"PAR1": "parquet", b"PK\x03\x04": "spreadsheet", b"\xd0\xcf\x11\xe0": "spreadsheet"}
_BY_SUFFIX = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".jsonl": "json",
    ".ndjson": "json",
    ".json": "json",
    ".txt": "lines",
}
TABLE_SUFFIXES = (*(suffix for suffix in _BY_SUFFIX if suffix != ".txt"), ".parquet", ".arrow", ".xlsx", ".xls", ".ods")
KNOWN_SUFFIXES = (*TABLE_SUFFIXES, ".txt", *COMPRESSED_SUFFIXES)


def format_of(path: Path) -> str | None:
    """None where neither the first bytes nor the name say."""
    with unpacked(path) as (file, suffix):
        start = file.read(64)
    known = _BY_START.get(start[:4]) or _BY_SUFFIX.get(suffix)
    return known or ("json" if re.match(rb'\s*(\[\s*)?\{\s*"', start.removeprefix(codecs.BOM_UTF8)) else None)


def file_rows(path: Path, kind: str, dialect: Dialect, is_header: IsHeader) -> Iterator[Row]:
    if kind in ("parquet", "spreadsheet"):
        with unpacked(path) as (content, _):
            yield from _parquet_rows(content) if kind == "parquet" else _sheet_rows(content, is_header)
        return
    with opened(path, dialect.encoding) as file:
        if kind == "lines":
            yield from ([line.rstrip("\n")] for line in iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""))
        elif kind == "fasttext":
            yield from fasttext_rows(lines_of(file))
        else:
            yield from _json_rows(file) if kind == "json" else delimited_rows(file, is_header, dialect)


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
    """A cell as its user would write it: nothing for a missing value, 3 for a spreadsheet's 3.0, and a for [a]."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        if len(cell) > 1:
            raise InputError(f"the cell {str(cell)[:60]} holds several labels or texts. {ONE_LABEL}")
        return as_text(cell[0]) if len(cell) else ""
    if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
        raise InputError(
            f"the cell {str(cell)[:40]} is not one text or one label. Pick another column, or flatten this one."
        )
    return "" if pd.isna(cell) else str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _parquet_rows(content: IO[bytes]) -> Iterator[Row]:
    try:
        with pq.ParquetFile(content, pre_buffer=False, buffer_size=2**20) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(BATCH_ROWS):
                yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))
    except pa.ArrowException as error:
        raise InputError(f"it is not a whole Parquet file: {error}") from error


def _sheet_rows(content: IO[bytes], is_header: IsHeader) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(content)
        sheets = {
            name: rows
            for name in book.sheet_names
            if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
        }
    except CalamineError as error:
        raise InputError(f"it can't be opened as a spreadsheet ({error}). Save it as xlsx or CSV.") from error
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


def _json_rows(file: IO[str]) -> Iterator[Row]:
    """The columns are the keys of the first records, in any letter case. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)

    def decode(text: str, line: int) -> Any:
        try:
            return decoder.decode(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"line {line + getattr(error, 'lineno', 1) - 1:,} is not JSON ({error}). Write one object a line."
            ) from None

    def fields(record: Any) -> list[dict[str, Any]]:
        if not isinstance(record, dict):
            raise InputError(f'it holds {str(record)[:40]!r} where a record such as {{"text": "..."}} belongs.')
        return flattened(record)

    def cells(record: dict[str, Any]) -> Row:
        values = {key.strip().lower(): value for key, value in record.items()}
        return [json.dumps(value) if isinstance(value, bool) else value for value in map(values.get, names)]

    if file.read(4096).lstrip().startswith("["):
        file.seek(0)
        if len(whole := file.read(MAX_JSON_ARRAY_BYTES + 1)) > MAX_JSON_ARRAY_BYTES:
            raise InputError(
                f"it is one JSON array of more than {MAX_JSON_ARRAY_BYTES // 2**20} MiB. Write one object a line."
            )
        values = decode(whole, 1)
    else:
        lines = enumerate(lines_of(file), start=1)
        values = (decode(line.rstrip(), number) for number, line in lines if line.strip())
    records = itertools.chain.from_iterable(map(fields, values))
    first = list(itertools.islice(records, BATCH_ROWS))
    names = {key.strip().lower(): key for record in first for key in record}
    yield list(names.values())
    yield from map(cells, itertools.chain(first, records))
