"""Which sentence encoder suits some texts' language."""

import re
from collections.abc import Sequence

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE, READ = 2000, 500
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|you|your|my|it|this|that|with|what|why|how|when|where|which|have|has|not|can|are|from|they|there"
    r"|been|would|does|did|about|please|need|get|for|to)\b"
)
"""Common in English, and rare in most other languages."""


def encoders_for(texts: Sequence[str]) -> tuple[str, ...]:
    """Both, for a search to choose between, where the texts leave a doubt: as titles and lists of keywords do."""
    sample = [text[:READ].lower() for text in texts[:: 1 + len(texts) // SAMPLE]]
    foreign = sum(any(sign.isalpha() and not sign.isascii() for sign in text) for text in sample) / len(sample)
    english = sum(bool(_ENGLISH_WORDS.search(text)) for text in sample) / len(sample)
    if foreign > 0.25:
        return (MULTILINGUAL,)
    return (ENGLISH,) if english > 0.8 and foreign < 0.1 else (ENGLISH, MULTILINGUAL)
