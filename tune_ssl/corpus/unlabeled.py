"""A fair sample of any amount of unlabeled text, in bounded memory."""

from collections.abc import Iterable

from tune_ssl.corpus.copies import HeldOut, text_key

MAX_SAMPLE_BYTES = 500 * 2**20
MAX_DOCUMENT_CHARACTERS = 4000
"""A longer text counts as several documents, so that a sample is never all from one."""
_BYTES_A_DOCUMENT = 160


def pieces(text: str) -> list[str]:
    return [text[start : start + MAX_DOCUMENT_CHARACTERS] for start in range(0, len(text), MAX_DOCUMENT_CHARACTERS)]


class Sample:
    """Keeps each different document whose key is below a limit, and halves the limit whenever they grow too many."""

    def __init__(self, excluded: HeldOut):
        self._excluded, self._kept = excluded, dict[int, str]()
        self._limit, self._bytes = 2**64, 0
        self.removed = 0
        """Texts that were excluded."""

    @property
    def documents(self) -> list[str]:
        return sorted(self._kept.values())

    @property
    def share(self) -> float:
        return self._limit / 2**64

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text in self._excluded:
                self.removed += 1
            elif len(text) > MAX_DOCUMENT_CHARACTERS:
                self.add(pieces(text))
            elif text.strip() and (key := text_key(text)) < self._limit:
                self._keep(key, text)

    def _keep(self, key: int, text: str) -> None:
        if key in self._kept:
            self._kept[key] = min(text, self._kept[key])  # The same copy wins in any order of reading.
            return
        self._kept[key] = text
        self._bytes += len(text) + _BYTES_A_DOCUMENT
        while self._bytes > MAX_SAMPLE_BYTES:
            self._limit //= 2
            self._kept = {key: text for key, text in self._kept.items() if key < self._limit}
            self._bytes = sum(len(text) + _BYTES_A_DOCUMENT for text in self._kept.values())
