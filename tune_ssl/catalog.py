"""The encoders and pretexts that a setting can name.

Entries are import paths, so that checking a setting never loads torch.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    path: str
    work: Callable[[int, int], int]
    """Rough multiply-adds a token, from the embedding and hidden sizes. It orders trials and scales timings."""


MODELS = {
    "feedforward": Family("tune_ssl.models.feedforward:FeedForward", lambda e, h: e * h + h * h // 10),
    "gru": Family("tune_ssl.models.gru:Gru", lambda e, h: 3 * h * (e + h)),
    "seq2seq": Family("tune_ssl.models.seq2seq:Seq2Seq", lambda e, h: 7 * h * (e + h)),
    "bag": Family("tune_ssl.models.bag:Bag", lambda e, h: 50 * e),
}

PRETEXTS = {
    "masked": "tune_ssl.pretexts.masked:MaskedWords",
}
