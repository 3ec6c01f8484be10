"""Word vectors in word2vec's text or binary format, or in GloVe's."""

import codecs
import contextlib
import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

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


def vector_size(path: Path) -> int:
    with _opened(path) as file:
        return _header(file)[1]


def read_vectors(path: Path, vocabulary: Sequence[str]) -> dict[str, np.ndarray]:
    """The numbers of the `words` of the vocabulary that the file has, and their `vectors`.

    The vocabulary is in lower case. Where the file lacks a word in that form, its first other spelling serves.
    """
    numbers = {word: number for number, word in enumerate(vocabulary) if word}
    found: dict[int, np.ndarray] = {}
    exact: set[int] = set()
    with _opened(path) as file:
        for raw, parse in _entries(file):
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
    words = sorted(found)
    return {"words": np.array(words), "vectors": np.stack([found[word] for word in words])}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except InputError as error:
        raise InputError(f"vectors={path}: {error}") from None
    except OSError as error:
        raise InputError(f"vectors={path} can't be read: {error.strerror or error}.") from error


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    lines = (line.removeprefix(codecs.BOM_UTF8) for line in iter(partial(file.readline, MAX_LINE_BYTES), b""))
    return (line for line in lines if line.strip())


def _header(file: IO[bytes]) -> tuple[int, int]:
    """The words that it promises, if it does, and the size of a vector. The file is left at its first word."""
    first = next(_lines(file), b"")
    if first.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError("it is compressed. Unpack it first.")
    fields = first.split()
    if len(fields) == 2 and all(field.isdigit() and len(field) < 12 for field in fields):
        return int(fields[0]), int(fields[1])
    if len(fields) < 2 or _numbers(fields[1:]) is None:
        raise InputError(f"it begins with {first[:40].decode(errors='replace').strip()!r}. {_FORMATS}")
    file.seek(0)
    return 0, len(fields) - 1


def _entries(file: IO[bytes]) -> Iterator[Entry]:
    (promised, size), start = _header(file), file.tell()
    is_text = not promised or _TEXT_LINE.fullmatch(next(_lines(file), b""))
    file.seek(start)
    count = 0
    for entry in _text_entries(file, size) if is_text else _binary_entries(file, size):
        count += 1
        yield entry
    if count < promised:
        raise InputError(f"it has {count:,} of the {promised:,} words that its first line names. Download it again.")


def _text_entries(file: IO[bytes], size: int) -> Iterator[Entry]:
    line = b""
    for line in _lines(file):
        yield line.split(None, 1)[0], partial(_parse_line, line, size)
    if line:
        _parse_line(line, size)  # A download that broke off shows here.


def _binary_entries(file: IO[bytes], size: int) -> Iterator[Entry]:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = file.tell()
        while (space := content.find(b" ", start)) >= 0 and (end := space + 1 + 4 * size) <= len(content):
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
