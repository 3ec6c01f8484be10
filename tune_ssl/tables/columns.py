"""Finding a table's header, and the wanted columns in it."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tune_ssl.errors import InputError
from tune_ssl.tables.annotations import LABEL_NAMES
from tune_ssl.tables.formats import HEADER_SEARCH_ROWS

TEXT_NAMES = (
    "text", "sentence", "utterance", "query", "message", "body", "content", "review", "comment", "tweet", "question",
    "description", "document",
)  # fmt: skip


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
        return int(self.chosen) if str(self.chosen).isdecimal() and self.chosen is not None else None

    def named_in(self, header: Sequence[str]) -> int | None:
        names = [name.strip().lower() for name in header]
        chosen = [] if self.chosen is None or self.number is not None else [str(self.chosen).strip().lower()]
        for name in [*chosen, *(self.names if self.or_usual or self.chosen is None else [])]:
            if names.count(name) > 1:
                raise InputError(
                    f"it has {names.count(name)} columns named '{name}'. Choose one by its number with {self.option}."
                )
            if name in names:
                return names.index(name)
        return None

    def check_is_one(self, header: Sequence[str]) -> None:
        """A question beside a sentence may be a pair, and reading one of them would lose half of each text."""
        usual = [name for each in header if (name := each.strip().lower()) in self.names]
        open_choice = self.names == TEXT_NAMES and self.chosen is None and not self.or_usual
        if open_choice and len(usual) > 1 and "text" not in usual:
            raise InputError(
                f"the text could be in {' or in '.join(map(repr, usual))}. Choose with {self.option} NAME, or give "
                "that option once for each to read them together."
            )

    def find(self, header: Sequence[str]) -> int | None:
        if (place := self.named_in(header)) is not None or self.number is None:
            return place
        # pandas calls unnamed columns 0, 1, 2. In any other header a number is a place.
        if all(name.isdecimal() for name in header if name) and str(self.number) in header:
            return list(header).index(str(self.number))
        return self.number - 1 if 1 <= self.number <= len(header) else None


def text_columns(chosen: Sequence[str | int], or_usual: bool = False) -> list[Column]:
    usual = Column(TEXT_NAMES, "--text-column", None, or_usual)
    return [replace(usual, chosen=each) for each in chosen] or [usual]


def joined(cells: Sequence[str]) -> str:
    """The one text of a row whose text is in several columns."""
    return "\n".join(cells)


class Layout(NamedTuple):
    header: list[str]
    """Blank where there is none."""
    places: list[int]
    """Of the wanted columns."""
    start: int
    """The first row of data."""


def names_columns(row: Sequence[str], columns: Sequence[Column]) -> bool:
    named = [column for column in columns if column.number is None or column.or_usual]
    return bool(named) and all(column.named_in(row) is not None for column in named)


def with_header(sample: list[list[str]], columns: Sequence[Column], typed: bool) -> Layout:
    """`sample` is the first rows that aren't blank. Only a `typed` table can have titles above its header."""
    start = _header_row(sample[:HEADER_SEARCH_ROWS], columns) + 1 if typed else 1
    header, rows = sample[start - 1], sample[start:]
    if (
        len(rows) > 1
        and all(len(row) == len(header) + 1 for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    ):
        header = (
            ["", *header] if all(row[0].isdecimal() for row in rows) else header
        )  # R names no column for its row numbers.
    found = [column.find(header) for column in columns]
    places = list(dict.fromkeys(place for place in found if place is not None))
    # Where the choice was made for another table, one column of a usual name may stand in for several.
    if len(places) < len(columns) and (None in found or not all(column.or_usual for column in columns)):
        raise _not_found(columns, header, rows[0] if rows else [])
    for column in columns:
        column.check_is_one(header)
    labeled = typed and len(places) > 1 and columns[-1].names == LABEL_NAMES
    if labeled and not names_columns(header, columns) and header[places[0]] != str(columns[0].chosen):
        label = header[places[-1]]
        if any(row[places[-1] :][:1] == [label] for row in rows):
            raise InputError(f"its first row looks like data, with the label '{label}'. If so, add --no-header.")
    return Layout(header, places, start)


def without_header(sample: list[list[str]], columns: Sequence[Column]) -> Layout:
    blank = [""] * Counter(map(len, sample)).most_common(1)[0][0]
    cells = [[row[place] for row in sample if len(row) > place] for place in range(len(blank))]
    places = [place for place, column in enumerate(cells) if any(column)]
    if len(places) == len(columns) and all(column.chosen is None or column.or_usual for column in columns):
        # Of a text and a label, the text is the one with more different values, or else the longer.
        places.sort(key=lambda place: (len(set(cells[place])), sum(map(len, cells[place]))), reverse=True)
    else:
        places = [place for column in columns if (place := column.find(blank)) is not None]
    if len(set(places)) != len(columns):
        raise _not_found(columns, [], sample[0])
    return Layout(blank, places, 0)


def _header_row(rows: list[list[str]], columns: Sequence[Column]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    for number, row in enumerate(rows):
        # One word such as "question" may well be a label, so alone it marks a header only below shorter rows.
        sure = len(columns) > 1 or "text" in map(str.lower, row) or max(filled[:number], default=0) < filled[number]
        if sure and names_columns(row, columns):
            return number
    usual = Counter(filled).most_common(1)[0][0]
    return next(number for number, cells in enumerate(filled) if cells >= min(2, usual))


def _not_found(columns: Sequence[Column], header: list[str], example: list[str]) -> InputError:
    listed = [
        f"  {number}. {name[:30] or '(no name)'}: {cell[:50]!r}"
        for number, (name, cell) in enumerate(itertools.zip_longest(header, example, fillvalue=""), start=1)
    ]
    missing = [column for column in columns if not header or column.find(header) is None] or columns
    wanted = " and ".join(
        f"'{(column.option and column.chosen) or column.names[0].removesuffix('_text')}'" for column in missing
    )
    if options := " and ".join(dict.fromkeys(f"{each.option} NAME|NUMBER" for each in missing if each.option)):
        remedy = f"Choose with {options}" + ", and add --no-header if the first row is data" * bool(header)
        remedy += ". If the columns are split wrongly, name the --separator"
    else:
        remedy = "Name them so in its header"
    lines = [f"found no column of its own for {wanted}. Its columns, with a sample:", *listed[:20], remedy + "."]
    return InputError("\n".join(lines))
