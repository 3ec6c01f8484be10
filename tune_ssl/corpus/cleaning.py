"""The thesis's rules for turning text into words."""

import re

_DELETED = ',"()[]:^<>*~_|#{}+'
_FROM_SENTENCES = str.maketrans("", "", _DELETED)
_FROM_LABELED = str.maketrans("", "", _DELETED + ".!?")
_NOT_PROSE = re.compile(r"---|==|\\\\|//|@")


def labeled_words(text: str) -> list[str]:
    return text.translate(_FROM_LABELED).lower().split()


def sentences(document: str) -> list[list[str]]:
    """The words of each sentence, without the rules, code and addresses that fill newsgroup posts."""
    cleaned = (sentence.translate(_FROM_SENTENCES) for sentence in re.split(r"[.!?]+", document))
    return [sentence.lower().split() for sentence in cleaned if not _NOT_PROSE.search(sentence)]
