"""Translation pairs: reading them, and turning them into a pretext's examples."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tune_ssl.corpus.copies import copy_key, text_key
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.examples import padded
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.pretext_text import PretextText
from tune_ssl.corpus.tokenizing import MIN_WORD_COUNT, PAD, SPECIAL_TOKENS, UNKNOWN, Splitter
from tune_ssl.errors import InputError
from tune_ssl.paths import is_path, local_path
from tune_ssl.storage.schema import TABLE_IN_MEMORY
from tune_ssl.tables.columns import Column
from tune_ssl.tables.table import Table
from tune_ssl.wording import count

MAX_PAIRS = 2_000_000
COLUMNS = Column(("source", "src"), None, 1, True), Column(("target", "tgt", "translation"), None, 2, True)
SAMPLE = 2000
_HEADING = re.compile(r"[\w()-]+( [\w()-]+)?")
_REMEDY = "Head the column in the labeled texts' language `source`, and the other `target`."


def with_pairs(corpus: Corpus, options: DataOptions) -> Corpus:
    """From the columns `source` and `target` of a table, or else from its first two."""
    source = options.parallel
    name = str(source) if is_path(source) else "the parallel table"
    if is_path(source) and not (source := local_path(source)).is_file():
        cause = "came from a table in memory" if name == TABLE_IN_MEMORY else f"are not at {name}"
        raise InputError(f"--parallel: the pairs {cause}. Give a table with a text and its translation in each row.")
    table = Table(source, COLUMNS, name, replace(options.dialect(source), no_header=False))
    rows = list(itertools.islice(table, MAX_PAIRS + 1))
    if len(rows) > MAX_PAIRS:
        raise InputError(f"{name} has more than {MAX_PAIRS:,} pairs. Give a sample of them.")
    # Most such files have no header, and a column's name has neither many words nor a full stop.
    if not all(map(_HEADING.fullmatch, map(str.strip, table.headings))):
        rows.insert(0, table.headings)
    whole = [(text, translation) for text, translation in rows if text.strip() and translation.strip()]
    if not whole:
        raise InputError(f"{name} has no row with both a text and its translation.")
    _check_direction(name, whole, corpus)

    held_out = set(map(copy_key, corpus.validation.texts + corpus.test.texts))
    pairs = [pair for pair in whole if held_out.isdisjoint(map(copy_key, pair))]
    removed = {"with an empty side": len(rows) - len(whole), "whose text is held out": len(whole) - len(pairs)}
    remarks = "".join(f"; skipped {number:,} {reason}" for reason, number in removed.items() if number)
    return replace(
        corpus, pairs=pairs, notes=[*corpus.notes, f"{name}: {count(len(pairs), 'translation pair')}{remarks}."]
    )


def _check_direction(name: str, pairs: list[tuple[str, str]], corpus: Corpus) -> None:
    splitter = Splitter()

    def words(texts: Sequence[str]) -> list[str]:
        sample = texts[:: 1 + len(texts) // SAMPLE]
        return [word for text in sample for word in splitter.tokens(text) if word[0].isalpha()]

    known = set(words(corpus.train.texts))
    sides = [words(side) for side in zip(*pairs, strict=True)]
    first, second = (sum(word in known for word in side) / max(1, len(side)) for side in sides)
    if not all(sides):
        raise InputError(f"{name}: one of its first two columns holds no words. {_REMEDY}")
    if second > 2 * first:
        raise InputError(f"{name}: the second of its columns is the one in the labeled texts' language. {_REMEDY}")


class PairSource:
    """The different pairs in a fixed shuffled order, in which a text's translations follow one another."""

    unit = "translation pairs"

    def __init__(self, pairs: Sequence[tuple[str, str]], splitter: Splitter, width: int):
        self.width, self._splitter = width, splitter
        self._pairs = sorted(set(pairs), key=lambda pair: (text_key(pair[0]), pair))

    def available(self, at_most: int) -> int:
        return min(at_most, len(self._pairs))

    def split(self, train_size: int, validation_size: int, size: int, by_documents: bool) -> PretextText:
        last = text_key(self._pairs[train_size - 1][0])
        later = (pair for pair in self._pairs[train_size:] if text_key(pair[0]) != last)
        parts = self._pairs[:train_size], list(itertools.islice(later, validation_size))
        if not parts[1]:
            raise InputError("No pair with another text is left to validate on. Add pairs, or lower pretext_size.")
        # A text with no token keeps its row, so every row has a word to read and one to write.
        texts, translations = (
            [
                [splitter.tokens(pair[side])[: self.width] or [SPECIAL_TOKENS[UNKNOWN]] for pair in part]
                for part in parts
            ]
            for side, splitter in enumerate((self._splitter, Splitter()))
        )
        width = max(len(row) for part in texts + translations for row in part)

        def encoded(side: list[list[list[str]]], words: list[str]) -> tuple[np.ndarray, np.ndarray]:
            numbers = {word: number for number, word in enumerate(words)}
            train, validation = ([[numbers.get(word, UNKNOWN) for word in row] for row in part] for part in side)
            return padded(train, width), padded(validation, width)

        words = [SPECIAL_TOKENS[PAD], *dict.fromkeys(word for part in texts for row in part for word in row)]
        counts = Counter(word for row in translations[0] for word in row if word not in SPECIAL_TOKENS)
        foreign = [*SPECIAL_TOKENS, *sorted(word for word, seen in counts.items() if seen >= MIN_WORD_COUNT)]
        rows = encoded(texts, words)
        return PretextText(words, rows[0], rows, encoded(translations, foreign))
