"""Word vectors in word2vec's text or binary format, or in GloVe's."""

import codecs
import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tune_ssl.errors import InputError

MAX_LINE_BYTES = 2**20
_TEXT_LINE = re.compile(rb"\S+\s+[-+.\d][\s!-~]{4,}")
"""In the binary format, raw bytes follow the word."""
_FORMATS = (
    "Give word2vec's text or binary format, or GloVe's: UTF-8 lines of a word and its numbers, with spaces between."
)

Entry = tuple[bytes, Callable[[], np.ndarray | None]]
"""A word, and a way to its vector. Most of a file's words are not wanted, and their numbers are never parsed."""


def read_vectors(path: Path, vocabulary: Sequence[str], size: int) -> dict[str, np.ndarray]:
    """The numbers of the `words` of the vocabulary that the file has, and their `vectors`.

    The vocabulary is in lower case. Where the file lacks a word in that form, its first other spelling serves.
    """
    numbers = {word: number for number, word in enumerate(vocabulary)}
    found: dict[int, np.ndarray] = {}
    exact: set[int] = set()
    try:
        for raw, parse in _entries(path, size):
            word = raw.decode(errors="replace")
            number = numbers.get(word.lower())
            if number is None or number in exact or (number in found and word not in numbers):
                continue
            if (vector := parse()) is not None:
                if not np.isfinite(vector).all():
                    raise InputError(f"the vector of '{word}' holds a value that is not a number. Remove that word.")
                found[number] = vector
                exact.update([number] * (word in numbers))
        if not found:
            raise InputError("it has no word of the texts. Give vectors of their language.")
    except InputError as error:
        raise InputError(f"vectors={path}: {error}") from None
    except OSError as error:
        raise InputError(f"vectors={path} can't be read: {error.strerror or error}.") from error
    words = sorted(found)
    return {"words": np.array(words), "vectors": np.stack([found[word] for word in words])}


def _entries(path: Path, size: int) -> Iterator[Entry]:
    with path.open("rb") as file:
        lines = (line.removeprefix(codecs.BOM_UTF8) for line in iter(partial(file.readline, MAX_LINE_BYTES), b""))
        lines = (line for line in lines if not line.isspace())
        first = next(lines, b"")
        if first.startswith((b"\x1f\x8b", b"PK\x03\x04")):
            raise InputError("it is compressed. Unpack it first.")
        fields, promised = first.split(), None
        if len(fields) == 2 and all(field.isdigit() and len(field) < 12 for field in fields):
            (promised, width), start = map(int, fields), file.tell()
            first = next(lines, b"")
        elif _numbers(fields[1:]) is not None and len(fields) > 1:
            width = len(fields) - 1
        else:
            raise InputError(f"it begins with {first[:40].decode(errors='replace').strip()!r}. {_FORMATS}")
        if width != size:
            raise InputError(
                f"its vectors have {width:,} numbers, and embedding_size is {size:,}. Set embedding_size={width}."
            )
        if promised is not None and not _TEXT_LINE.fullmatch(first):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield from _binary_entries(content, start, promised, size)
            return

        count, line = 0, first
        while line:
            yield line.split(None, 1)[0], partial(_parse_line, line, size)
            count, last, line = count + 1, line, next(lines, b"")
        if count < (promised or 0):
            raise InputError(
                f"it has {count:,} of the {promised:,} words that its first line names. Download it again."
            )
        if count:
            _parse_line(last, size)  # A download that broke off shows here.


def _binary_entries(content: mmap.mmap, start: int, promised: int, size: int) -> Iterator[Entry]:
    for count in range(promised):
        space = content.find(b" ", start)
        end = space + 1 + 4 * size
        if space < 0 or end > len(content):
            raise InputError(
                f"it has {count:,} of the {promised:,} words that its first line names. Download it again."
            )
        yield content[start:space].lstrip(b"\n"), partial(np.frombuffer, content[space + 1 : end], "<f4")
        start = end


def _parse_line(line: bytes, size: int) -> np.ndarray | None:
    """None for a phrase, of which some of GloVe's files have a few."""
    word, *fields = line.split()
    vector = _numbers(fields[-size:])
    if vector is None or len(fields) < size or (len(fields) > size and _numbers(fields) is not None):
        raise InputError(
            f"the line of '{word[:40].decode(errors='replace')}' doesn't hold {size:,} numbers. {_FORMATS}"
        )
    return vector if len(fields) == size else None


def _numbers(fields: list[bytes]) -> np.ndarray | None:
    try:
        return np.array(list(map(float, fields)), np.float32)
    except ValueError:
        return None
