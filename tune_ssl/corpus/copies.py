"""Which texts count as the same one."""

import csv
import re
import unicodedata
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest


class _Ignored(dict[int, int | None]):
    """A table for `str.translate` that deletes punctuation, white space and invisible marks. It fills as it is used."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        self[code] = None if category[0] in "PZ" or category in ("Cc", "Cf") else code
        return self[code]


# Both accents stand in for apostrophes. Turkish has an i with and without a dot in both letter cases.
_IGNORED = _Ignored(str.maketrans({"`": None, "\u0301": None, "\u0307": None, "\u0131": ord("i")}))
_IGNORED_ASCII = bytes(code for code in range(128) if _IGNORED[code] is None)

_BARE_SEPARATOR = re.compile(r"[,;|](?=\S)")
"""As between the cells of a table. In prose, a space follows."""


def text_key(text: str) -> int:
    """A fixed random order of texts, which letter case, spacing and width don't change."""
    return xxh3_64_intdigest(" ".join(unicodedata.normalize("NFKC", text).casefold().split()).encode(errors="replace"))


def copy_key(text: str) -> int:
    """The same for copies of a text that differ in punctuation, spacing, letter case or width."""
    if text.isascii():  # Ten times as quick, on what may be gigabytes.
        kept = text.encode().lower().translate(None, _IGNORED_ASCII)
    else:
        kept = unicodedata.normalize("NFKC", text).casefold().translate(_IGNORED).encode(errors="replace")
    return xxh3_64_intdigest(kept) if kept else text_key(text)


class HeldOut:
    """The validation and test texts, in the forms in which unlabeled text may hold them."""

    def __init__(self, rows: Iterable[tuple[str, str]] = ()):
        self._texts, self._forms = set[int](), set[int]()
        for text, label in rows:
            self._texts.add(copy_key(text))
            # A text file has each line of a text as a document of its own, and a table read as one has the label too.
            forms = text, f"{text} {label}", f"{label} {text}", *text.splitlines()
            self._forms.update(copy_key(form) for form in forms if form.strip())

    def __contains__(self, document: str) -> bool:
        cells = document.split("\t") if "\t" in document else []
        if len(document) < csv.field_size_limit() and "\n" not in document and "\r" not in document:
            for separator in set(_BARE_SEPARATOR.findall(document)):
                cells += next(csv.reader([document], delimiter=separator))
        return copy_key(document) in self._forms or not self._texts.isdisjoint(map(copy_key, cells))
