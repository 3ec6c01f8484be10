"""fastText: skip-gram in which a word's vector includes those of its runs of letters, so that like spellings share."""

from collections import Counter

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tune_ssl.corpus.examples import padded
from tune_ssl.corpus.tokenizing import PAD, SPECIAL_TOKENS
from tune_ssl.models.base import Encoder
from tune_ssl.pretexts.base import Brief
from tune_ssl.pretexts.skipgram import SkipGram

RUN_LENGTHS = 3, 4, 5
MOST_LETTERS = 12


def letter_runs(word: str) -> list[str]:
    marked = f"<{word}>"[: MOST_LETTERS + 2]
    return [marked[start : start + size] for size in RUN_LENGTHS for start in range(len(marked) - size + 1)]


class FastText(SkipGram):
    def __init__(self, encoder: Encoder, brief: Brief):
        super().__init__(encoder, brief)
        runs = [[] if word in SPECIAL_TOKENS else letter_runs(word) for word in brief.vocabulary]
        # A run that one word alone has would only be another vector of that word.
        words_with = Counter(run for word in runs for run in word)
        trained = dict.fromkeys(run for word in self.known.nonzero()[:, 0].tolist() for run in runs[word])
        shared = (run for run in trained if words_with[run] > 1)
        numbers = {run: number for number, run in enumerate(shared, start=PAD + 1)}
        table = padded([[numbers[run] for run in word if run in numbers] or [PAD] for word in runs])
        self.runs = nn.Buffer(torch.from_numpy(table).long(), persistent=False)
        self.known |= (self.runs != PAD).any(1)
        self.run_vectors = nn.Parameter(self.centers.new_zeros(len(numbers) + 1, self.centers.shape[1]))

    def as_centers(self, tokens: Tensor) -> Tensor:
        runs = self.runs[tokens]
        spelling = F.embedding_bag(runs, self.run_vectors, mode="sum", padding_idx=PAD)
        return (super().as_centers(tokens) + spelling) / (1 + (runs != PAD).sum(1, keepdim=True)).sqrt()
