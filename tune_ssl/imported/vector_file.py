"""Word vectors in word2vec's text or binary format, or in GloVe's."""

import codecs
import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from tune_ssl.errors import InputError
from tune_ssl.tables.files import unpacked

MAX_LINE_BYTES = 2**20
SAMPLE_LINES = 50
_FRACTION = re.compile(rb"[-+]?\d*\.\d{3,}(e[-+]?\d+)?")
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
        with unpacked(path) as (file, _):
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
    fields = first.split()
    if len(fields) == 2 and all(field.isdigit() and len(field) < 12 for field in fields):
        return int(fields[0]), int(fields[1])
    if _numbers(fields[-1:]) is None or len(fields) < 2:
        raise InputError(f"it begins with {first[:40].decode(errors='replace').strip()!r}. {_FORMATS}")
    # A phrase makes its line longer, and a blank word shorter.
    sizes = Counter(len(line.split()) - 1 for line in (first, *itertools.islice(_lines(file), SAMPLE_LINES)))
    file.seek(0)
    return 0, sizes.most_common(1)[0][0]


def _entries(file: IO[bytes]) -> Iterator[Entry]:
    (promised, size), start = _header(file), file.tell()
    fields = next(_lines(file), b"").split()
    # In the binary format raw bytes follow the word, and they don't spell several numbers.
    is_text = not promised or (len(fields) >= min(size, 3) and _numbers(fields[-min(size, 2) :]) is not None)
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
    content = b""
    while len(content) < MAX_LINE_BYTES + 4 * size and (more := file.read(MAX_LINE_BYTES)):
        content, start = content + more, 0
        while (space := content.find(b" ", start)) >= 0 and (end := space + 1 + 4 * size) <= len(content):
            yield content[start:space].lstrip(b"\n"), partial(np.frombuffer, content[space + 1 : end], "<f4")
            start = end
        content = content[start:]


def _parse_line(line: bytes, size: int) -> np.ndarray | None:
    """None for a blank word, and for a phrase such as "new york" or "code 404". Published files have a few of each."""
    fields = line.split()
    words, vector = fields[:-size], _numbers(fields[-size:])
    # The last word of a phrase may be a whole number, but 0.2513 there is one value too many.
    if vector is None or len(fields) < size or (len(words) > 1 and _FRACTION.fullmatch(words[-1])):
        raise InputError(
            f"the line of '{fields[0][:40].decode(errors='replace')}' doesn't hold {size:,} numbers. {_FORMATS}"
        )
    return vector if len(words) == 1 else None


def _numbers(fields: list[bytes]) -> np.ndarray | None:
    try:
        return np.array(list(map(float, fields)), np.float32)
    except ValueError:
        return None
