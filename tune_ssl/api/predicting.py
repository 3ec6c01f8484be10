"""The verb that labels a file."""

import contextlib
import csv
import itertools
import json
import re
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from tune_ssl.corpus.options import several
from tune_ssl.corpus.tokenizing import well_formed
from tune_ssl.errors import InputError
from tune_ssl.inference.loading import load
from tune_ssl.inference.model import Model
from tune_ssl.paths import local_path
from tune_ssl.tables.columns import joined, text_columns
from tune_ssl.tables.dialects import check_files, dialect_of
from tune_ssl.tables.formats import as_text
from tune_ssl.tables.table import Table

COLUMNS = ("text", "label", "probability")
_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)\s*[=+@-]|[\t\r]")
"""What a spreadsheet would run. A plain number is not."""


def predict(
    model: str | Path,
    file: str | Path,
    output: IO[str] | None = None,
    *,
    min_probability: float = 0,
    text_column: str | int | Sequence[str | int] | None = None,
    no_header: bool = False,
    encoding: str | None = None,
    separator: str | None = None,
    quote: str | None = None,
    trust_code: str | Sequence[str] = (),
) -> None:
    """Write CSV with the text, label, probability and other cells of each row of `file`. `-` is standard input."""
    options = {"encoding": several(encoding), "separator": several(separator), "quote": several(quote)}
    check_files(options, [file])
    path = local_path(file)
    if str(file) != "-" and (not path.exists() or path.is_dir()):
        raise InputError(f"There is no file {file}. Give a table or a text file, or - for standard input.")
    classifier, dialect = load(model, trust_code=trust_code), dialect_of(path, options | {"no_header": no_header})
    # The one column that the model was trained on is a guess for this file, and several are a must.
    trained = [] if no_header else classifier.config.text_columns
    columns = text_columns(several(text_column) or trained, or_usual=text_column is None and len(trained) == 1)
    with contextlib.ExitStack() as stack:
        if str(file) == "-" or not path.is_file():
            # A pipe can be read only once, and telling a table's format takes a look ahead.
            spool = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(sys.stdin.buffer if str(file) == "-" else stack.enter_context(path.open("rb")), spool)
            spool.flush()
            path = Path(spool.name)
        table = Table(path, columns, "standard input" if str(file) == "-" else str(file), dialect, every_row=True)
        csv.writer(output or sys.stdout, lineterminator="\n").writerows(
            _labeled_rows(classifier, table, min_probability)
        )


def _labeled_rows(classifier: Model, table: Table, min_probability: float) -> Iterator[Sequence[str]]:
    """The header, and a row for each of the table's."""
    waiting: deque[list[Any]] = deque()

    def texts() -> Iterator[str]:
        for cells in table:
            waiting.append(table.row)
            yield joined(cells)

    chunks = classifier.predict_chunks(texts(), min_probability)
    first = list(itertools.islice(chunks, 1))  # The table knows its header once reading has begun.
    others = [place for place in range(len(table.header)) if [place] != table.places]
    yield _header(table, others)
    for chunk, predictions in itertools.chain(first, chunks):
        labels, probabilities = predictions.label.fillna("").tolist(), predictions.probability.tolist()
        for text, label, probability in zip(chunk, labels, probabilities, strict=True):
            row = waiting.popleft()
            kept = (_as_cell(row[place]) if place < len(row) else "" for place in others)
            yield _as_cell(text), _as_cell(label), f"{probability:.6g}" if text.strip() else "", *kept


def _header(table: Table, others: list[int]) -> list[str]:
    names = list(COLUMNS)
    for place in others:
        name = table.header[place] or f"column {place + 1}"
        while name.strip().lower() in map(str.lower, names):
            name = f"input_{name}"
        names.append(_as_cell(name))
    return names


def _as_cell(value: Any) -> str:
    if not isinstance(value, str):
        is_nested = isinstance(value, list | tuple | dict | bytes)
        value = json.dumps(value, ensure_ascii=False, default=str) if is_nested else as_text(value)
    return "'" * bool(_FORMULA.match(value)) + well_formed(value)
