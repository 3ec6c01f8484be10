"""Named columns of a CSV or Parquet file, as text and exactly as written."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb

from tune_ssl.errors import InputError

Columns = Mapping[str, Sequence[str]]
"""For each wanted column, the names that it may have, the preferred one first."""

ROWS_ABOVE_HEADER = 20

# Left to guess these, DuckDB would take an apostrophe for a quote, and a text that starts with # for a comment.
_CSV = """read_csv(?, header = false, all_varchar = true, quote = '"', escape = '"', comment = '', skip = 0,
                   null_padding = true, parallel = false, sample_size = -1)"""


def read_columns(path: Path, wanted: Columns) -> dict[str, list[str]]:
    """Read the wanted columns, in any letter case, past any title rows and without the empty rows."""
    is_parquet = path.suffix == ".parquet"
    try:
        with duckdb.connect() as database:
            source = "read_parquet(?)" if is_parquet else _CSV
            table = database.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {source}", [glob.escape(str(path.resolve()))])
            rows = [[column[0] for column in table.description]] if is_parquet else []
            rows += [[cell or "" for cell in row] for row in table.fetchall()]
    except duckdb.Error as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        remedy = "a Parquet file" if is_parquet else "CSV in UTF-8"
        raise InputError(f"Could not read {path}. Save it as {remedy}. The reader said: {cause}") from error
    rows = [row for row in rows if any(cell.strip() for cell in row)]
    for number, header in enumerate(rows[:ROWS_ABOVE_HEADER]):
        if places := find_columns(header, wanted):
            return {column: [row[place] for row in rows[number + 1 :]] for column, place in places.items()}
    raise missing_columns(str(path), rows[0] if rows else [], wanted)


def find_columns(header: Sequence[str], wanted: Columns) -> dict[str, int] | None:
    """The place of each wanted column in a header, if all are there."""
    names = [name.strip().lower() for name in header]
    found = {column: [names.index(name) for name in known if name in names] for column, known in wanted.items()}
    return {column: places[0] for column, places in found.items()} if all(found.values()) else None


def missing_columns(source: str, header: Sequence[str], wanted: Columns) -> InputError:
    needed = " and ".join(f"'{names[0]}'" for names in wanted.values())
    found = f"its first row is {', '.join(repr(cell[:30]) for cell in header[:8])}" if header else "it is empty"
    return InputError(f"{source} needs a header row with the columns {needed}, but {found}.")
