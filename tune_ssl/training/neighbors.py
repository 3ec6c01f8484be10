"""Each unlabeled text's nearest others, by their features and by the words that they share."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor
from xxhash import xxh3_128_hexdigest

from tune_ssl.corpus.examples import Examples
from tune_ssl.corpus.tokenizing import SPECIAL_TOKENS

NEIGHBORS, TEMPERATURE = 10, 0.1
WORDS_SHARE = 0.25
"""Of the closeness. A rare word that two texts share says what a sentence encoder often misses."""
PAIRS_AT_ONCE = 2**22
REMEMBERED = 32

_remembered: OrderedDict[str, tuple[Tensor, Tensor]] = OrderedDict()
_lock = threading.RLock()


def neighbors(unlabeled: Tensor, labeled: Tensor, texts: Examples, labeled_texts: Examples) -> tuple[Tensor, Tensor]:
    """(unlabeled, some) the rows of each one's neighbors, and their shares. The labeled texts are numbered last."""

    def find() -> tuple[Tensor, Tensor]:
        points = (F.normalize(each - unlabeled.mean(0)) for each in (unlabeled, labeled))
        ours, theirs = zip(points, _tfidf(texts, labeled_texts), strict=True)
        among = _once(key, lambda: _nearest(ours, ours, NEIGHBORS + 1))
        closeness, rows = _nearest(ours, theirs, NEIGHBORS)
        closeness, places = (both := torch.cat([among[0][:, 1:], closeness], 1)).topk(min(NEIGHBORS, both.shape[1]))
        rows = torch.cat([among[1][:, 1:], len(unlabeled) + rows], 1).gather(1, places)
        return rows, (closeness / TEMPERATURE).softmax(1)

    key, of_labeled = (xxh3_128_hexdigest(each.cpu().numpy().data) + str(each.device) for each in (unlabeled, labeled))
    return _once(key + of_labeled, find)


def _once(key: str, find: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Frozen features are the same for every seed, and the unlabeled ones for every fold."""
    with _lock:
        _remembered[key] = found = _remembered.pop(key, None) or find()
        while len(_remembered) > REMEMBERED:
            _remembered.popitem(last=False)
    return found


def _tfidf(*parts: Examples) -> list[Any]:
    """Sparse rows of length one. The first part says how rare each token is."""
    size, counts = 1 + max(part.tokens.max() for part in parts), []
    for part in parts:
        rows, places = (part.tokens >= len(SPECIAL_TOKENS)).nonzero()
        counts.append(
            sparse.csr_array((np.ones(len(rows), np.float32), (rows, part.tokens[rows, places])), (len(part), size))
        )
    texts_with = np.bincount(counts[0].indices, minlength=size)
    rarity = ((1 + np.log((1 + len(parts[0])) / (1 + texts_with))) * (texts_with > 1)).astype(np.float32)
    for each in counts:
        each.data = (1 + np.log(each.data)) * rarity[each.indices]
        each.data /= np.sqrt(each.power(2).sum(1) + 1e-12).repeat(np.diff(each.indptr))
    return counts


def _nearest(ours: tuple[Tensor, Any], theirs: tuple[Tensor, Any], count: int) -> tuple[Tensor, Tensor]:
    (points, words), (others, their_words), found = ours, theirs, []
    step, their_words = 1 + PAIRS_AT_ONCE // len(others), their_words.T.tocsr()
    for start in range(0, len(points), step):
        shared = torch.from_numpy((words[start : start + step] @ their_words).toarray()).to(points)
        closeness = shared.addmm_(points[start : start + step], others.T, beta=WORDS_SHARE, alpha=1 - WORDS_SHARE)
        found.append(closeness.topk(min(count, len(others))))
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])
