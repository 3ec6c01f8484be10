"""Reading one source of labeled texts: a table, or a folder with a subfolder for each class."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.corpus.labels import spelling_key, unlisted
from tune_ssl.corpus.options import DataOptions
from tune_ssl.errors import InputError
from tune_ssl.tables.annotations import NOT_ACCEPTED
from tune_ssl.tables.columns import LABEL_NAMES, Column, joined, text_columns
from tune_ssl.tables.files import lines_of, opened, visible_files
from tune_ssl.tables.formats import TABLE_SUFFIXES
from tune_ssl.tables.table import Table
from tune_ssl.wording import count

MAX_LABELED_ROWS = 2_000_000


@dataclass
class LabeledSource:
    name: str
    rows: LabeledTexts = field(default_factory=LabeledTexts)
    without_label: list[str] = field(default_factory=list)
    """The texts of its other rows."""
    text_headings: list[str] = field(default_factory=list)
    note: str = ""

    def add(self, text: str, label: str) -> None:
        if not label:
            self.without_label.append(text)
            return
        self.rows.texts.append(text)
        self.rows.labels.append(label)
        if len(self.rows) > MAX_LABELED_ROWS:
            raise InputError(f"{self.name} has more than {MAX_LABELED_ROWS:,} labeled rows. Give a sample of them.")


def is_class_folder(path: Path) -> bool:
    """As against a dataset's folder, which holds tables."""
    files = visible_files(path) if path.is_dir() else []
    return any(file.parent != path for file in files) and not any(f.suffix.lower() in TABLE_SUFFIXES for f in files)


def read_labeled(name: str, source: Any, options: DataOptions) -> LabeledSource:
    return (_read_folder if isinstance(source, Path) and source.is_dir() else _read_table)(name, source, options)


def _read_folder(name: str, folder: Path, options: DataOptions) -> LabeledSource:
    read, skipped = LabeledSource(name), 0
    for file in visible_files(folder):
        *folders, _ = file.relative_to(folder).parts
        if len(folders) > 1:
            raise InputError(
                f"{name} has folders within folders, such as {Path(*folders)}. Give the one that has a folder for each "
                "class, with a file for each text."
            )
        try:
            with opened(file, options.dialect(file).encoding) as content:
                text = "".join(lines_of(content)).strip() if folders else ""
        except (InputError, OSError) as error:
            raise InputError(f"{file}: {error}") from None
        if text:
            read.add(text, "" if folders[0] in options.missing_label else folders[0])
        skipped += not text
    read.note = f"{name}: {count(len(read.rows), 'file')}, with their folders' names as labels"
    read.note += f"; skipped {skipped:,} that are empty or in no class's folder." if skipped else "."
    return read


def _read_table(name: str, source: Any, options: DataOptions) -> LabeledSource:
    columns = [*text_columns(options.text_column), Column(LABEL_NAMES, "--label-column", options.label_column)]
    table, read = Table(source, columns, name, options.dialect(source)), LabeledSource(name)
    shifted, blank, rejected = dict[int, list[str]](), 0, 0
    for text, label, is_accepted in _rows(table, options):
        if not text.strip():
            blank += 1
            continue
        if table.strays and label and is_accepted:
            shifted[len(read.rows)] = table.strays
        read.add(text, label if is_accepted else "")
        rejected += not is_accepted
    _check_not_shifted(read, shifted)
    if rejected and len(classes := set(read.rows.labels)) == 1:
        raise InputError(
            f"{name} asks of each text whether it is '{classes.pop()}', and its column 'answer' says so. "
            "Add --label-column answer for the classes accept and reject."
        )
    *read.text_headings, heading = table.headings
    remarks = {
        f"skipped {count(blank, 'row')} with no text": blank,
        f"{rejected:,} whose 'answer' is not accept have no label": rejected,
        f"ignored cells in unnamed columns of {count(len(shifted), 'row')}": shifted,
    }
    origin = f"text from {' with '.join(map(repr, read.text_headings))} and label from '{heading}'"
    read.note = "; ".join([f"{name}: {count(len(read.rows), 'row')}, {origin}", *filter(remarks.get, remarks)]) + "."
    return read


def _rows(table: Table, options: DataOptions) -> Iterator[tuple[str, str, bool]]:
    """Each row's text and label, and whether that label stands: Prodigy also exports those that were turned down."""
    missing = {spelling_key(str(label)) for label in options.missing_label}
    labels: dict[str, str] = {}
    answer: list[int] | None = None
    for *texts, cell in table:
        if answer is None:
            may_be_prodigy = table.kind == "json" and not options.labels_as_written
            answer = [place for place, name in enumerate(table.header) if may_be_prodigy and name == "answer"]
        if cell not in labels:
            try:
                label = cell.strip() if options.labels_as_written else unlisted(cell.strip())
            except InputError as error:
                raise InputError(f"{table.name}: {error}") from None
            labels[cell] = "" if missing and spelling_key(label) in missing else label
        # Where the answer is the label, a rejection is a class.
        refusals = NOT_ACCEPTED[1:] if table.places[-1] in answer else NOT_ACCEPTED
        answers = [str(table.row[place]) for place in answer if place < len(table.row)]
        yield joined(texts), labels[cell], not any(each in refusals for each in answers)


def _check_not_shifted(read: LabeledSource, shifted: dict[int, list[str]]) -> None:
    usual = {label for row, label in enumerate(read.rows.labels) if row not in shifted}
    for row, strays in shifted.items():
        if read.rows.labels[row] not in usual and usual.intersection(strays):
            raise InputError(
                f"{read.name}: in the row {read.rows.texts[row][:60]!r}, the label stands in an unnamed column. "
                "Put double quotes around a text that holds the separator."
            )
