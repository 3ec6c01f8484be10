"""The verb that labels a file."""

import contextlib
import csv
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

from tune_ssl.corpus.options import check_encoding
from tune_ssl.corpus.tokenizing import well_formed
from tune_ssl.errors import InputError
from tune_ssl.inference.model import load
from tune_ssl.tables.columns import TEXT_NAMES, Column
from tune_ssl.tables.table import Table

_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?\Z)\s*[=+@-]|[\t\r]")
"""What a spreadsheet would run. A plain number is not."""


def predict(
    model: str | Path,
    file: str | Path,
    output: IO[str] | None = None,
    *,
    text_column: str | int | None = None,
    no_header: bool = False,
    encoding: str | None = None,
) -> None:
    """Write CSV with the text, label and probability of each row of `file`, in order. `-` is standard input."""
    check_encoding(encoding)
    path = Path(file).expanduser()
    if str(file) != "-" and (not path.exists() or path.is_dir()):
        raise InputError(f"There is no file {file}. Give a table or a text file, or - for standard input.")
    classifier, writer = load(model), csv.writer(output or sys.stdout, lineterminator="\n")
    with contextlib.ExitStack() as stack:
        if str(file) == "-" or not path.is_file():
            # A pipe can be read only once, and telling a table's format takes a look ahead.
            spool = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(sys.stdin.buffer if str(file) == "-" else stack.enter_context(path.open("rb")), spool)
            spool.flush()
            path = Path(spool.name)
        name = "standard input" if str(file) == "-" else str(file)
        table = Table(
            path, [Column(TEXT_NAMES, "--text-column", text_column)], name, encoding, no_header, keep_blank=True
        )
        header = [("text", "label", "probability")]
        for texts, predictions in classifier.predict_chunks(text for (text,) in table):
            labels = predictions.label.fillna("").tolist()
            probabilities = (
                f"{value:.6g}" if label else ""
                for value, label in zip(predictions.probability.tolist(), labels, strict=True)
            )
            writer.writerows([*header, *zip(map(_as_text, texts), map(_as_text, labels), probabilities, strict=True)])
            header = []
        writer.writerows(header)


def _as_text(cell: str) -> str:
    return "'" * bool(_FORMULA.match(cell)) + well_formed(cell)
